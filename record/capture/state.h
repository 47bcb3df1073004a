/* The inside of a capture, and the parts that work on it. All run on the caller's thread, between
 * passes over the rings. */
#ifndef SR_RECORD_CAPTURE_STATE_H
#define SR_RECORD_CAPTURE_STATE_H

#include "base/units.h"
#include "record/capture/capture.h"
#include "record/capture/drain.h"
#include "record/capture/hooks.h"
#include "record/capture/thread_pool.h"
#include "record/host/clock.h"

struct sr_softirq_cost {
    uint32_t runs, unseen, timed_runs; /* The sampler's, as last read. */
    uint64_t timed_ns;
    uint32_t mean_runs; /* How many runs the mean so far counts for. */
};

/* What recording has cost one CPU. */
struct sr_cpu_cost {
    uint64_t timed_ns, checks; /* The slot's, as last read. */
    struct sr_softirq_cost softirqs[SR_COUNTED_SOFTIRQS];
    /* Since the look before. The last is what calling the hooks of softirqs did cost, or would. */
    double hook_ns, runs, softirq_ns;
    double spent_ns;    /* Fades, with the budget's `covered_ns`. */
    double full_run_ns; /* Of one run of a hook, before detail gave way. */
    int64_t over_ns;    /* How long it has been over the budget with no more to give. */
};

struct sr_budget {
    uint32_t ppm; /* 0 for none. */
    int64_t looked_ns, own_ns, scanned_ns, presumed_ns, stored_ns, urgent_ns, softirqs_due_ns;
    uint64_t trap_ns, untimed_ns;
    double covered_ns;
    bool unhooks, has_warned, has_warned_of_hooks;
};

/* What the caller's thread keeps for each possible CPU. */
struct sr_capture_cpu {
    struct sr_processor processor; /* As last stored. */
    int sampler;                   /* A descriptor, or -1. */
    uint64_t changes_read;
    int64_t changed_ns;
    bool is_waking_up;
    uint64_t attempts, stored_attempts;
    uint64_t first_steal_ns, stored_steal_ns;
    struct sr_cpu_cost cost;
};

/* The host's totals since it booted. */
struct sr_page_counts {
    uint64_t evicted, reread;
};

struct sr_tripped_wait {
    struct sr_raw_trigger found;
    bool is_going;
};

/* Each leaves out more of what a verifier might refuse. */
enum sr_attempt {
    SR_FIRST_ATTEMPT,
    SR_WITHOUT_DIRECT_READ, /* Reading kernel words in place. */
    SR_WITHOUT_OBJECTS,
};

struct sr_capture {
    struct sr_capture_options options;
    struct sr_header header;
    struct sr_capture_totals totals;

    struct sr_bpf bpf;
    enum sr_attempt attempt;
    struct sr_stack_resolver *stacks;
    struct sr_names names;
    struct sr_drain drain; /* Owns the writer, the sources and the set of living threads. */
    struct sr_lane *lanes;
    unsigned lane_count;
    struct sr_thread_pool *pool;
    int fill_marks; /* An epoll descriptor over the rings. */

    uint32_t cpu_count; /* One more than the highest possible CPU. */
    struct sr_cpu_set possible, present, online, recorded;
    struct sr_cpu_set home;                  /* Where rec's threads may run. */
    char scheduler[SR_SCHEDULER_NAME_BYTES]; /* As last stored. */
    struct sr_capture_cpu *cpus;
    uint64_t *steal_ns;
    struct sr_page_counts paging;
    struct sr_budget budget;
    uint32_t sample_hz; /* 0 for none. */
    struct sr_cpu_set sampled;

    struct sr_cgroup_place focus_cgroup;

    struct sr_probes *probes; /* NULL without --request. */
    size_t open_requests;     /* At the last scan. */

    SR_ARRAY(struct sr_tripped_wait) long_waits;
    struct sr_stalls *stalls; /* NULL without the triggers wait> and lag>. */

    struct sr_iterated snapshot, found_waits;
    int64_t snapshot_end_ns;
    bool snapshot_is_unstored;
    bool needs_snapshot; /* Scheduling events have been lost since the last. */
    bool lacks_names;    /* Some have been given up since the last sweep. */

    int64_t next_round_ns, next_counters_ns, next_snapshot_ns, next_scan_ns, next_sweep_ns;
    int64_t next_hooking_ns, skips_read_ns;
    int64_t objects_asked_ns; /* For the coming round, or 0. */
    size_t queued_after_round;
    uint64_t stored_counters[SR_COUNTER_KINDS];
    bool has_shed; /* In this round. */
};

