#include "report/requests/tails.h"

#define TAIL_RATIO 100
#define SLOWEST_WALKS 64
#define SAMPLED_WALKS 128
#define MIDDLE_WALKS 32

struct request_key {
    int64_t start_ns;
    uint64_t serial;
};

/* Evenly spread, and the same in every run. */
static uint32_t draw(const struct sr_request *request)
{
    uint64_t mixed = ((uint64_t)request->start_ns + request->serial) * 0x9e3779b97f4a7c15U;

    return (uint32_t)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U >> 32);
}

static void plan(struct sr_tail *tail)
{
    const struct sr_histogram *lengths = &tail->kind->lengths;

    tail->median_ns = sr_histogram_percentile(lengths, 500);
    tail->middle.most = (size_t)SR_MIN((lengths->count + 9) / 10, MIDDLE_WALKS);
    tail->worst_number = 1;
    if (tail->slow_ns) {
        tail->slowest.most = SLOWEST_WALKS;
        tail->sampled.most = SAMPLED_WALKS;
        return;
    }
    tail->count = (lengths->count + tail->kind->unfinished + TAIL_RATIO - 1) / TAIL_RATIO;
    tail->slowest.most = (size_t)SR_MIN(tail->count, SLOWEST_WALKS);
    if (tail->count <= SLOWEST_WALKS)
        return;
    /* The slowest 1% of a random part of all requests are a random part of the slowest 1%. */
    tail->sampled.most = (size_t)SR_MIN(tail->count, SAMPLED_WALKS);
    tail->highest_draw = ((uint64_t)tail->sampled.most << 32) / tail->count;
}

static bool offer(struct sr_tail *tail, const struct sr_request *request)
{
    int64_t ns = sr_request_ns(request);

    if (request->outcome == SR_OUTCOME_FINISHED &&
        !sr_shortlist_offer(&tail->middle, (uint64_t)llabs(ns - tail->median_ns), request))
        return false;
    if (ns < tail->slow_ns)
        return true;
    if (!sr_shortlist_offer(&tail->slowest, 0, request))
        return false;
    if (!tail->slow_ns)
        return draw(request) >= tail->highest_draw ||
               sr_shortlist_offer(&tail->sampled, 0, request);
    tail->count++;
    tail->total_ns = sr_add_ns(tail->total_ns, ns);
    return sr_shortlist_offer(&tail->sampled, draw(request), request);
}

static bool on_request(void *context, const struct sr_request *request)
{
    struct sr_tails *tails = context;

    if (!sr_request_is_timed(request))
        return true;
    for (struct sr_tail *tail = tails->items; tail < tails->items + tails->count; tail++) {
        tail->worst_number += sr_request_compare(request, &tail->kind->worst) < 0;
        if (request->selected && request->name == tail->kind->name && !offer(tail, request))
            return false;
    }
    return true;
}

static struct sr_studied *find(const struct sr_tails *tails, const struct sr_request *request)
{
    struct sr_studied **studied =
        sr_map_find(&tails->studied, &(struct request_key){request->start_ns, request->serial});

    return studied ? *studied : NULL;
}

const struct sr_studied *sr_tails_find(const struct sr_tails *tails,
                                       const struct sr_request *request)
{
    return find(tails, request);
}

static bool want(struct sr_tails *tails, const struct sr_shortlist *list, size_t most)
{
    for (size_t i = 0; i < SR_MIN(list->entries.count, most); i++) {
        const struct sr_request *request = &list->entries.items[i].request;
        struct sr_studied **place =
            sr_map_put(&tails->studied, &(struct request_key){request->start_ns, request->serial});

        if (!place || (!*place && !(*place = calloc(1, sizeof(**place)))))
            return false;
        (*place)->route.request = *request;
    }
    return true;
}

static bool add_member(struct sr_tails *tails, struct sr_tail *tail, const struct sr_listed *entry)
{
    return sr_array_push(&tail->members, (struct sr_tail_member){find(tails, &entry->request), 1});
}

