/* A made-up busy server whose schedule is legal: processes whose threads wake each other, timers,
 * preemption, migration, interrupts, work items and lock waits. One seed gives one trace. */
#ifndef SR_TESTS_BENCH_SIMULATION_H
#define SR_TESTS_BENCH_SIMULATION_H

#include "format/writer.h"

struct sr_simulation_options {
    uint64_t events; /* The trace has a few more. */
    uint64_t cpus;
    uint64_t threads; /* Besides one kernel worker for each CPU. */
    uint64_t stacks;  /* Distinct user stacks, or 0 for no stacks at all. */
    uint64_t rate;    /* Events for each second and CPU. */
    uint64_t seed;
    uint64_t silent_cpus; /* The last few CPUs do nothing until the very end. */
    uint64_t sched_only;
};

SR_MUST_CHECK bool sr_simulate(const struct sr_simulation_options *options, struct sr_sink sink,
                               struct sr_error *err);

#endif
