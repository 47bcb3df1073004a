/* Tells rec of a stall; and times each wait, for the triggers `delay`, `blocked` and `late`. */
#ifndef SR_BPF_TRIGGERS_H
#define SR_BPF_TRIGGERS_H

#include "bpf/focus.bpf.h"
#include "bpf/task.bpf.h"

/* By tid, for threads in the focus. An entry lasts until its thread dies. Rec reads them all
 * now and then, for the waits that never end. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_wait);
} sr_waits SEC(".maps");

static __always_inline bool has_triggers(void)
{
    return settings.trigger_ns[SR_TRIGGER_DELAY] || settings.trigger_ns[SR_TRIGGER_BLOCKED] ||
           settings.trigger_ns[SR_TRIGGER_LATE];
}

/* Reports a stall that has just ended, if it passes the threshold of `kind`, a constant. Until rec
 * collects a CPU's trigger, only a longer stall takes its place. */
static __always_inline void trip(const struct sr_hook *hook, enum sr_trigger_kind kind,
                                 uint32_t tid, uint64_t since_ns, uint64_t now_ns)
{
    volatile struct sr_raw_trigger *trigger = &hook->slot->trigger;
    uint64_t limit_ns = settings.trigger_ns[kind];

    if (!limit_ns || now_ns <= since_ns + limit_ns ||
        (trigger->time_ns && now_ns - since_ns <= trigger->time_ns - trigger->wait.since_ns))
        return;
    trigger->time_ns = 0;
    trigger->wait.since_ns = since_ns;
    trigger->wait.kind = kind;
    trigger->tid = tid;
    /* Last, because rec takes it as the sign that the rest is there. */
    trigger->time_ns = now_ns;
}

static __always_inline void end_wait(const struct sr_hook *hook, struct sr_wait *wait, uint32_t tid,
                                     enum sr_wait_kind next_kind, uint64_t now_ns)
{
    if (wait->kind == SR_WAIT_DELAY)
        trip(hook, SR_TRIGGER_DELAY, tid, wait->since_ns, now_ns);
    else if (wait->kind == SR_WAIT_BLOCKED)
        trip(hook, SR_TRIGGER_BLOCKED, tid, wait->since_ns, now_ns);
    wait->since_ns = now_ns;
    wait->kind = next_kind;
}

static __always_inline bool is_watched(struct task_struct *task, uint32_t tid)
{
    return tid && (uint32_t)task->tgid != control.recorder_tgid && is_recorded(task_cpu(task)) &&
           is_in_focus(task, tid);
}

static __always_inline void begin_wait(const struct sr_hook *hook, uint32_t tid,
                                       enum sr_wait_kind kind, uint64_t now_ns)
{
    struct sr_wait fresh = {.since_ns = now_ns, .kind = kind};
    struct sr_wait *wait = bpf_map_lookup_elem(&sr_waits, &tid);

    if (wait)
        *wait = fresh;
    else if (bpf_map_update_elem(&sr_waits, &tid, &fresh, BPF_ANY))
        count_loss(hook, SR_RAW_MAP_FULL, SR_RAW_CLASS_NONE);
}

static __always_inline enum sr_wait_kind wait_kind(enum sr_task_state state)
{
    return state == SR_TASK_RUNNABLE  ? SR_WAIT_DELAY
           : state == SR_TASK_BLOCKED ? SR_WAIT_BLOCKED
                                      : SR_WAIT_SLEEP;
}

static __always_inline void time_switch(const struct sr_hook *hook, struct task_struct *prev,
                                        enum sr_task_state state, uint32_t next_tid,
                                        uint64_t now_ns)
{
    uint32_t prev_tid = prev->pid;
    struct sr_wait *wait = bpf_map_lookup_elem(&sr_waits, &next_tid);

    if (wait) {
        /* No waking since it left: that came early, and the whole wait was a delay. */
        if (wait->kind != SR_WAIT_NONE)
            wait->kind = SR_WAIT_DELAY;
        if (wait->due_ns)
            trip(hook, SR_TRIGGER_LATE, next_tid, wait->due_ns, now_ns);
        wait->due_ns = 0;
        end_wait(hook, wait, next_tid, SR_WAIT_NONE, now_ns);
    }
    if (!is_final(state) && is_watched(prev, prev_tid))
        begin_wait(hook, prev_tid, wait_kind(state), now_ns);
    else if (bpf_map_lookup_elem(&sr_waits, &prev_tid))
        bpf_map_delete_elem(&sr_waits, &prev_tid);
}

/* A long poll has a slack of up to a 200th of its length, which nobody would call late. */
static __always_inline void note_due(struct sr_wait *wait, struct task_struct *task,
                                     uint64_t due_ns)
{
    if ((int64_t)due_ns < (int64_t)wait->since_ns)
        due_ns = wait->since_ns;
    wait->due_ns = due_ns + (task->prio < FIRST_FAIR_PRIO ? 0 : (due_ns - wait->since_ns) / 200);
}

/* `due_ns` is 0 unless a timer wakes it. */
static __always_inline void time_waking(const struct sr_hook *hook, struct task_struct *task,
                                        uint64_t due_ns, uint64_t now_ns)
{
    uint32_t tid = task->pid;
    struct sr_wait *wait = bpf_map_lookup_elem(&sr_waits, &tid);

    if (!wait) {
        if (!is_on_cpu(task) && is_watched(task, tid))
            begin_wait(hook, tid, SR_WAIT_DELAY, now_ns);
    } else if (wait->kind == SR_WAIT_SLEEP || wait->kind == SR_WAIT_BLOCKED) {
        if (due_ns)
            note_due(wait, task, due_ns);
        end_wait(hook, wait, tid, SR_WAIT_DELAY, now_ns);
    }
}

#endif
