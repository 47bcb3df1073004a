/* Durations by key, in bounded memory: as sr_totals, for figures whose size varies. */
#ifndef SR_REPORT_TABLES_TALLIES_H
#define SR_REPORT_TABLES_TALLIES_H

#include "base/map.h"
#include "report/replay/histogram.h"
#include "report/spill/sorter.h"
#include "report/spill/totals.h"

/* Durations, and when the longest was; of equals, the first. Zeroed, it is empty. */
struct sr_tally {
    struct sr_histogram durations;
    int64_t max_start_ns, max_end_ns; /* From the start of its trace. */
    const char *max_file;
    int64_t untimed, untimed_ns; /* More, of which only the number and an estimate are known. */
};

static inline void sr_tally_add_untimed(struct sr_tally *tally, int64_t count, int64_t total_ns)
{
    tally->untimed = sr_add_ns(tally->untimed, count);
    tally->untimed_ns = sr_add_ns(tally->untimed_ns, total_ns);
}

static inline int64_t sr_tally_count(const struct sr_tally *tally)
{
    return sr_add_ns((int64_t)tally->durations.count, tally->untimed);
}

static inline int64_t sr_tally_total_ns(const struct sr_tally *tally)
{
    return sr_add_ns(tally->durations.total_ns, tally->untimed_ns);
}

static inline bool sr_tally_would_lead(const struct sr_tally *tally, int64_t duration_ns)
{
    return !tally->durations.count || duration_ns > tally->durations.max_ns;
}

static inline int64_t sr_tally_mean_ns(const struct sr_tally *tally)
{
    return sr_tally_total_ns(tally) / SR_MAX(sr_tally_count(tally), 1);
}

/* Each value begins with a tally. */
struct sr_tallies {
    struct sr_map map;
    /* Adds what follows the tally, if anything does. `leads` is whether `from` has the longest. */
    void (*add_rest)(void *into, const void *from, bool leads);
    struct sr_error error; /* Why a put failed, if its kind is set. */
    /* Private. */
    struct sr_store parts;
    struct sr_sorter places;
};

/* Empty tallies, which must stay in place once used. */
#define SR_TALLIES(key_type, value_type, add) \
    ((struct sr_tallies){.map = SR_MAP(key_type, value_type), .add_rest = (add)})

/* A part of the key's value, to add to; it starts as zeros. NULL after a failure. */
void *sr_tallies_put(struct sr_tallies *tallies, const void *key);
SR_MUST_CHECK bool sr_tallies_add(struct sr_tallies *tallies, const void *key, const void *value,
                                  struct sr_error *err);
/* Visits each key once, in the order in which they were first put. Leaves the tallies empty, also
 * when it or a visit fails. */
SR_MUST_CHECK bool sr_tallies_drain(struct sr_tallies *tallies, sr_totals_visitor *visit,
                                    void *context, struct sr_error *err);
void sr_tallies_free(struct sr_tallies *tallies);

#endif
