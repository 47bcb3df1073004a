/* What each CPU did lately, exactly, so that a wait can be split as it ends. It remembers a fixed
 * number of uses and interrupts; what came before them is unknown. Zeroed, it is empty. */
#ifndef SR_REPORT_TIMING_CPU_LOG_H
#define SR_REPORT_TIMING_CPU_LOG_H

#include "report/replay/histogram.h"
#include "report/timing/obstacle.h"

/* One obstacle, with who or what was behind it. */
struct sr_hindrance {
    enum sr_obstacle obstacle;
    uint32_t cpu;
    /* Who was on the CPU; who used up its real-time budget; or who raised the softirq. */
    struct sr_actor actor;
    struct sr_actor holder;      /* Of an inversion's lock. */
    struct sr_stacks stacks;     /* The actor's, if they were seen. */
    uint32_t number, name;       /* Of an interrupt or a softirq; the name also of an idle state. */
    int64_t limit_ns, period_ns; /* The slack, the runtime or the budget; 0 if not known. */
    int64_t ns;
};

#define SR_HINDRANCES 6

/* Time by obstacle, exactly, and the hindrances that took most of it. Zeroed, it is empty. */
struct sr_split {
    int64_t ns[SR_OBSTACLES];
    size_t count;
    struct sr_hindrance hindrances[SR_HINDRANCES];
};

void sr_split_add(struct sr_split *split, const struct sr_hindrance *hindrance);
void sr_split_merge(struct sr_split *split, const struct sr_split *more);
void sr_split_clear(struct sr_split *split);
/* The longest hindrance of the obstacle that took longest. */
struct sr_hindrance sr_split_leader(const struct sr_split *split);

struct sr_use {
    struct sr_window span;
    struct sr_actor actor;
    struct sr_cpu_hold hold;
    int64_t queued_ns; /* Since when it had waited for this run. */
};

struct sr_cpu_log {
    const struct sr_replay *replay;
    SR_ARRAY(struct sr_logged_cpu *) cpus;
    bool failed; /* Memory ran out. */
};

void sr_cpu_log_free(struct sr_cpu_log *cpu_log);

/* Give it every one of these, before any question. */
void sr_cpu_log_see_use(struct sr_cpu_log *cpu_log, const struct sr_cpu_interval *interval);
void sr_cpu_log_see_interrupt(struct sr_cpu_log *cpu_log, const struct sr_interrupt_slice *slice);
/* Only sr_cpu_log_split_hold needs these. */
void sr_cpu_log_see_delay(struct sr_cpu_log *cpu_log, const struct sr_delay *delay);

/* Each adds to `split`. From when the timer was due until the waking: */
void sr_cpu_log_split_timer(const struct sr_cpu_log *cpu_log, const struct sr_wake *wake,
                            struct sr_split *split);
/* A runnable or throttled interval. */
void sr_cpu_log_split_wait(const struct sr_cpu_log *cpu_log, const struct sr_interval *wait,
                           struct sr_split *split);
/* A sleep that another thread ended by letting go of a lock. */
void sr_cpu_log_split_hold(const struct sr_cpu_log *cpu_log, const struct sr_interval *sleep,
                           struct sr_split *split);

/* The uses of a CPU, the present one first, which ends at INT64_MAX. False after the oldest. */
bool sr_cpu_log_use(const struct sr_cpu_log *cpu_log, uint32_t cpu, size_t age, struct sr_use *use);

struct sr_hindrance sr_hindrance_of_interrupt(const struct sr_interrupt_slice *slice);

/* Of an interrupt or a softirq, for sr_replay_work_name. */
static inline struct sr_kernel_work sr_work_of(const struct sr_hindrance *hindrance)
{
    return (struct sr_kernel_work){
        .work_class = hindrance->obstacle == SR_OBSTACLE_SOFTIRQ ? SR_WORK_SOFTIRQ : SR_WORK_IRQ,
        .number = hindrance->number,
        .name = hindrance->name};
}

#endif
