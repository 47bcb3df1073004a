/* What every source yields: one of a tracer's events, with its names interned and nothing
 * inferred. The builder makes a trace of records that come in any order. */
#ifndef SR_REPORT_IMPORT_RECORD_H
#define SR_REPORT_IMPORT_RECORD_H

#include "format/event.h"
#include "format/limits.h"

#define SR_RECORD_NO_CPU SR_MAX_CPUS
/* Of ftrace's instances, each of which has its own buffer on each CPU. */
#define SR_MAX_BUFFERS 64

/* Records that make no event of their own. They follow enum sr_event_type. */
enum {
    SR_RECORD_OTHER = 0, /* Of no use, but to show that its CPU was being recorded. */
    SR_RECORD_TIMER_ENTRY = SR_EVENT_TYPES,
    SR_RECORD_TIMER_EXIT,
    SR_RECORD_WORK_ACTIVATE, /* perf kwork records this in place of the queueing. */
    SR_RECORD_TYPES
};

enum sr_birth {
    SR_BIRTH_UNTOLD,
    SR_BIRTH_THREAD,
    SR_BIRTH_PROCESS,
};

/*   Type             tids             names            values
 *   switch           prev, next       prev, next       enum sr_letters
 *   a waking         woken            woken            target CPU
 *   migrate          moved            moved            from, to
 *   fork             child, parent    child, parent    enum sr_birth
 *   exec             new, old
 *   exit             exiting          exiting
 *   rename           renamed          new, old
 *   irq                               handler          number
 *   softirq                                            vector
 *   work                              function         object
 *   lock                                               object, flags
 *
 * A tid that the source does not give is SR_NO_TID, and a name 0. */
struct sr_tracer_record {
    int64_t time_ns;
    uint64_t order;     /* The builder's: it settles ties in time. */
    uint32_t tid, tgid; /* What the CPU was running. */
    uint16_t cpu;
    uint16_t flags; /* From a note, to add to those that the builder finds. */
    uint8_t type, buffer, context;
    bool is_verbatim; /* `words` are those of a finished event. */
    union {
        struct {
            uint32_t tids[2], names[2], values[2];
            uint32_t kernel_stack, user_stack;
        };
        struct sr_lost lost;
        uint32_t words[SR_EVENT_WORDS];
    };
};

static inline struct sr_tracer_record sr_record_at(int64_t time_ns, uint32_t cpu, uint32_t type)
{
    return (struct sr_tracer_record){
        .time_ns = time_ns,
        .tid = SR_NO_TID,
        .tgid = SR_NO_TID,
        .cpu = (uint16_t)(cpu < SR_MAX_CPUS ? cpu : SR_RECORD_NO_CPU),
        .type = (uint8_t)type,
        .context = SR_CONTEXT_UNKNOWN,
        .tids = {SR_NO_TID, SR_NO_TID},
    };
}

static inline enum sr_birth sr_birth_of(uint64_t clone_flags)
{
    return clone_flags & 0x10000 ? SR_BIRTH_THREAD : SR_BIRTH_PROCESS;
}

/* From the flags that the kernel puts on every tracepoint. An NMI is a hard interrupt too. */
static inline enum sr_context sr_context_of_flags(uint64_t common_flags)
{
    if (common_flags & 0x08)
        return common_flags & 0x40 ? SR_CONTEXT_NMI : SR_CONTEXT_HARDIRQ;
    return common_flags & 0x10 ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_TASK;
}

#endif
