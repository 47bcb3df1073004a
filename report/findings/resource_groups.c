#include "report/findings/resource_groups.h"

#include <string.h>

#define DROPPED UINT32_MAX

/* The members of one group. */
struct asker {
    struct sr_member *members;
    size_t count;
    const struct sr_symptom *lead; /* The costliest that ends at I/O. */
    SR_ARRAY(uint32_t) tgids;
    uint32_t flooding_tgid; /* A member's, that is not asked about. */
};

static bool ends_at_io(const struct sr_symptom *symptom)
{
    return symptom->blame.cause.doing == SR_DOING_IO && symptom->blame.culprit.process;
}

static int compare_askers(const void *a, const void *b)
{
    const struct asker *left = a, *right = b;
    int64_t left_ns = left->lead->hold.held.total_ns, right_ns = right->lead->hold.held.total_ns;

    if (left_ns != right_ns)
        return left_ns > right_ns ? -1 : 1;
    return (left->members > right->members) - (left->members < right->members);
}

/* Keeps the costliest, in order. */
static size_t choose_askers(const sr_members *members, struct asker *askers)
{
    size_t count = 0;

    for (size_t first = 0, end = 0; first < members->count; first = end) {
        const struct sr_symptom *lead = NULL;

        for (; end < members->count && members->items[end].group == members->items[first].group;
             end++)
            if (!lead && ends_at_io(&members->items[end].symptom))
                lead = &members->items[end].symptom;
        if (!lead)
            continue;
        askers[count++] = (struct asker){&members->items[first], end - first, lead, {0}, 0};
        qsort(askers, count, sizeof(*askers), compare_askers);
        count = SR_MIN(count, SR_MAX_RESOURCE_QUESTIONS);
    }
    return count;
}

/* Of a short-lived process only the thread in the example is known. */
static bool ask(const struct sr_ledger *ledger, struct asker *asker,
                struct sr_resource_question *question)
{
    const struct sr_symptom *lead = asker->lead;
    bool by_thread = sr_process_at(ledger, lead->blame.culprit.process)->shared;
    bool is_common = lead->steady || (lead->hold.held.count >= SR_REPEATS &&
                                      lead->hold.held.total_ns / SR_STEADY_IO_PERCENT >=
                                          sr_window_ns(ledger->window) / 100);
    bool ok;

    asker->tgids.count = 0;
    ok = !by_thread || sr_array_push(&asker->tgids, lead->blame.culprit.who.tid);
    for (size_t i = 0; ok && !by_thread && i < asker->count; i++) {
        const struct sr_symptom *symptom = &asker->members[i].symptom;
        uint32_t tgid = sr_process_at(ledger, symptom->blame.culprit.process)->tgid;

        if (ends_at_io(symptom) && tgid != asker->flooding_tgid)
            ok = sr_array_push(&asker->tgids, tgid);
    }
    *question = (struct sr_resource_question){
        is_common && !by_thread ? ledger->window : lead->hold.held.worst.window, asker->tgids.items,
        asker->tgids.count, by_thread};
    return ok;
}

static bool is_same_text(const struct sr_dict *dict, uint32_t a, uint32_t b)
{
    const char *left = sr_dict_string(dict, a), *right = sr_dict_string(dict, b);

    return left && right && strcmp(left, right) == 0;
}

static bool is_one_cause(const struct sr_resource *a, const struct sr_resource *b)
{
    return a->kind && a->kind == b->kind && a->device == b->device && a->cgroup == b->cgroup &&
           (a->kind != SR_RESOURCE_MEMORY_HIGH || a->cgroup) && a->limited_op == b->limited_op &&
           a->rival.name == b->rival.name && a->rival.cgroup == b->rival.cgroup;
}

static const struct sr_process *victim_of(const struct sr_ledger *ledger,
                                          const struct sr_symptom *symptom)
{
    return sr_process_at(ledger, sr_place_of_edge(ledger, symptom->hold.key.edge)->process);
}

/* Whoever floods a disk waits for it too, and is no victim; unless it has clients. */
static bool is_flooder(const struct sr_ledger *ledger, const struct asker *asker,
                       const struct sr_resource *own, const struct sr_resource *others)
{
    if (!others->rival.name || own->rival.traffic.count || own->kind > SR_RESOURCE_DEVICE ||
        (own->kind && own->device != others->device))
        return false;
    for (size_t i = 0; i < asker->count; i++) {
        const struct sr_process *victim = victim_of(ledger, &asker->members[i].symptom);

        if (victim->networked ||
            !is_same_text(ledger->input->dict, victim->name, others->rival.name))
            return false;
    }
    return true;
}

static void regroup(const struct sr_ledger *ledger, const struct asker *askers,
                    const struct sr_resource *answers, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        uint32_t group = askers[i].members->group;

        for (size_t other = i; other-- > 0;)
            if (is_one_cause(&answers[i], &answers[other]))
                group = askers[other].members->group;
        for (size_t other = 0; other < count; other++)
            if (other != i && is_flooder(ledger, &askers[i], &answers[i], &answers[other]))
                group = DROPPED;
        for (size_t n = 0; n < askers[i].count; n++) {
            struct sr_symptom *symptom = &askers[i].members[n].symptom;
            const struct sr_process *victim = victim_of(ledger, symptom);
            bool floods = answers[i].rival.name && victim->tgid == answers[i].rival.tgid &&
                          !victim->networked;

            askers[i].members[n].group = floods ? DROPPED : group;
            if (!ends_at_io(symptom))
                continue;
            symptom->resource = answers[i];
            /* A wait for a journal lacks the kernel's mark of I/O. */
            if (answers[i].kind && symptom->kind == SR_FINDING_LONG_WAIT)
                symptom->kind = SR_FINDING_IO;
        }
    }
}

static bool answer(const struct sr_ledger *ledger, struct asker *askers, size_t count,
                   struct sr_resource *answers, struct sr_error *err)
{
    struct sr_resource_question questions[SR_MAX_RESOURCE_QUESTIONS];

    for (size_t i = 0; i < count; i++)
        if (!ask(ledger, &askers[i], &questions[i]))
            return sr_fail_memory(err);
    return sr_find_resources(ledger->input->reader, questions, count, answers, err);
}

bool sr_group_by_resource(const struct sr_ledger *ledger, sr_members *members, struct sr_error *err)
{
    struct asker askers[SR_MAX_RESOURCE_QUESTIONS + 1];
    struct sr_resource answers[SR_MAX_RESOURCE_QUESTIONS];
    size_t count = choose_askers(members, askers);
    bool ok, has_flooder = false;

    if (!count)
        return true;
    ok = answer(ledger, askers, count, answers, err);
    /* A flooder can share a name, or a lock, with its victims. They are then asked about alone. */
    for (size_t i = 0; ok && i < count; i++) {
        askers[i].flooding_tgid = answers[i].flooding_tgid;
        has_flooder |= answers[i].flooding_tgid != 0;
    }
    ok = ok && (!has_flooder || answer(ledger, askers, count, answers, err));
    if (ok)
        regroup(ledger, askers, answers, count);
    for (size_t i = 0; i < count; i++)
        sr_array_free(&askers[i].tgids);
    sr_members_sort(members);
    while (members->count && members->items[members->count - 1].group == DROPPED)
        members->count--;
    return ok;
}
