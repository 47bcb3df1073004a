/* What a run of events lacks: its counts, and the words for them. The writer and the reports count
 * with this same code, so that rec and rep agree about a file. */
#ifndef SR_FORMAT_LOSS_H
#define SR_FORMAT_LOSS_H

#include "format/dict.h"
#include "format/event.h"

struct sr_lost_events {
    uint64_t count, gaps;
    uint32_t classes;
    uint32_t causes; /* A bit for each enum sr_loss_cause. */
    bool uncounted;  /* A gap did not know its count. */
};

/* Zeroed, it is empty. */
struct sr_loss {
    struct sr_lost_events scheduling; /* Without these, threads' states are unknown. */
    struct sr_lost_events detail;     /* Interrupts, locks and the like: no state needs them. */
    uint64_t stacks, shed_stacks;     /* Events that should have a stack, and those that do not. */
    uint64_t escapes;         /* Times that a full map kept a thread from the focus or triggers. */
    uint64_t names;           /* Of threads, cgroups and functions, which were not kept. */
    uint64_t broken_switches; /* From a thread other than the last that was switched in. */
    uint64_t tid_changes;     /* By exec. */
    uint32_t sampled;         /* No loss: the flags of all `sampled` events. */
};

/* What counting needs besides the events. Zeroed, it is ready. */
struct sr_loss_context {
    struct sr_shed_stacks shed;    /* Copy it from the dictionary, which learns them as it goes. */
    uint32_t running[SR_MAX_CPUS]; /* A tid plus one; 0 before the CPU's first switch. */
};

/* The events are of one CPU, and in order. Threads may count different CPUs at once. */
void sr_loss_count(struct sr_loss *loss, struct sr_loss_context *context,
                   const struct sr_event *events, size_t count);
void sr_loss_add(struct sr_loss *sum, const struct sr_loss *part);

/* A `lost` event that stands for no event, but for threads that did not fit a map. */
static inline bool sr_lost_is_escape(const struct sr_lost *lost)
{
    return lost->cause == SR_LOSS_MAP_FULL && !lost->classes;
}

/* One that stands for names that were not kept. */
static inline bool sr_lost_is_of_names(const struct sr_lost *lost)
{
    return lost->cause == SR_LOSS_NAME_LIMIT && !lost->classes;
}

/* One that goes with a `sampled` event, for readers that know none. Real shedding is counted. */
static inline bool sr_lost_is_sampling(const struct sr_lost *lost)
{
    return lost->cause == SR_LOSS_SHED && lost->classes == SR_CLASS_SOFTIRQ && !lost->count;
}

/* Events that were counted as lost. */
uint64_t sr_loss_events(const struct sr_loss *loss);
/* The least number of switches that must have happened, and were neither stored nor counted. */
uint64_t sr_loss_withheld_switches(const struct sr_loss *loss);

struct sr_loss_text {
    char text[1024];
};

/* Clauses with no capital and no full stop; empty if nothing is lacking. For a trace that was
 * `imported`, they name neither rec's options nor the kernel. */
struct sr_loss_text sr_loss_describe(const struct sr_loss *loss, bool imported);
/* A sentence on what those sr_sampled_flags leave to estimate; empty for none. */
struct sr_loss_text sr_sampling_describe(uint32_t flags);
/* "a ring was full"... */
const char *sr_loss_cause_text(enum sr_loss_cause cause);

#endif
