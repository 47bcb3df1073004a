#include "format/schema.h"

#include <string.h>

#define CLASS_NAME(constant, name, when) name,
const char *const sr_class_names[] = {SR_CLASSES(CLASS_NAME) NULL};
const char *const sr_task_state_names[] = {"R", "S", "D", "T", "t", "X", "Z", "P", "I", "F", NULL};
const char *const sr_block_op_names[] = {"read", "write", "flush", "other", NULL};
const char *const sr_context_names[] = {"task", "softirq", "hardirq", "nmi", "unknown", NULL};
const char *const sr_loss_cause_names[] = {"ring_full", "recursion",  "map_full", "late",
                                           "ownership", "damage",     "shed",     "slow_output",
                                           "unknown",   "name_limit", NULL};
const char *const sr_softirq_names[] = {"HI",      "TIMER",    "NET_TX",  "NET_RX",
                                        "BLOCK",   "IRQ_POLL", "TASKLET", "SCHED",
                                        "HRTIMER", "RCU",      NULL};
const char *const sr_object_kind_names[] = {"other",  "futex", "flock", "posix_lock", "ofd_lock",
                                            "thread", "child", "pipe",  "unix",       "eventfd",
                                            "tcp",    "udp",   "timer", "file",       NULL};
const char *const sr_object_flag_names[] = {"read",   "write",  "sync",     "page",      "connect",
                                            "accept", "opened", "accepted", "sent_last", "loopback",
                                            "found",  "shared", "listener", NULL};
const char *const sr_sampled_names[] = {"softirqs", "preemptions", "short_waits", "short_runs",
                                        NULL};
#define TRIGGER_NAME(constant, name, ...) name,
const char *const sr_trigger_names[] = {"signal", SR_TRIGGERS(TRIGGER_NAME) NULL};

static const char *const switch_flags[] = {"preempt", "iowait", "throttled", "next_throttled",
                                           "unseen",  "object", NULL};
static const char *const stack_flags[] = {"presumed", "sampled", NULL};
static const char *const waking_flags[] = {"timer",    "throttled", "unseen", "released", "ready",
                                           "presumed", "net_rx",    "sent",   NULL};
static const char *const softirq_flags[] = {"found", NULL};
static const char *const thread_flags[] = {"kernel", "recorder", NULL};
static const char *const snapshot_flags[] = {"on_cpu", "iowait", "throttled", NULL};
static const char *const lock_flags[] = {"spin", "read", "write", "rt", "percpu", "mutex", NULL};
static const char *const block_flags[] = {"writeback", "failed", NULL};
static const char *const reclaim_kinds[] = {"host", "limit", "high", "compaction", NULL};
static const char *const cpu_states[] = {"online", "offline", "unrecorded", NULL};
static const char *const cpu_flags[] = {"isolated", "tickless", NULL};
static const char *const timer_flags[] = {"soft", "own", NULL};
static const char *const depleted_flags[] = {"yielded", NULL};
static const char *const reserved_kinds[] = {"rt_throttling", "fair_server", NULL};
static const char *const request_flags[] = {"has_id", NULL};
static const char *const request_steps[] = {"done",   "abandoned", "cancelled",
                                            "leaves", "resumes",   NULL};
static const char *const counter_kinds[] = {"recorder_cpu_ns",   "recorder_max_rss_bytes",
                                            "hook_ns",           "steal_ns",
                                            "attempted",         "stacks_verified",
                                            "stacks_mismatched", "stack_hits",
                                            "stack_misses",      "skipped_lines",
                                            "probe_hits",        "probe_ns",
                                            "cost_ppm",          NULL};

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are members' names, and lists. */
#define SR_DECLARE_FIELD(member, field, kind, predictor, names)        \
    {#field, SR_FIELD_##kind, offsetof(struct sr_event, member.field), \
     sizeof(((struct sr_event *)0)->member.field), SR_PREDICT_##predictor, names},
#define ROW(constant, number, name, class, translator, kept, fields) \
    [number] = {name, SR_CLASS_##class, {fields {0}}},
/* NOLINTEND(bugprone-macro-parentheses) */
const struct sr_event_schema sr_schema[SR_EVENT_TYPES] = {SR_EVENTS(ROW)};
/* clang-format on */

uint32_t sr_event_type_called(const char *name)
{
    for (uint32_t type = 1; type < SR_EVENT_TYPES; type++)
        if (sr_is_event_type(type) && strcmp(sr_schema[type].name, name) == 0)
            return type;
    return 0;
}

const char *sr_name_at(const char *const *names, uint64_t index)
{
    for (; *names && index; index--)
        names++;
    return *names;
}

int sr_name_find(const char *const *names, const char *name)
{
    for (int index = 0; names[index]; index++) {
        if (strcmp(names[index], name) == 0)
            return index;
    }
    return -1;
}

uint64_t sr_field_get(const struct sr_field *field, const struct sr_event *event)
{
    uint64_t wide;

    if (field->size == sizeof(uint32_t))
        return event->words[sr_field_word(field)];
    memcpy(&wide, &event->words[sr_field_word(field)], sizeof(wide));
    return wide;
}

void sr_field_set(const struct sr_field *field, struct sr_event *event, uint64_t value)
{
    if (field->size == sizeof(uint32_t))
        event->words[sr_field_word(field)] = (uint32_t)value;
    else
        memcpy(&event->words[sr_field_word(field)], &value, sizeof(value));
}