/* Queues one of rec's own findings. */
static inline bool sr_capture_store(struct sr_capture *capture, struct sr_event event,
                                    struct sr_error *err)
{
    event.cpu = SR_NO_CPU;
    return sr_writer_add(capture->drain.writer, &event, 1, err);
}

/* plan.c: decides what to record, and fills the settings and the header. */
SR_MUST_CHECK bool sr_plan(struct sr_capture *capture, const struct sr_kernel *kernel,
                           struct sr_hook_choice *choice, struct sr_error *err);
SR_PRINTF(2, 3) void sr_capture_warn(const struct sr_capture *capture, const char *format, ...);
/* Adds to the header's list of what the kernel or the privileges lacked. */
SR_PRINTF(2, 3) void sr_capture_note_missing(struct sr_capture *capture, const char *format, ...);

/* sources.c: a ring for each possible CPU, and the lanes that share them out. */
SR_MUST_CHECK bool sr_sources_plan(struct sr_capture *capture, uint32_t map_entries,
                                   struct sr_error *err);
SR_MUST_CHECK bool sr_sources_open(struct sr_capture *capture, struct sr_error *err);
void sr_sources_close(struct sr_capture *capture);

/* cpus.c: which CPUs there are. */
SR_MUST_CHECK bool sr_cpus_open(struct sr_capture *capture, struct sr_error *err);
SR_MUST_CHECK bool sr_cpus_store_all(struct sr_capture *capture, int64_t time_ns,
                                     struct sr_error *err);
/* Stores what hotplug has changed, and restarts what the kernel stopped. */
SR_MUST_CHECK bool sr_cpus_follow_hotplug(struct sr_capture *capture, struct sr_error *err);
/* Stores the name of the sched_ext scheduler, if that has changed. */
SR_MUST_CHECK bool sr_cpus_store_scheduler(struct sr_capture *capture, int64_t time_ns,
                                           struct sr_error *err);
void sr_cpus_close(struct sr_capture *capture);

/* isolation.c: keeps rec's threads from CPUs that have more pressing work. */
/* Until sr_isolation_settle, that includes the CPUs of real-time threads. */
void sr_isolation_withdraw(struct sr_capture *capture);
void sr_isolation_settle(const struct sr_capture *capture);
void sr_isolation_plan(struct sr_capture *capture, struct sr_hook_choice *choice);

/* sampling.c: a timer on each CPU, whose interrupt takes the stacks of what is running. */
void sr_sampling_plan(struct sr_capture *capture);
/* Completes the header with what was started. */
SR_MUST_CHECK bool sr_sampling_start(struct sr_capture *capture, struct sr_error *err);
void sr_sampling_cpu_came_online(struct sr_capture *capture, uint32_t id);
void sr_sampling_stop(struct sr_capture *capture);

/* snapshot.c. Storing is apart from taking because it waits for the kernel's symbols. */
struct sr_found_thread {
    const struct sr_raw_snapshot *found;
    const uint64_t *frames;
    const struct sr_raw_description *description;
};

SR_MUST_CHECK bool sr_snapshot_take(struct sr_capture *capture, struct sr_error *err);
SR_MUST_CHECK bool sr_snapshot_store(struct sr_capture *capture, struct sr_error *err);
/* Steps through the last snapshot, from an offset of 0. */
bool sr_snapshot_next(const struct sr_capture *capture, size_t *offset,
                      struct sr_found_thread *thread);

/* waits.c: what threads wait on. Listing goes with a snapshot, and storing with storing that. */
SR_MUST_CHECK bool sr_waits_plan(struct sr_capture *capture, const struct sr_kernel *kernel,
                                 struct sr_error *err);
SR_MUST_CHECK bool sr_waits_open(struct sr_capture *capture, struct sr_error *err);
SR_MUST_CHECK bool sr_waits_list(struct sr_capture *capture, struct sr_error *err);
SR_MUST_CHECK bool sr_waits_store_listed(struct sr_capture *capture, struct sr_error *err);
/* A round is worth putting off while they are awaited, so that holders go with their waits. */
SR_MUST_CHECK bool sr_waits_ask(struct sr_capture *capture, struct sr_error *err);
bool sr_waits_are_awaited(const struct sr_capture *capture);
SR_MUST_CHECK bool sr_waits_end_round(struct sr_capture *capture, struct sr_error *err);

