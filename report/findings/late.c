/* Threads that were late by their own terms: one finding for each cause. */
#include "report/findings/detector.h"
#include "report/findings/fingerprint.h"
#include "report/findings/scheduling.h"
#include "report/findings/symptoms.h"
#include "report/findings/words/lapses.h"
#include "report/timing/period.h"

#include <string.h>

#define MAX_FINDINGS 64

/* The lapses of one cause, the most urgent thread's first. */
struct group {
    const struct sr_lapses *lapses;
    size_t count;
    uint64_t missed;
    int64_t total_ns;
    bool triggered;
};

struct lateness {
    const struct sr_ledger *ledger;
    const struct sr_cycles *cycles;
    SR_ARRAY(struct sr_lapses) lapses;
    SR_ARRAY(struct group) groups;
};

static int compare_causes(const struct sr_lapse *a, const struct sr_lapse *b)
{
    struct sr_lapse_cause left = sr_lapse_cause_of(a), right = sr_lapse_cause_of(b);

    return memcmp(&left, &right, sizeof(left));
}

static int compare_lapses(const void *a, const void *b)
{
    const struct sr_lapses *left = a, *right = b;
    int by_cause = compare_causes(&left->worst, &right->worst);

    if (by_cause)
        return by_cause;
    if (left->worst.victim.rank.priority != right->worst.victim.rank.priority)
        return left->worst.victim.rank.priority - right->worst.victim.rank.priority;
    if (left->total_ns != right->total_ns)
        return left->total_ns > right->total_ns ? -1 : 1;
    return (left->thread > right->thread) - (left->thread < right->thread);
}

static bool is_urgent(const struct group *group)
{
    return sr_rank_is_urgent(group->lapses->worst.victim.rank);
}

static int compare_groups(const void *a, const void *b)
{
    const struct group *left = a, *right = b;

    if (left->triggered != right->triggered)
        return left->triggered ? -1 : 1;
    if (!left->missed != !right->missed)
        return left->missed ? -1 : 1;
    if (is_urgent(left) != is_urgent(right))
        return is_urgent(left) ? -1 : 1;
    if (left->total_ns != right->total_ns)
        return left->total_ns > right->total_ns ? -1 : 1;
    return (left->lapses > right->lapses) - (left->lapses < right->lapses);
}

static bool is_triggering(const struct sr_cycles *cycles, const struct sr_lapses *lapses)
{
    return cycles->triggering.window.to_ns && lapses->thread == cycles->triggering_thread &&
           !compare_causes(&lapses->worst, &cycles->triggering);
}

static bool list_lapses(struct lateness *lateness)
{
    const struct sr_cycles *cycles = lateness->cycles;
    const struct sr_lapse *trigger = &cycles->triggering;
    bool has_trigger = !trigger->window.to_ns, ok = true;

    for (size_t i = 0; ok && i < cycles->lapses.count; i++) {
        const struct sr_lapses *lapses = sr_map_value_at(&cycles->lapses, i);

        has_trigger |= is_triggering(cycles, lapses);
        if (lapses->worst.cause.obstacle != SR_OBSTACLE_SLACK || cycles->min_delay_ns ||
            lapses->count >= SR_SLACK_REPEATS || is_triggering(cycles, lapses))
            ok = sr_array_push(&lateness->lapses, *lapses);
    }
    return ok && (has_trigger ||
                  sr_array_push(&lateness->lapses,
                                (struct sr_lapses){.worst = *trigger,
                                                   .thread = cycles->triggering_thread,
                                                   .count = 1,
                                                   .total_ns = sr_window_ns(trigger->window)}));
}

static bool group_lapses(struct lateness *lateness)
{
    struct group *group = NULL;

    sr_array_sort(&lateness->lapses, compare_lapses);
    for (size_t i = 0; i < lateness->lapses.count; i++) {
        const struct sr_lapses *lapses = &lateness->lapses.items[i];

        if (!group || compare_causes(&group->lapses->worst, &lapses->worst)) {
            if (!sr_array_push(&lateness->groups, (struct group){.lapses = lapses}))
                return false;
            group = &lateness->groups.items[lateness->groups.count - 1];
        }
        group->count++;
        group->missed += lapses->missed;
        group->total_ns = sr_add_ns(group->total_ns, lapses->total_ns);
        group->triggered |= is_triggering(lateness->cycles, lapses);
    }
    sr_array_sort(&lateness->groups, compare_groups);
    return true;
}

