#include "format/schema.h"

#include "format/codec/column.h"

#include <string.h>

const char *const sr_class_names[] = {"sched", "irq",    "softirq", "workqueue",
                                      "lock",  "wakeup", "sample",  NULL};
const char *const sr_task_state_names[] = {"R", "S", "D", "T", "t", "X", "Z", "P", "I", "F", NULL};
const char *const sr_context_names[] = {"task", "softirq", "hardirq", "nmi", "unknown", NULL};
const char *const sr_loss_cause_names[] = {"ring_full", "recursion",  "map_full", "late",
                                           "ownership", "damage",     "shed",     "slow_output",
                                           "unknown",   "name_limit", NULL};
const char *const sr_softirq_names[] = {"HI",      "TIMER",    "NET_TX",  "NET_RX",
                                        "BLOCK",   "IRQ_POLL", "TASKLET", "SCHED",
                                        "HRTIMER", "RCU",      NULL};

static const char *const switch_flags[] = {"preempt", "iowait", "throttled", "next_throttled",
                                           NULL};
static const char *const waking_flags[] = {"timer", "throttled", NULL};
static const char *const thread_flags[] = {"kernel", "recorder", NULL};
static const char *const snapshot_flags[] = {"on_cpu", "iowait", "throttled", NULL};
static const char *const lock_flags[] = {"spin", "read", "write", "rt", "percpu", "mutex", NULL};
static const char *const cpu_states[] = {"online", "offline", "unrecorded", NULL};
static const char *const trigger_kinds[] = {"signal", "delay", "blocked", NULL};
static const char *const counter_kinds[] = {"recorder_cpu_ns",
                                            "recorder_max_rss_bytes",
                                            "hook_ns",
                                            "steal_ns",
                                            "attempted",
                                            "stacks_verified",
                                            "stacks_mismatched",
                                            "stack_hits",
                                            "stack_misses",
                                            "skipped_lines",
                                            NULL};

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are members' names. */
#define DECLARE(member, field, kind, predictor, names)                    \
    {#field, SR_FIELD_##kind, offsetof(struct sr_event, member.field),    \
     sizeof(((struct sr_event *)0)->member.field), SR_PREDICT_##predictor, names}
/* NOLINTEND(bugprone-macro-parentheses) */
#define FIELD(member, field, kind) DECLARE(member, field, kind, NOTHING, NULL)
#define NAMED(member, field, kind, names) DECLARE(member, field, kind, NOTHING, names)
#define TID(member, field, predictor) DECLARE(member, field, TID, predictor, NULL)
#define CONTEXT(member) NAMED(member, context, CHOICE, sr_context_names)
#define STACKS(member) FIELD(member, kernel_stack, STACK), FIELD(member, user_stack, STACK)

#define WAKING_FIELDS {                                                              \
    TID(waking, tid, PREVIOUS), TID(waking, waker_tid, RUNNING), CONTEXT(waking),    \
    NAMED(waking, flags, FLAGS, waking_flags), FIELD(waking, target_cpu, CPU), STACKS(waking)}
#define THREAD_FIELDS {                                                              \
    TID(thread, tid, PREVIOUS), TID(thread, tgid, PREVIOUS),                         \
    TID(thread, parent_tid, RUNNING), FIELD(thread, name, THREAD_NAME),              \
    NAMED(thread, flags, FLAGS, thread_flags)}
#define SOFTIRQ_FIELDS {FIELD(softirq, vector, NUMBER)}

