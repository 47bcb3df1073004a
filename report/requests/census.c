#include "report/requests/census.h"

#include "base/units.h"
#include "report/spill/sorter.h"

#define SORTING_BYTES (8U << 20)
#define MAX_SHORTLIST 16384

struct counting {
    struct sr_request_census *census;
    struct sr_error *err;
};

static bool count_request(void *context, const struct sr_request *request)
{
    const struct counting *counting = context;
    struct sr_request_census *census = counting->census;
    struct sr_request_kind *kind;

    if (!request->selected)
        return true;
    kind = sr_map_put(&census->kinds, &request->name);
    if (!kind)
        return false;
    if (census->kinds.count > SR_MAX_REQUEST_NAMES)
        return sr_fail(counting->err, SR_BAD_INPUT, "its requests have over %d names",
                       SR_MAX_REQUEST_NAMES);
    kind->name = request->name;
    kind->abandoned += request->outcome == SR_OUTCOME_ABANDONED;
    kind->lost += request->outcome == SR_OUTCOME_LOST;
    if (!sr_request_is_timed(request))
        return true;
    if (!kind->worst.selected || sr_request_compare(request, &kind->worst) < 0)
        kind->worst = *request;
    kind->unfinished += request->outcome == SR_OUTCOME_UNFINISHED;
    census->timed++;
    return sr_shortlist_offer(&census->slowest, 0, request) &&
           (request->outcome != SR_OUTCOME_FINISHED ||
            sr_histogram_add(&kind->lengths, sr_request_ns(request)));
}

bool sr_request_census_take(struct sr_request_scan *scan, size_t slowest,
                            struct sr_request_census *out, struct sr_error *err)
{
    *out = (struct sr_request_census){.kinds = SR_MAP(uint32_t, struct sr_request_kind),
                                      .slowest.most = SR_MIN(slowest, MAX_SHORTLIST)};
    if (!sr_request_scan(scan, count_request, &(struct counting){out, err}, err))
        return false;
    sr_shortlist_settle(&out->slowest);
    return true;
}

void sr_request_census_free(struct sr_request_census *census)
{
    for (size_t i = 0; i < census->kinds.count; i++)
        sr_histogram_free(&((struct sr_request_kind *)sr_map_value_at(&census->kinds, i))->lengths);
    sr_map_free(&census->kinds);
    sr_array_free(&census->slowest.entries);
}

struct listing {
    struct sr_sorter sorter;
    const struct sr_request *last; /* The fastest that is wanted; or NULL. */
    uint64_t number, wanted;
    sr_numbered_visitor *visit;
    void *context;
    struct sr_error *err;
};

static bool sort_request(void *context, const struct sr_request *request)
{
    struct listing *listing = context;

    return !sr_request_is_timed(request) ||
           (listing->last && sr_request_compare(request, listing->last) > 0) ||
           sr_sorter_put(&listing->sorter, request, listing->err);
}

static bool number_request(void *context, const void *record, struct sr_error *err)
{
    struct listing *listing = context;
    const struct sr_request *request = record;

    listing->number++;
    if (!request->selected || !listing->wanted)
        return true;
    listing->wanted--;
    return listing->visit(listing->context, listing->number, request, err);
}

bool sr_request_list(struct sr_request_scan *scan, const struct sr_request_census *census,
                     uint64_t count, sr_numbered_visitor *visit, void *context,
                     struct sr_error *err)
{
    struct listing listing = {.sorter = {.record_bytes = sizeof(struct sr_request),
                                         .max_bytes = SORTING_BYTES,
                                         .compare = sr_request_compare},
                              .wanted = SR_MIN(count, census->timed),
                              .visit = visit,
                              .context = context,
                              .err = err};
    bool ok;

    if (!listing.wanted)
        return true;
    if (listing.wanted <= census->slowest.entries.count)
        listing.last = &census->slowest.entries.items[listing.wanted - 1].request;
    ok = sr_request_scan(scan, sort_request, &listing, err) &&
         sr_sorter_visit(&listing.sorter, number_request, &listing, err);
    sr_sorter_free(&listing.sorter);
    return ok;
}

static bool keep_request(void *out, uint64_t number, const struct sr_request *request,
                         struct sr_error *err)
{
    (void)number;
    (void)err;
    *(struct sr_request *)out = *request;
    return true;
}

static bool fail_for_none(const struct sr_input *input, struct sr_error *err)
{
    return sr_fail(err, SR_UNSUPPORTED,
                   "%s was recorded without requests; '" SR_REC_NAME " --request' marks them",
                   input->name);
}

bool sr_request_find(struct sr_input *input, uint64_t number, struct sr_request *out,
                     struct sr_error *err)
{
    static const struct sr_filter everything;
    struct sr_request_scan scan = {.input = input, .choice = {SR_WHOLE_TRACE, &everything, NULL}};
    struct sr_request_census census;
    bool ok;

    if (!sr_input_has_requests(input))
        return fail_for_none(input, err);
    ok = sr_request_census_take(&scan, (size_t)SR_MIN(number, MAX_SHORTLIST), &census, err);
    if (ok && number > census.timed)
        ok = sr_fail(err, SR_USAGE, "there is no request %s: '" SR_REP_NAME " requests' has %s",
                     sr_show_count(number).text, sr_show_count(census.timed).text);
    if (ok && number <= census.slowest.entries.count)
        *out = census.slowest.entries.items[number - 1].request;
    else
        ok = ok && sr_request_list(&scan, &census, number, keep_request, out, err);
    sr_request_census_free(&census);
    return ok;
}