static bool add_victim(const struct sr_ledger *ledger, const struct sr_lapses *lapses,
                       struct sr_finding *finding)
{
    const struct sr_actor *victim = &lapses->worst.victim;
    uint32_t process;

    for (size_t i = 0; i < finding->victims.count; i++) {
        struct sr_victim *known = &finding->victims.items[i];

        if (known->tgid == victim->tgid) {
            known->threads++;
            known->total_ns = sr_add_ns(known->total_ns, lapses->total_ns);
            return true;
        }
    }
    process = sr_process_with_tgid(ledger, victim->tgid);
    return sr_array_push(
        &finding->victims,
        (struct sr_victim){
            victim->tgid, 1,
            sr_dict_string(ledger->input->dict,
                           process ? sr_process_at(ledger, process)->name : victim->who.name),
            lapses->total_ns});
}

static void name_cause(const struct sr_ledger *ledger, const struct sr_lapse *lapse,
                       struct sr_finding *finding)
{
    const struct sr_dict *dict = ledger->input->dict;
    const struct sr_hindrance *cause = &lapse->cause;
    const struct sr_actor *actor = &cause->actor;
    bool is_interrupt =
        cause->obstacle == SR_OBSTACLE_IRQ || cause->obstacle == SR_OBSTACLE_SOFTIRQ;
    struct sr_kernel_work work = sr_work_of(cause);

    finding->cause = sr_obstacle_names[cause->obstacle];
    finding->culprit = (struct sr_culprit){.tgid = SR_NO_TID, .tid = SR_NO_TID};
    if (actor->who.tid)
        finding->culprit = (struct sr_culprit){.tgid = actor->tgid,
                                               .tid = actor->who.tid,
                                               .name = sr_dict_string(dict, actor->who.name),
                                               .cgroup = sr_dict_string(dict, actor->cgroup),
                                               .stacks = cause->stacks};
    finding->fingerprint = sr_fingerprint_by_name(
        ledger, finding->cause,
        is_interrupt
            ? SR_NOBODY
            : sr_process_with_tgid(ledger, actor->who.tid ? actor->tgid : lapse->victim.tgid),
        is_interrupt ? sr_replay_work_name(ledger->replay, &work) : NULL);
}

static bool make_finding(const struct lateness *lateness, const struct group *group,
                         struct sr_finding *finding)
{
    const struct sr_ledger *ledger = lateness->ledger;
    const struct sr_lapse *lapse =
        group->triggered ? &lateness->cycles->triggering : &group->lapses->worst;
    struct sr_phrase text = {0};
    bool ok = true;

    *finding =
        (struct sr_finding){.kind = group->triggered ? SR_FINDING_TRIGGER : SR_FINDING_LATE,
                            .tid = lapse->victim.who.tid,
                            .window = lapse->window,
                            .name = sr_dict_string(ledger->input->dict, lapse->victim.who.name),
                            .cpu = lapse->cpu,
                            .worst_ns = sr_window_ns(lapse->window),
                            .total_ns = group->total_ns,
                            .usual_ns = lapse->whole ? -1 : lapse->usual_ns};
    name_cause(ledger, lapse, finding);
    for (size_t i = 0; ok && i < group->count; i++) {
        finding->count += group->lapses[i].count;
        ok = add_victim(ledger, &group->lapses[i], finding) &&
             sr_array_push(&finding->cases,
                           sr_case_key_of_lapse(group->lapses[i].thread, &group->lapses[i].worst));
    }
    if (group->triggered)
        sr_say(&text, "Saved by late>%s: ",
               sr_show_time((int64_t)SR_MIN(ledger->trigger.trigger.threshold_ns, INT64_MAX)).text);
    sr_say_lapses(&text, lateness->cycles, group->lapses, group->count);
    return sr_phrase_take(&text, &finding->text) && ok;
}

static bool has_victim(const struct sr_finding *finding, uint32_t tgid)
{
    for (size_t i = 0; i < finding->victims.count; i++)
        if (finding->victims.items[i].tgid == tgid)
            return true;
    return false;
}