const struct sr_event_schema sr_schema[SR_EVENT_TYPES] = {
    [SR_EVENT_SWITCH] = {"switch", SR_CLASS_SCHED, {
        TID(switched, prev_tid, RUNNING), TID(switched, next_tid, WOKEN),
        NAMED(switched, state, CHOICE, sr_task_state_names),
        NAMED(switched, flags, FLAGS, switch_flags), STACKS(switched)}},
    [SR_EVENT_WAKING] = {"waking", SR_CLASS_SCHED, WAKING_FIELDS},
    [SR_EVENT_WAKEUP_NEW] = {"wakeup_new", SR_CLASS_SCHED, WAKING_FIELDS},
    [SR_EVENT_WAKEUP] = {"wakeup", SR_CLASS_WAKEUP, {
        TID(wakeup, tid, WOKEN), FIELD(wakeup, target_cpu, CPU)}},
    [SR_EVENT_MIGRATE] = {"migrate", SR_CLASS_SCHED, {
        TID(migrate, tid, WOKEN), FIELD(migrate, from_cpu, CPU), FIELD(migrate, to_cpu, CPU)}},
    [SR_EVENT_FORK] = {"fork", SR_CLASS_SCHED, THREAD_FIELDS},
    [SR_EVENT_EXEC] = {"exec", SR_CLASS_SCHED, {
        TID(exec, tid, PREVIOUS), TID(exec, old_tid, RUNNING)}},
    [SR_EVENT_EXIT] = {"exit", SR_CLASS_SCHED, {TID(exit, tid, RUNNING)}},
    [SR_EVENT_RENAME] = {"rename", SR_CLASS_SCHED, {
        TID(rename, tid, RUNNING), FIELD(rename, name, THREAD_NAME)}},
    [SR_EVENT_THREAD] = {"thread", 0, THREAD_FIELDS},
    [SR_EVENT_ATTRIBUTES] = {"attributes", 0, {
        TID(attributes, tid, PREVIOUS), FIELD(attributes, priority, SIGNED),
        FIELD(attributes, policy, NUMBER), FIELD(attributes, affinity, CPU_LIST),
        FIELD(attributes, cgroup, CGROUP_PATH)}},
    [SR_EVENT_SNAPSHOT] = {"snapshot", 0, {
        TID(snapshot, tid, PREVIOUS), NAMED(snapshot, state, CHOICE, sr_task_state_names),
        NAMED(snapshot, flags, FLAGS, snapshot_flags), FIELD(snapshot, task_cpu, CPU),
        STACKS(snapshot)}},
    [SR_EVENT_STACK] = {"stack", 0, {TID(stack, tid, PREVIOUS), STACKS(stack)}},
    [SR_EVENT_SAMPLE] = {"sample", SR_CLASS_SAMPLE, {
        TID(sample, tid, RUNNING), CONTEXT(sample), STACKS(sample)}},
    [SR_EVENT_IRQ_ENTRY] = {"irq_entry", SR_CLASS_IRQ, {
        FIELD(irq, irq, NUMBER), FIELD(irq, name, KERNEL_NAME)}},
    [SR_EVENT_IRQ_EXIT] = {"irq_exit", SR_CLASS_IRQ, {FIELD(irq, irq, NUMBER)}},
    [SR_EVENT_SOFTIRQ_RAISE] = {"softirq_raise", SR_CLASS_SOFTIRQ, {
        FIELD(softirq, vector, NUMBER), CONTEXT(softirq)}},
    [SR_EVENT_SOFTIRQ_ENTRY] = {"softirq_entry", SR_CLASS_SOFTIRQ, SOFTIRQ_FIELDS},
    [SR_EVENT_SOFTIRQ_EXIT] = {"softirq_exit", SR_CLASS_SOFTIRQ, SOFTIRQ_FIELDS},
    [SR_EVENT_WORK_QUEUE] = {"work_queue", SR_CLASS_WORKQUEUE, {
        TID(work, tid, RUNNING), FIELD(work, work, NUMBER), FIELD(work, name, KERNEL_NAME),
        CONTEXT(work)}},
    [SR_EVENT_WORK_START] = {"work_start", SR_CLASS_WORKQUEUE, {
        TID(work, tid, RUNNING), FIELD(work, work, NUMBER), FIELD(work, name, KERNEL_NAME)}},
    [SR_EVENT_WORK_END] = {"work_end", SR_CLASS_WORKQUEUE, {
        TID(work, tid, RUNNING), FIELD(work, work, NUMBER)}},
    [SR_EVENT_LOCK_BEGIN] = {"lock_begin", SR_CLASS_LOCK, {
        TID(lock, tid, RUNNING), FIELD(lock, lock, NUMBER), CONTEXT(lock),
        NAMED(lock, flags, FLAGS, lock_flags), FIELD(lock, owner_tid, TID),
        FIELD(lock, name, KERNEL_NAME), STACKS(lock)}},
    [SR_EVENT_LOCK_END] = {"lock_end", SR_CLASS_LOCK, {
        TID(lock, tid, RUNNING), FIELD(lock, lock, NUMBER), CONTEXT(lock)}},
    [SR_EVENT_LOST] = {"lost", 0, {
        FIELD(lost, duration_ns, NUMBER), FIELD(lost, count, NUMBER),
        NAMED(lost, classes, FLAGS, sr_class_names),
        NAMED(lost, cause, CHOICE, sr_loss_cause_names)}},
    [SR_EVENT_CPU] = {"cpu", 0, {
        FIELD(processor, id, CPU), NAMED(processor, state, CHOICE, cpu_states),
        FIELD(processor, core, SIGNED), FIELD(processor, package, SIGNED),
        FIELD(processor, node, SIGNED)}},
    [SR_EVENT_CGROUP] = {"cgroup", 0, {
        FIELD(cgroup, path, CGROUP_PATH), FIELD(cgroup, quota_ns, NUMBER),
        FIELD(cgroup, period_ns, NUMBER)}},
    [SR_EVENT_REFILL] = {"refill", SR_CLASS_SCHED, {FIELD(refill, cgroup, CGROUP_PATH)}},
    [SR_EVENT_COUNTER] = {"counter", 0, {
        NAMED(counter, kind, CHOICE, counter_kinds), FIELD(counter, of_cpu, CPU),
        FIELD(counter, value, NUMBER)}},
    [SR_EVENT_TRIGGER] = {"trigger", 0, {
        NAMED(trigger, kind, CHOICE, trigger_kinds), FIELD(trigger, tid, TID),
        FIELD(trigger, threshold_ns, NUMBER), FIELD(trigger, waited_ns, NUMBER)}},
};
/* clang-format on */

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