/* focus.c: tells the hooks which threads of the last snapshot -p, -t and --name cover. */
void sr_focus_compile_glob(const char *pattern, struct sr_glob *out);
SR_MUST_CHECK bool sr_focus_check(const struct sr_capture_options *options, struct sr_error *err);
SR_MUST_CHECK bool sr_focus_seed(struct sr_capture *capture, struct sr_error *err);
void sr_focus_warn_of_names(const struct sr_capture *capture);
/* And which cgroup has the path of --cgroup now: a service that restarts gets a new one. */
void sr_focus_follow_cgroup(const struct sr_capture *capture);

/* losses.c. Both must run before a watermark passes the time of their last run. */
SR_MUST_CHECK bool sr_losses_store(struct sr_capture *capture, struct sr_error *err);
SR_MUST_CHECK bool sr_losses_store_skips(struct sr_capture *capture, struct sr_error *err);

/* counters.c */
void sr_counters_start(struct sr_capture *capture);
/* Notes each CPU's count of attempted events, to be stored, and returns their sum. */
uint64_t sr_counters_read_attempts(struct sr_capture *capture);
SR_MUST_CHECK bool sr_counters_store(struct sr_capture *capture, int64_t time_ns,
                                     struct sr_error *err);

/* budget.c: measures what recording costs each CPU, and tells the hooks how much detail to keep. */
void sr_budget_plan(struct sr_capture *capture, const struct sr_kernel *kernel);
void sr_budget_start(struct sr_capture *capture);
void sr_budget_adjust(struct sr_capture *capture, int64_t now_ns);
/* How far the watermark must trail, for the stacks of sleeps that have just ended. */
int64_t sr_budget_lag_ns(const struct sr_capture *capture);
/* Stores what was sampled since the last watermark. */
SR_MUST_CHECK bool sr_budget_store(struct sr_capture *capture, struct sr_error *err);
void sr_budget_finish(struct sr_capture *capture);

/* softirqs.c */
struct sr_softirq_runs {
    double seen, all;
};

/* Those of one CPU since the last call. Samples each vector that would cost more than allowed, or
 * none for 0. */
struct sr_softirq_runs sr_softirqs_watch(struct sr_capture *capture, uint32_t id,
                                         double allowed_ns);
/* Takes their hooks off and puts them on, as the budget has decided. Returns when it is next due.
 */
int64_t sr_softirqs_tend(struct sr_capture *capture, int64_t now_ns);
/* Stores the counts that no hook will be there to tell. */
SR_MUST_CHECK bool sr_softirqs_finish(struct sr_capture *capture, struct sr_error *err);

/* resources.c: disks, memory and steal. */
void sr_resources_plan(struct sr_capture *capture, const struct sr_kernel *kernel);
struct sr_page_counts sr_resources_paging(void);
SR_MUST_CHECK bool sr_resources_store_paging(struct sr_capture *capture, int64_t time_ns,
                                             struct sr_error *err);

/* triggers.c */
SR_MUST_CHECK bool sr_triggers_collect(struct sr_capture *capture, int64_t now_ns,
                                       struct sr_error *err);

/* stalls.c: which long sleeps and turns trip wait> and lag>. */
SR_MUST_CHECK bool sr_stalls_open(struct sr_capture *capture, struct sr_error *err);
void sr_stalls_free(struct sr_stalls *stalls);
/* Tells it the stacks, as ids, of the sleep that a thread was in at that time. */
void sr_stalls_learn_stacks(struct sr_capture *capture, int64_t time_ns,
                            struct sr_late_stack stacks);
/* Adds to the long waits those that have ended and, with `scans`, those that are going. */
SR_MUST_CHECK bool sr_stalls_collect(struct sr_capture *capture, int64_t now_ns, bool scans,
                                     struct sr_error *err);

/* requests.c */
SR_MUST_CHECK bool sr_requests_plan(struct sr_capture *capture, uint32_t map_entries,
                                    struct sr_error *err);
/* Ends those whose owners are gone, and adds those that are too long already to `long_waits`. */
SR_MUST_CHECK bool sr_requests_scan(struct sr_capture *capture, int64_t now_ns,
                                    struct sr_error *err);

/* rounds.c */
void sr_rounds_start(struct sr_capture *capture);

#endif
