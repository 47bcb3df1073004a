#include "report/page/occurrences.h"

#include "report/findings/symptoms.h"

#include <string.h>

#define MOST_KEPT 2048

static int compare_occurrences(const void *a, const void *b)
{
    const struct sr_occurrence *left = a, *right = b;

    if (sr_window_ns(left->window) != sr_window_ns(right->window))
        return sr_window_ns(left->window) > sr_window_ns(right->window) ? -1 : 1;
    if (left->window.from_ns != right->window.from_ns)
        return left->window.from_ns < right->window.from_ns ? -1 : 1;
    return (left->tid > right->tid) - (left->tid < right->tid);
}

static void keep_first(struct sr_occurrences *all, size_t count)
{
    while (all->list.count > count)
        free(all->list.items[--all->list.count].hold);
}

static bool add(struct sr_occurrences *all, struct sr_occurrence one)
{
    if (!sr_array_push(&all->list, one)) {
        free(one.hold);
        return false;
    }
    if (all->list.count == MOST_KEPT + MOST_KEPT / 2) {
        sr_array_sort(&all->list, compare_occurrences);
        all->floor_ns = sr_window_ns(all->list.items[MOST_KEPT].window);
        keep_first(all, MOST_KEPT);
    }
    return true;
}

bool sr_occurrences_add_hold(struct sr_occurrences *all, const struct sr_hold *hold)
{
    const struct sr_example *example = &hold->held.worst;
    struct sr_occurrence one = {
        .window = example->window, .tid = example->victim.tid, .cpu = example->cpu};

    if (sr_window_ns(one.window) <= all->floor_ns)
        return true;
    one.hold = malloc(sizeof(*hold));
    if (one.hold)
        *one.hold = *hold;
    return one.hold && add(all, one);
}

bool sr_occurrences_add_lapse(struct sr_occurrences *all, const struct sr_thread *thread,
                              const struct sr_lapse *lapse)
{
    return sr_window_ns(lapse->window) <= all->floor_ns ||
           add(all, (struct sr_occurrence){.window = lapse->window,
                                           .tid = lapse->victim.who.tid,
                                           .cpu = lapse->cpu,
                                           .key = sr_case_key_of_lapse(thread->index, lapse)});
}

/* A finding also counts the waits at its places whose cause has no finding of its own. */
static struct sr_case_key of_any_cause(struct sr_case_key key)
{
    if (key.kind != SR_HOLD_KINDS)
        memset(key.cause, 0xff, sizeof(key.cause));
    return key;
}

/* The first finding with a key keeps it. */
static bool claim(struct sr_map *owners, struct sr_case_key key, uint32_t number)
{
    uint32_t *owner = sr_map_put(owners, &key);

    if (owner && !*owner)
        *owner = number;
    return owner != NULL;
}

static bool list_owners(struct sr_map *owners, const struct sr_finding *findings, size_t count)
{
    for (size_t f = 0; f < count; f++)
        for (size_t i = 0; i < findings[f].cases.count; i++)
            if (!claim(owners, findings[f].cases.items[i], findings[f].number) ||
                !claim(owners, of_any_cause(findings[f].cases.items[i]), findings[f].number))
                return false;
    return true;
}

/* Threads that are stuck are in no hold. */
static bool add_open_waits(struct sr_occurrences *all, const struct sr_ledger *ledger,
                           const struct sr_map *owners)
{
    for (size_t i = 0; i < ledger->open_waits.count; i++) {
        const struct sr_open_wait *wait = &ledger->open_waits.items[i];
        struct sr_case_key key = of_any_cause((struct sr_case_key){
            .kind = SR_HOLD_WAIT, .place = sr_edge_at(ledger, wait->edge)->key.place});

        if (wait->selected && sr_map_find(owners, &key) &&
            !add(all,
                 (struct sr_occurrence){
                     .window = wait->window, .tid = wait->who.tid, .cpu = SR_NO_CPU, .key = key}))
            return false;
    }
    return true;
}

static uint32_t owner_of(const struct sr_occurrence *one, const struct sr_ledger *ledger,
                         const struct sr_map *owners)
{
    struct sr_case_key key = one->key;
    const uint32_t *owner;

    if (one->hold) {
        struct sr_symptom symptom = sr_symptom_of(ledger, one->hold);

        key = sr_case_key_of_symptom(ledger, &symptom);
    }
    owner = sr_map_find(owners, &key);
    key = of_any_cause(key);
    owner = owner ? owner : sr_map_find(owners, &key);
    return owner ? *owner : 0;
}

static bool overlaps(const struct sr_occurrence *one, uint32_t tid, struct sr_window window)
{
    return one->tid == tid && sr_window_overlap(window, one->window.from_ns, one->window.to_ns);
}

bool sr_occurrences_assign(struct sr_occurrences *all, const struct sr_ledger *ledger,
                           const struct sr_finding *findings, size_t count, size_t most_each)
{
    struct sr_map owners = SR_MAP(struct sr_case_key, uint32_t);
    uint64_t *given = calloc(count + 1, sizeof(*given));
    bool ok =
        given && list_owners(&owners, findings, count) && add_open_waits(all, ledger, &owners);

    sr_array_sort(&all->list, compare_occurrences);
    for (size_t i = 0; ok && i < all->list.count; i++) {
        struct sr_occurrence *one = &all->list.items[i];
        uint32_t number = owner_of(one, ledger, &owners);
        const struct sr_finding *finding = number ? &findings[number - 1] : NULL;

        if (finding && !overlaps(one, finding->tid, finding->window) &&
            !(i && overlaps(one, one[-1].tid, one[-1].window) && one[-1].finding == number) &&
            ++given[number] < SR_MIN(finding->count, most_each))
            one->finding = number;
    }
    sr_map_free(&owners);
    free(given);
    return ok;
}

void sr_occurrences_free(struct sr_occurrences *all)
{
    keep_first(all, 0);
    sr_array_free(&all->list);
}
