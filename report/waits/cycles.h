/* Judges real-time and deadline threads by their own rhythm, and others by their timers' slack.
 * A cycle runs from when a thread was due, or else woken, until it next rests. */
#ifndef SR_REPORT_WAITS_CYCLES_H
#define SR_REPORT_WAITS_CYCLES_H

#include "report/timing/cpu_log.h"
#include "report/waits/ledger.h"

/* One time that a thread was late. */
struct sr_lapse {
    struct sr_window window;
    struct sr_actor victim;
    struct sr_hindrance cause;
    int64_t period_ns, usual_ns; /* Each is -1 if there is none. */
    int64_t asked_ns;            /* How long it meant to sleep; or 0. */
    uint32_t cpu;
    bool timed;  /* The window starts when a timer was due. */
    bool whole;  /* It ends when the work was done, and not when that began. */
    bool missed; /* It was not done within its period. */
};

/* The lapses of one thread that have one cause. */
struct sr_lapses {
    struct sr_lapse worst;
    uint32_t thread; /* Its index. */
    uint64_t count, missed;
    int64_t total_ns;
};

struct sr_cycles {
    const struct sr_ledger *ledger;
    const struct sr_tracker *tracker; /* While the trace is read. */
    struct sr_classifier *classifier;
    struct sr_cpu_log cpu_log;
    int64_t min_delay_ns; /* If set, it alone says what is late, for every thread. */
    struct sr_map lapses; /* Its values are struct sr_lapses. */
    struct sr_map counts; /* From the index of a thread with lapses to the number of its cycles. */
    uint64_t dropped;
    /* The lateness that a flight recorder saved its file for. Its window is empty if none. */
    struct sr_lapse triggering;
    uint32_t triggering_thread;
    SR_ARRAY(struct sr_timed_wake) wakes; /* By CPU: the latest whose thread has run. */
    bool failed;
};

/* What is kept for one thread. It is NULL until needed. */
struct sr_rhythm;

/* NULL if memory ran out. */
struct sr_cycles *sr_cycles_new(struct sr_ledger *ledger);
void sr_cycles_free(struct sr_cycles *cycles);

void sr_cycles_see_interval(struct sr_cycles *cycles, struct sr_rhythm **rhythm,
                            const struct sr_interval *interval);
void sr_cycles_see_delay(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                         const struct sr_delay *delay);
/* The rhythm is that of the thread that was interrupted. */
void sr_cycles_see_interrupt(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                             const struct sr_interrupt_slice *slice);
void sr_cycles_see_trigger(struct sr_cycles *cycles, const struct sr_event *event);
/* Judges what is left, and frees the rhythm. */
void sr_cycles_see_gone(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                        const struct sr_thread *thread);

/* Equal for lapses that have one cause. */
struct sr_lapse_cause {
    uint32_t obstacle, tgid, name, number;
};

struct sr_lapse_cause sr_lapse_cause_of(const struct sr_lapse *lapse);

#endif
