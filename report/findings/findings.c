/* From a ledger to numbered findings: detect, group, rank, and put into words. */
#include "report/findings/findings.h"

#include "report/findings/fingerprint.h"
#include "report/findings/requests.h"
#include "report/findings/resource_groups.h"
#include "report/findings/scheduling.h"
#include "report/findings/words/finding.h"
#include "report/findings/words/overview.h"

#include <string.h>

#define NEAR_REACH_NS (5 * SR_SECOND)

struct ranked {
    struct sr_diagnosis diagnosis;
    size_t order;
};

typedef SR_ARRAY(struct ranked) ranking;

static int precedence(enum sr_finding_kind kind)
{
    return kind == SR_FINDING_TRIGGER ? 0 : kind == SR_FINDING_IDLE_LOOP ? 2 : 1;
}

static int compare_ranks(const void *a, const void *b)
{
    const struct ranked *left = a, *right = b;

    if (precedence(left->diagnosis.kind) != precedence(right->diagnosis.kind))
        return precedence(left->diagnosis.kind) - precedence(right->diagnosis.kind);
    if (left->diagnosis.weight != right->diagnosis.weight)
        return left->diagnosis.weight > right->diagnosis.weight ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

static bool add_group(struct sr_ledger *ledger, const struct sr_member *members, size_t count,
                      ranking *ranks)
{
    size_t order = ranks->count;

    return sr_array_push(ranks, (struct ranked){.order = order}) &&
           sr_diagnose(ledger, members, count, &ranks->items[order].diagnosis);
}

/* The stall that a flight recorder saved its file for is a finding however short it was. It takes
 * the place of any other with its cause. */
static bool add_trigger(struct sr_ledger *ledger, const sr_members *members, ranking *ranks,
                        uint32_t *group)
{
    struct sr_member trigger = {.symptom = sr_symptom_of(ledger, &ledger->triggering)};
    const struct sr_example *stall = &ledger->triggering.held.worst;
    size_t first = 0, count = 0;

    while (first < members->count &&
           memcmp(&members->items[first].symptom.blame.cause, &trigger.symptom.blame.cause,
                  sizeof(struct sr_cause_key)) != 0 &&
           memcmp(&members->items[first].symptom.hold.held.worst.window, &stall->window,
                  sizeof(stall->window)) != 0)
        first++;
    if (first < members->count)
        *group = members->items[first].group;
    while (first && first < members->count && members->items[first - 1].group == *group)
        first--;
    while (first + count < members->count && members->items[first + count].group == *group)
        count++;
    if (!add_group(ledger, count ? &members->items[first] : &trigger, SR_MAX(count, 1), ranks))
        return false;
    ranks->items[ranks->count - 1].diagnosis.kind = SR_FINDING_TRIGGER;
    ranks->items[ranks->count - 1].diagnosis.example = *stall;
    return true;
}

/* A wait for work that was far longer than usual: the load paused, and nobody was held up. */
static bool add_idle_loops(struct sr_ledger *ledger, ranking *ranks, struct sr_findings *out)
{
    for (uint32_t id = 1; id < ledger->edges.count; id++) {
        const struct sr_edge *edge = sr_edge_at(ledger, id);
        const struct sr_place *place = sr_place_at(ledger, edge->key.place);
        const struct sr_process *process = sr_process_at(ledger, place->process);
        int64_t ns = sr_window_ns(place->longest);
        struct sr_member member = {
            .symptom = {.kind = SR_FINDING_IDLE_LOOP,
                        .hold = {.key.edge = id,
                                 .held = {.count = 1,
                                          .total_ns = ns,
                                          .thread_bits = 1,
                                          .worst = {.window = place->longest,
                                                    .victim = place->longest_by,
                                                    .cpu = SR_NO_CPU}}}}};

        if (id != place->longest_edge || ns < SR_LONG_WAIT_NS || sr_role_is_harm(edge->role) ||
            process->kernel || process->recorder || sr_usual_wait_ns(place, ns) < 0)
            continue;
        out->idle_loops += !ranks;
        if (ranks && !add_group(ledger, &member, 1, ranks))
            return false;
    }
    return true;
}

static bool rank(struct sr_ledger *ledger, const sr_members *members, ranking *ranks)
{
    uint32_t triggering = UINT32_MAX;

    if (ledger->triggering.held.count && !add_trigger(ledger, members, ranks, &triggering))
        return false;
    for (size_t first = 0, end = 0; first < members->count; first = end) {
        while (end < members->count && members->items[end].group == members->items[first].group)
            end++;
        if (members->items[first].group != triggering &&
            !add_group(ledger, &members->items[first], end - first, ranks))
            return false;
    }
    return true;
}

static struct sr_culprit culprit_of(const struct sr_ledger *ledger,
                                    const struct sr_diagnosis *diagnosis)
{
    const struct sr_blame *blame = &diagnosis->lead.blame;
    /* To one who waits for its lock, a stopped process will do where the sender is not known. */
    bool is_stopped_holder =
        blame->cause.doing == SR_DOING_STOPPED && !blame->culprit.process &&
        sr_edge_at(ledger, diagnosis->lead.hold.key.edge)->role == SR_ROLE_LOCK;
    const struct sr_party *party = is_stopped_holder ? &blame->other : &blame->culprit;
    const struct sr_process *process = sr_process_at(ledger, party->process);
    const struct sr_disk_user *rival = &diagnosis->lead.resource.rival;
    const struct sr_dict *dict = ledger->input->dict;

    if (rival->name)
        return (struct sr_culprit){.tgid = rival->tgid,
                                   .tid = rival->tgid,
                                   .name = sr_dict_string(dict, rival->name),
                                   .cgroup = sr_dict_string(dict, rival->cgroup)};
    /* A thread that waits for its own I/O is a victim. */
    if (!party->process || (blame->cause.doing == SR_DOING_IO && !blame->through &&
                            diagnosis->lead.hold.key.kind == SR_HOLD_WAIT))
        return (struct sr_culprit){.tgid = SR_NO_TID, .tid = SR_NO_TID};
    return (struct sr_culprit){process->tgid,
                               party->who.tid,
                               sr_dict_string(dict, party->who.name),
                               sr_dict_string(dict, process->cgroup),
                               diagnosis->culprit_stacks,
                               blame->inferred};
}

static bool list_details(const struct sr_ledger *ledger, const struct sr_diagnosis *diagnosis,
                         struct sr_finding *finding)
{
    const struct sr_stack *stack = sr_dict_stack(
        ledger->input->dict, sr_site_of_edge(ledger, diagnosis->lead.hold.key.edge)->stacks.user);
    bool ok = true;

    for (size_t i = 0; ok && i < diagnosis->victims.count; i++) {
        const struct sr_harmed *harmed = &diagnosis->victims.items[i];
        const struct sr_process *process = sr_process_at(ledger, harmed->process);

        ok = sr_array_push(&finding->victims,
                           (struct sr_victim){process->tgid,
                                              harmed->direct.threads + harmed->behind.threads,
                                              sr_dict_string(ledger->input->dict, process->name),
                                              harmed->total_ns});
    }
    for (size_t i = 0; ok && i < diagnosis->cases.count; i++)
        ok = sr_array_push(&finding->cases, diagnosis->cases.items[i]);
    for (size_t i = 0; i < SR_TOLD_SITES; i++)
        for (size_t frame = 0; ok && frame < diagnosis->sites[i].count; frame++)
            ok = sr_array_push(&finding->site, diagnosis->sites[i].frames[frame]);
    /* Where none of the program's own functions is known, the call that waited is the site. */
    if (ok && !finding->site.count && stack && stack->depth)
        ok = sr_array_push(&finding->site, stack->frames[0]);
    return ok;
}

static bool publish(struct sr_ledger *ledger, const struct sr_diagnosis *diagnosis,
                    struct sr_findings *out)
{
    const struct sr_example *example = &diagnosis->example;
    struct sr_finding *finding;

    if (!sr_array_reserve(&out->list, 1))
        return false;
    finding = &out->list.items[out->list.count++];
    *finding = (struct sr_finding){
        .kind = diagnosis->kind,
        .tid = example->victim.tid,
        .window = example->window,
        .name = sr_dict_string(ledger->input->dict, example->victim.name),
        .cpu = example->cpu,
        .count = diagnosis->count,
        .worst_ns = sr_window_ns(example->window),
        .total_ns = diagnosis->total_ns,
        .usual_ns = diagnosis->usual_ns,
        .cause =
            sr_doing_names[diagnosis->collecting ? SR_DOING_GC : diagnosis->lead.blame.cause.doing],
        .object = diagnosis->object,
        .culprit = culprit_of(ledger, diagnosis),
        .resource = diagnosis->lead.resource,
    };
    finding->fingerprint = sr_fingerprint_of(ledger, diagnosis);
    return list_details(ledger, diagnosis, finding) &&
           sr_word_finding(ledger, diagnosis, &finding->text);
}

static bool number(const struct sr_ledger *ledger, struct sr_findings *out)
{
    for (size_t i = 0; i < out->list.count; i++) {
        struct sr_finding *finding = &out->list.items[i];

        finding->number = (uint32_t)i + 1;
        if (!finding->command && !sr_word_next_command(ledger->input, finding, &finding->command))
            return false;
    }
    return true;
}

static bool conclude(struct sr_ledger *ledger, bool with_idle_loops, struct sr_findings *out,
                     struct sr_error *err)
{
    struct sr_symptoms symptoms;
    sr_members members = {0};
    ranking ranks = {0};
    bool found = sr_symptoms_find(ledger, &symptoms, err);
    bool ok = found && sr_group_symptoms(&symptoms, &members);

    out->unexamined = symptoms.dropped;
    sr_symptoms_free(&symptoms);
    if (ok)
        ok = found = sr_group_by_resource(ledger, &members, err);
    ok = ok && rank(ledger, &members, &ranks) &&
         add_idle_loops(ledger, with_idle_loops ? &ranks : NULL, out);
    sr_array_free(&members);
    sr_array_sort(&ranks, compare_ranks);
    for (size_t i = 0; i < ranks.count; i++) {
        ok = ok && publish(ledger, &ranks.items[i].diagnosis, out);
        sr_array_free(&ranks.items[i].diagnosis.victims);
        sr_array_free(&ranks.items[i].diagnosis.cases);
    }
    sr_array_free(&ranks);
    ok = ok && sr_findings_join_cgroups(ledger, out) && sr_findings_add_late(ledger, out) &&
         number(ledger, out);
    return found && ((ok && sr_word_overview(ledger, out)) || sr_fail_memory(err));
}

bool sr_find_in(struct sr_ledger *ledger, struct sr_input *input, bool with_idle_loops,
                struct sr_findings *out, struct sr_error *err)
{
    *out = (struct sr_findings){0};
    return sr_find_slow_requests(input, ledger->window, &ledger->trigger, out, err) &&
           conclude(ledger, with_idle_loops, out, err);
}

static bool find(struct sr_input *input, struct sr_window window, int64_t reach_ns,
                 bool with_idle_loops, struct sr_findings *out, struct sr_error *err)
{
    struct sr_ledger ledger;
    bool ok;

    *out = (struct sr_findings){0};
    ok = sr_ledger_read(&ledger, input, window, reach_ns, err) &&
         sr_find_in(&ledger, input, with_idle_loops, out, err);
    sr_ledger_free(&ledger);
    return ok;
}

bool sr_find(struct sr_input *input, bool with_idle_loops, struct sr_findings *out,
             struct sr_error *err)
{
    return find(input, (struct sr_window){input->from_ns, input->to_ns}, SR_FINDING_REACH_NS,
                with_idle_loops, out, err);
}

bool sr_find_near(struct sr_input *input, struct sr_window window, struct sr_findings *out,
                  struct sr_error *err)
{
    return find(input, window, NEAR_REACH_NS, false, out, err);
}
