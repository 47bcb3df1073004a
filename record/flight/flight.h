/* The flight recorder: keeps the latest segments in memory, and saves them on request while
 * recording goes on. Nothing here blocks. Call everything from one thread. */
#ifndef SR_RECORD_FLIGHT_FLIGHT_H
#define SR_RECORD_FLIGHT_FLIGHT_H

#include "record/flight/cooldown.h"
#include "record/flight/save.h"

/* History goes a segment at a time, so a segment is this fraction of its time and memory. */
#define SR_FLIGHT_SEGMENTS 8

/* What a save is for. Requests that come close together share one, so it may be both. */
struct sr_flight_request {
    struct sr_trigger trigger; /* Of kind SR_TRIGGER_SIGNAL if there is no stall. */
    const char *by_hand;       /* Such as "SIGUSR1", or NULL. */
};

struct sr_flight_options {
    struct sr_save_options save;
    int64_t last_ns, after_ns; /* What a save holds on each side of its trigger. */
    int64_t longest_stall_ns; /* The highest threshold: that much is kept, if it exceeds last_ns. */
    int64_t cooldown_ns;
    int64_t segment_ns; /* As the writer was given it. */
    uint64_t memory_bytes;

    /* Called as each save ends, from tend and drain. */
    void (*report)(void *context, const struct sr_flight_request *request,
                   const struct sr_save_result *result);
    void *report_context;
};

struct sr_flight_totals {
    uint64_t held_bytes;
    int64_t held_ns;
    bool short_of_memory; /* History that is still wanted has had to go. */
    bool is_saving;
    uint64_t saved, failed;
    uint64_t flawed;      /* Of those saved. */
    uint64_t passed_over; /* Requests that the cool-down or the cap refused. */
};

struct sr_flight;

/* `dry_run` names the first file, and says whether the cap has been reached already. */
SR_MUST_CHECK bool sr_flight_open(const struct sr_flight_options *options,
                                  struct sr_save_result *dry_run, struct sr_flight **out,
                                  struct sr_error *err);
void sr_flight_free(struct sr_flight *flight);

struct sr_sink sr_flight_sink(struct sr_flight *flight);

/* Whether a save will be tried for it. */
bool sr_flight_offer(struct sr_flight *flight, const struct sr_stall *stall);
/* A save is always tried. `cause` names the signal, and must outlive the flight recorder. */
void sr_flight_ask(struct sr_flight *flight, int64_t time_ns, const char *cause);
/* From now on, a stall that is still going does not wait for the cool-down to end. */
void sr_flight_expect_end(struct sr_flight *flight);
/* Whether any save has been asked for. */
bool sr_flight_has_been_asked(const struct sr_flight *flight);
void sr_flight_set_memory(struct sr_flight *flight, uint64_t memory_bytes);

/* The latest end for a round that starts at `from_ns`. Saves are made of whole rounds and start
 * with a segment, so this keeps them to the length that was asked for. */
int64_t sr_flight_round_limit_ns(void *context, int64_t from_ns);

/* Call after each round: starts and reports saves, and drops what is too old or too much. */
void sr_flight_tend(struct sr_flight *flight);
/* Whether the open segment has its share of the memory, and should end. */
bool sr_flight_wants_segment(const struct sr_flight *flight);

/* After the last block: saves for each request that still waits. True once none is left. */
bool sr_flight_drain(struct sr_flight *flight, int64_t max_wait_ns);

struct sr_flight_totals sr_flight_totals(const struct sr_flight *flight);

#endif
