/* Everything between the kernel's hooks and the trace's bytes: loads the BPF programs, drains
 * their rings, and hands finished rounds to a sink. Call open, start, step until it is time to
 * end, finish and close, all from one thread. Capture's own threads begin in open, inherit that
 * thread's priority and block every signal. Every descriptor is close-on-exec. */
#ifndef SR_RECORD_CAPTURE_H
#define SR_RECORD_CAPTURE_H

#include "base/error.h"
#include "format/writer.h"
#include "record/requests/probes.h"

#define SR_MAX_WORK_NAME_BYTES 127
#define SR_SAMPLING_OFF UINT32_MAX
#define SR_BUDGET_OFF UINT32_MAX

struct sr_id_list {
    const uint32_t *ids;
    size_t count;
};

/* Zero means the default. What the pointers name must outlive the capture. */
struct sr_capture_options {
    /* Asked for by name, so one that the kernel lacks is an error. 0 gives those of
     * SR_DEFAULT_CLASSES that it has. */
    uint32_t classes;
    struct sr_id_list cpus;
    const char *work;
    const struct sr_request_spec *requests;
    size_t request_count;

    /* The focus. Ids are those of the caller's pid namespace. */
    struct sr_id_list tgids, tids;
    const char *const *names; /* Globs; at most SR_MAX_GLOBS. */
    size_t name_count;
    const char *cgroup;

    uint64_t ring_bytes; /* For each CPU; rounded up to a power of two and a page. */
    uint32_t map_entries;
    unsigned lanes;      /* Threads that drain and compress. */
    uint32_t budget_ppm; /* Millionths of each CPU; 0 is off too. */

    bool no_stacks, verify_stacks;
    uint32_t max_stack;
    /* A rate that cannot be had is an error. 0 samples at a low rate where that is possible,
     * unless `classes` or `no_stacks` is set. */
    uint32_t sample_hz;
    uint32_t command_tgid; /* A process that will exec as soon as recording starts. */

    int64_t trigger_ns[SR_TRIGGER_KINDS];

    /* Asked, from step and finish, whether to store a trigger; those found together come in order
     * of time, then longest first. A wait is offered when it ends, and at least once a second while
     * it is going. Needed with a threshold. */
    bool (*accept_trigger)(void *context, int64_t time_ns, const struct sr_trigger *trigger,
                           bool is_going);
    void *trigger_context;

    uint64_t round_events; /* A round ends early once about this many events are waiting. */
    int64_t segment_ns;
    bool no_index;
    /* The latest end for the round that starts at `from_ns`, heeded unless recording has stood
     * still; called with the sink's context. May be NULL. */
    int64_t (*round_limit_ns)(void *context, int64_t from_ns);

    /* Called from step and finish only, and must not block. */
    struct sr_sink sink;
    /* How full the sink's queue is, in percent; called with the sink's context. From 50 stacks
     * are shed, from 75 all but scheduling, and from 100 everything: nothing is then written
     * until there is room, or until finish. May be NULL. */
    unsigned (*backlog_percent)(void *context);

    /* One sentence on something that the recording will lack, and why. May be NULL. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
};

struct sr_capture_totals {
    int64_t start_ns;   /* CLOCK_MONOTONIC. */
    int64_t written_ns; /* The sink has everything before this. */
    uint64_t events, bytes;
    struct sr_loss loss; /* Of what the sink has. */
    uint64_t lost;       /* The sum of the next. */
    uint64_t lost_by_cause[SR_LOSS_CAUSES];
    bool shedding;     /* During the last round. */
    uint64_t hook_ns;  /* Estimated by timing a sample of the hooks' runs. */
    uint32_t cost_ppm; /* With the threads, of the CPU that pays most; over about a minute. */
    struct sr_probe_totals probes; /* Their traps are part of hook_ns. */
    uint64_t ring_bytes;           /* Of one CPU. */
    uint64_t all_rings_bytes;
};

struct sr_capture;

/* Probes the kernel, loads and attaches; nothing is recorded or written yet. */
SR_MUST_CHECK bool sr_capture_open(const struct sr_capture_options *options,
                                   struct sr_capture **out, struct sr_error *err);

/* Turns the hooks on and snapshots every thread. The trace starts as this returns. */
SR_MUST_CHECK bool sr_capture_start(struct sr_capture *capture, struct sr_error *err);

/* Sleeps until a ring needs draining, a round is due (at most half a second), `wake_fd` is readable
 * (-1 for none; it is not read) or `max_wait_ns` has passed. Then does what is due. */
SR_MUST_CHECK bool sr_capture_step(struct sr_capture *capture, int wake_fd, int64_t max_wait_ns,
                                   struct sr_error *err);

/* Makes the next round open a segment. */
void sr_capture_break_segment(struct sr_capture *capture);
/* Stores a trigger of kind SR_TRIGGER_SIGNAL. */
SR_MUST_CHECK bool sr_capture_mark_signal(struct sr_capture *capture, int64_t time_ns,
                                          struct sr_error *err);

struct sr_capture_totals sr_capture_totals(const struct sr_capture *capture);

/* Turns the hooks off, and writes the last round and the index. The recorder's CPU time and peak
 * memory are stored then, as they are every second. */
SR_MUST_CHECK bool sr_capture_finish(struct sr_capture *capture, struct sr_error *err);

/* Accepts NULL, and a capture in any state. */
void sr_capture_close(struct sr_capture *capture);

#endif
