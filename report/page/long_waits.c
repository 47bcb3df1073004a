#include "report/page/long_waits.h"

/* How much more, or less, a wait counts for. */
#define WEIGHT_SHIFT 4
#define PREFERRED (INT64_C(1) << 62)
/* The cases may cover this many waits, or one part in so many of all. */
#define LEAST_COVERED 40000
#define COVERED_SHARE 32
/* One case may use up one part in so many of that. */
#define GREEDIEST_SHARE 2
/* Shorter waits are explained only while the cases are few. */
#define SHORT_NS (100 * SR_US)
#define FEW_CASES 1500

void sr_long_waits_start(struct sr_long_waits *waits, struct sr_window window, size_t most)
{
    *waits = (struct sr_long_waits){.window = window, .most = most};
    while (sr_window_ns(window) >> waits->slot_shift >= SR_ACTIVITY_SLOTS)
        waits->slot_shift++;
}

void sr_long_waits_free(struct sr_long_waits *waits)
{
    sr_array_free(&waits->list);
}

static size_t slot_of(const struct sr_long_waits *waits, int64_t time_ns)
{
    return (size_t)(sr_window_overlap(waits->window, waits->window.from_ns, time_ns) >>
                    waits->slot_shift);
}

static int compare_waits(const void *a, const void *b)
{
    const struct sr_long_wait *left = a, *right = b;

    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    if (left->span.from_ns != right->span.from_ns)
        return left->span.from_ns < right->span.from_ns ? -1 : 1;
    return (left->tid > right->tid) - (left->tid < right->tid);
}

static bool add(struct sr_long_waits *waits, struct sr_long_wait wait)
{
    if (wait.weight <= waits->floor)
        return true;
    if (!sr_array_push(&waits->list, wait))
        return false;
    if (waits->list.count / 2 > waits->most) {
        sr_array_sort(&waits->list, compare_waits);
        waits->floor = waits->list.items[waits->most].weight;
        waits->list.count = waits->most;
    }
    return true;
}

bool sr_long_waits_offer(struct sr_long_waits *waits, const struct sr_ledger *ledger, uint32_t tid,
                         uint32_t edge, struct sr_window span)
{
    int64_t ns = sr_window_overlap(waits->window, span.from_ns, span.to_ns);
    int64_t weight = SR_MIN(ns, PREFERRED >> (WEIGHT_SHIFT + 1)) << WEIGHT_SHIFT;

    waits->count++;
    waits->activity[slot_of(waits, span.to_ns)]++;
    if (weight <= waits->floor)
        return true;
    if (!sr_role_is_harm(sr_site_role(sr_site_of_edge(ledger, edge))))
        weight >>=
            sr_edge_at(ledger, edge)->key.waker == SR_TIMER ? 2 * WEIGHT_SHIFT : WEIGHT_SHIFT;
    return add(waits, (struct sr_long_wait){span, weight + 1, tid});
}

bool sr_long_waits_prefer(struct sr_long_waits *waits, uint32_t tid, struct sr_window span)
{
    return add(waits, (struct sr_long_wait){
                          span, PREFERRED + SR_MIN(sr_window_ns(span), PREFERRED - 1), tid});
}

/* What covering a stretch would add. It stops counting past `most`. */
static uint64_t price_of(const struct sr_long_waits *waits, struct sr_window span, uint64_t most)
{
    size_t last = slot_of(waits, span.to_ns);
    uint64_t price = 0;

    for (size_t slot = slot_of(waits, span.from_ns); slot <= last && price <= most; slot++)
        price += waits->activity[slot];
    return price;
}

static void cover(struct sr_long_waits *waits, struct sr_window span)
{
    for (size_t slot = slot_of(waits, span.from_ns), last = slot_of(waits, span.to_ns);
         slot <= last; slot++)
        waits->activity[slot] = 0;
}

/* If memory ran out, a wait may be explained twice. */
static bool is_new(struct sr_map *known, const struct sr_question *question)
{
    size_t count = known->count;
    const int64_t key[] = {question->tid, question->window.from_ns, question->window.to_ns};

    return !sr_map_put(known, key) || known->count > count;
}

bool sr_long_waits_choose(struct sr_long_waits *waits, sr_cases *cases)
{
    uint64_t budget = SR_MAX(waits->count / COVERED_SHARE, LEAST_COVERED), left = budget;
    uint64_t greediest = waits->count <= budget ? budget : budget / GREEDIEST_SHARE;
    struct sr_map known = SR_MAP(int64_t[3], char);
    bool ok = true;

    for (size_t i = 0; i < cases->count; i++)
        if (is_new(&known, &cases->items[i].question) && cases->items[i].question.tid != SR_NO_TID)
            cover(waits, cases->items[i].question.window);
    sr_array_sort(&waits->list, compare_waits);
    for (size_t i = 0; ok && i < waits->list.count && cases->count < waits->most; i++) {
        const struct sr_long_wait *wait = &waits->list.items[i];
        struct sr_window span = {SR_MAX(wait->span.from_ns, waits->window.from_ns),
                                 SR_MIN(wait->span.to_ns, waits->window.to_ns)};
        struct sr_case one = {{.tid = wait->tid, .window = span}, wait->span.to_ns, true};
        uint64_t price;

        if (sr_window_ns(span) < SHORT_NS && cases->count >= FEW_CASES)
            continue;
        price = price_of(waits, span, SR_MIN(left, greediest));
        if (price > SR_MIN(left, greediest) || !is_new(&known, &one.question))
            continue;
        left -= price;
        if (price)
            cover(waits, span);
        ok = sr_array_push(cases, one);
    }
    sr_map_free(&known);
    return ok;
}