static bool choose_members(struct sr_tails *tails, struct sr_tail *tail)
{
    struct sr_shortlist *lists[] = {&tail->slowest, &tail->sampled, &tail->middle};
    size_t exact;
    bool ok = true;

    for (size_t i = 0; ok && i < SR_COUNT(lists); i++) {
        sr_shortlist_settle(lists[i]);
        ok = want(tails, lists[i], SIZE_MAX);
    }
    exact = tail->slowest.entries.count;
    for (size_t i = 0; ok && i < exact; i++)
        ok = add_member(tails, tail, &tail->slowest.entries.items[i]);
    if (!ok || !exact)
        return ok;
    tail->members.items->studied->explanation = tail->explanation;
    for (size_t i = 0; ok && i < tail->sampled.entries.count; i++)
        if (sr_request_compare(&tail->sampled.entries.items[i].request,
                               &tail->slowest.entries.items[exact - 1].request) > 0)
            ok = add_member(tails, tail, &tail->sampled.entries.items[i]);
    for (size_t i = exact; i < tail->members.count; i++)
        tail->members.items[i].weight =
            (double)(tail->count - exact) / (double)(tail->members.count - exact);
    return ok;
}

static bool study(struct sr_tails *tails, struct sr_reader *reader, struct sr_error *err)
{
    SR_ARRAY(struct sr_studied *) all = {0};
    bool ok = true;

    for (size_t i = 0; ok && i < tails->studied.count; i++)
        ok = sr_array_push(&all, *(struct sr_studied **)sr_map_value_at(&tails->studied, i));
    ok = (ok || sr_fail_memory(err)) && sr_requests_study(reader, all.items, all.count, 0, err);
    sr_array_free(&all);
    return ok;
}

static bool sum_up(const struct sr_tails *tails, struct sr_tail *tail)
{
    bool ok = true;

    for (size_t i = 0; ok && i < tail->members.count; i++)
        ok = sr_reasons_add(&tail->mean, &tail->members.items[i].studied->reasons,
                            tail->members.items[i].weight / (double)tail->count);
    for (size_t i = 0; ok && i < tail->middle.entries.count; i++)
        ok = sr_reasons_add(&tail->median,
                            &find(tails, &tail->middle.entries.items[i].request)->reasons,
                            1.0 / (double)tail->middle.entries.count);
    return ok && sr_reasons_add(&tail->excess, &tail->mean, 1) &&
           sr_reasons_add(&tail->excess, &tail->median, -1);
}

bool sr_tails_compare(struct sr_tails *tails, struct sr_request_scan *scan,
                      const struct sr_request_census *census, size_t listed, struct sr_error *err)
{
    bool ok;

    tails->studied = SR_MAP(struct request_key, struct sr_studied *);
    for (size_t i = 0; i < tails->count; i++)
        plan(&tails->items[i]);
    if (tails->count && !sr_request_scan(scan, on_request, tails, err))
        return false;
    ok = want(tails, &census->slowest, listed);
    for (size_t i = 0; ok && i < tails->count; i++)
        ok = choose_members(tails, &tails->items[i]);
    if (ok && !study(tails, scan->input->reader, err))
        return false;
    for (size_t i = 0; ok && i < tails->count; i++)
        ok = sum_up(tails, &tails->items[i]);
    return ok || sr_fail_memory(err);
}

void sr_tails_free(struct sr_tails *tails)
{
    for (struct sr_tail *tail = tails->items; tail < tails->items + tails->count; tail++) {
        sr_array_free(&tail->members);
        sr_array_free(&tail->slowest.entries);
        sr_array_free(&tail->sampled.entries);
        sr_array_free(&tail->middle.entries);
        sr_reasons_free(&tail->mean);
        sr_reasons_free(&tail->median);
        sr_reasons_free(&tail->excess);
    }
    for (size_t i = 0; i < tails->studied.count; i++) {
        struct sr_studied *studied = *(struct sr_studied **)sr_map_value_at(&tails->studied, i);

        if (studied)
            sr_studied_free(studied);
        free(studied);
    }
    sr_map_free(&tails->studied);
}

static int compare_kinds(const void *left, const void *right)
{
    const struct sr_request_kind *a = *(const struct sr_request_kind *const *)left;
    const struct sr_request_kind *b = *(const struct sr_request_kind *const *)right;
    int order = sr_request_compare(&a->worst, &b->worst);

    return order ? order : (a > b) - (a < b);
}

void sr_request_kinds_rank(const struct sr_request_census *census,
                           const struct sr_request_kind *order[SR_MAX_REQUEST_NAMES])
{
    for (size_t i = 0; i < census->kinds.count; i++)
        order[i] = sr_request_kind_at(census, i);
    qsort((void *)order, census->kinds.count, sizeof(const struct sr_request_kind *),
          compare_kinds);
}
