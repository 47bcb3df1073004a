/* The flight recorder: keeps the latest segments in memory, and saves them on request while
 * recording goes on. Nothing here blocks. Call everything from one thread. */
#ifndef SR_RECORD_FLIGHT_FLIGHT_H
#define SR_RECORD_FLIGHT_FLIGHT_H

#include "record/flight/save.h"

/* History goes a segment at a time, so a segment is this fraction of its time and memory. */
#define SR_FLIGHT_SEGMENTS 8

struct sr_flight_request {
    int64_t time_ns;
    struct sr_trigger trigger;
};

struct sr_flight_options {
    /* SIGUSR1 may go on to twice max_files: a storm must not lock out the person on call. */
    struct sr_save_options save;
    int64_t last_ns, after_ns; /* What a save holds on each side of its trigger. */
    int64_t longest_stall_ns; /* The highest threshold: that much is kept, if it exceeds last_ns. */
    int64_t cooldown_ns;      /* Between triggers that save. SIGUSR1 is exempt. */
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
    uint64_t saved, failed;
    uint64_t passed_over; /* Requests that the cool-down or the cap refused. */
};

struct sr_flight;

/* `rehearsal` names the first file, and says whether the cap has been reached already. */
SR_MUST_CHECK bool sr_flight_open(const struct sr_flight_options *options,
                                  struct sr_save_result *rehearsal, struct sr_flight **out,
                                  struct sr_error *err);
void sr_flight_free(struct sr_flight *flight);

struct sr_sink sr_flight_sink(struct sr_flight *flight);

/* Whether a save will be tried for it. */
bool sr_flight_request(struct sr_flight *flight, const struct sr_flight_request *request);

/* Call after each round: starts and reports saves, and drops what is too old or too much. */
void sr_flight_tend(struct sr_flight *flight);
/* Whether the open segment has its share of the memory, and should end. */
bool sr_flight_wants_segment(const struct sr_flight *flight);

/* After the last piece: saves for each request that still waits. True once none is left. */
bool sr_flight_drain(struct sr_flight *flight, int64_t max_wait_ns);

struct sr_flight_totals sr_flight_totals(const struct sr_flight *flight);

#endif