/* Whether `late` is about the other's worst case, and about all of its victims. */
static bool says_more(const struct sr_finding *late, const struct group *group,
                      const struct sr_finding *other)
{
    bool is_same = false;

    for (const struct sr_lapses *lapses = group->lapses; lapses < group->lapses + group->count;
         lapses++) {
        struct sr_window worst = lapses->worst.window;

        is_same |= lapses->worst.victim.who.tid == other->tid &&
                   (sr_window_overlap(worst, other->window.from_ns, other->window.to_ns) >
                        other->worst_ns / 2 ||
                    (sr_finding_is_about_cpus(other) && other->worst_ns <= sr_window_ns(worst) &&
                     other->worst_ns > sr_window_ns(worst) / 2));
    }
    for (size_t i = 0; is_same && i < other->victims.count; i++)
        is_same = has_victim(late, other->victims.items[i].tgid);
    return is_same && other->kind != SR_FINDING_TRIGGER && other->kind != SR_FINDING_STUCK &&
           other->kind != SR_FINDING_DEADLOCK && other->kind != SR_FINDING_SLOW_REQUEST &&
           group->lapses->worst.cause.obstacle != SR_OBSTACLE_UNKNOWN &&
           group->lapses->worst.cause.obstacle != SR_OBSTACLE_BLOCKED;
}

static bool only_batch_waits(const struct sr_ledger *ledger, const struct sr_finding *finding)
{
    for (size_t i = 0; i < finding->victims.count; i++) {
        const struct sr_process *process =
            sr_process_at(ledger, sr_process_with_tgid(ledger, finding->victims.items[i].tgid));

        if (!process->kernel && !sr_process_is_batch(ledger, process))
            return false;
    }
    return true;
}

/* A missed period comes before all but what the user asked about, and any lateness before batch
 * work. */
static bool goes_before(const struct sr_ledger *ledger, const struct group *group,
                        const struct sr_finding *other)
{
    if (group->triggered || other->kind == SR_FINDING_IDLE_LOOP)
        return true;
    return other->kind != SR_FINDING_TRIGGER && other->kind != SR_FINDING_SLOW_REQUEST &&
           other->kind != SR_FINDING_LATE && (group->missed || only_batch_waits(ledger, other));
}

static bool insert(const struct lateness *lateness, const struct group *group,
                   struct sr_findings *findings)
{
    struct sr_finding late, *list;
    size_t kept = 0, place = SIZE_MAX;

    if (!make_finding(lateness, group, &late) || !sr_array_reserve(&findings->list, 1)) {
        sr_finding_free(&late);
        return false;
    }
    list = findings->list.items;
    for (size_t i = 0; i < findings->list.count; i++) {
        bool is_replaced = list[i].kind != SR_FINDING_LATE && says_more(&late, group, &list[i]);

        if (place == SIZE_MAX && (is_replaced || goes_before(lateness->ledger, group, &list[i])))
            place = kept;
        if (is_replaced)
            sr_finding_free(&list[i]);
        else
            list[kept++] = list[i];
    }
    place = SR_MIN(place, kept);
    memmove(list + place + 1, list + place, (kept - place) * sizeof(*list));
    list[place] = late;
    findings->list.count = kept + 1;
    return true;
}

static void drop_shorter(struct sr_findings *findings, int64_t least_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < findings->list.count; i++) {
        struct sr_finding *finding = &findings->list.items[i];

        if (sr_finding_is_about_cpus(finding) && finding->worst_ns < least_ns)
            sr_finding_free(finding);
        else
            findings->list.items[kept++] = *finding;
    }
    findings->list.count = kept;
}

bool sr_findings_add_late(const struct sr_ledger *ledger, struct sr_findings *findings)
{
    struct lateness lateness = {.ledger = ledger, .cycles = ledger->cycles};
    bool ok = list_lapses(&lateness) && group_lapses(&lateness);
    size_t count = SR_MIN(lateness.groups.count, MAX_FINDINGS);

    drop_shorter(findings, lateness.cycles->min_delay_ns);
    findings->unexamined += lateness.cycles->dropped + lateness.groups.count - count;
    for (size_t i = 0; ok && i < count; i++)
        ok = insert(&lateness, &lateness.groups.items[i], findings);
    sr_array_free(&lateness.lapses);
    sr_array_free(&lateness.groups);
    return ok;
}
