/* Lists every thread as it is now. */
#ifndef SR_BPF_SNAPSHOT_H
#define SR_BPF_SNAPSHOT_H

#include "bpf/describe.bpf.h"
#include "bpf/stalls.bpf.h"

uint64_t snapshot_frames[SR_SNAPSHOT_FRAMES] = {};

/* A task's number in the recorder's pid namespace, which is all that the iterator visits. */
static __always_inline uint32_t local_id(struct task_struct *task)
{
    char *numbers = (char *)BPF_CORE_READ(task, thread_pid) + FIELD_OFFSET(struct pid, numbers);
    struct upid *number =
        (struct upid *)(numbers + control.recorder_pid_level * bpf_core_type_size(struct upid));

    return BPF_CORE_READ(number, nr);
}

static __always_inline void note_recorder(void)
{
    struct task_struct *reader = current_task();

    control.recorder_tgid = bpf_get_current_pid_tgid() >> 32;
    control.recorder_pid_level = BPF_CORE_READ(reader, thread_pid, level);
}

/* So that a CPU's runqueue lock has its name before anything has happened there. */
static __always_inline void note_runqueue(struct task_struct *task)
{
    struct rq *runqueue = (struct rq *)runqueue_of(task);
    struct sr_cpu_slot *slot;

    if (!runqueue)
        return;
    slot = slot_of(BPF_CORE_READ(runqueue, cpu));
    if (slot && !slot->runqueue)
        slot->runqueue = (uint64_t)runqueue;
}

/* A wait that began before the recording is timed from now. */
static __always_inline void watch_existing_wait(struct task_struct *task,
                                                const struct sr_raw_snapshot *found)
{
    struct sr_wait wait = {.since_ns = found->time_ns, .kind = wait_kind(found->state)};
    uint32_t tid = task->pid;

    if (has_triggers() && wait.kind != SR_WAIT_SLEEP && !is_final(found->state) &&
        !is_on_cpu(task) && is_watched(task, tid))
        bpf_map_update_elem(&sr_waits, &tid, &wait, BPF_NOEXIST);
}

/* The size never passes the limit, but 5.10's verifier must see that tested at the call. */
static __always_inline void write_bounded(struct seq_file *seq, const void *data, uint64_t size,
                                          uint64_t limit)
{
    barrier_var(size);
    if (size <= limit)
        bpf_seq_write(seq, data, size);
}

SEC("iter/task")
int snapshot_task(struct bpf_iter__task *ctx)
{
    struct seq_file *seq = ctx->meta->seq;
    struct task_struct *task = ctx->task;
    uint32_t scratch = settings.cpu_count;
    struct sr_raw_description *description = bpf_map_lookup_elem(&sr_scratch, &scratch);
    struct sr_raw_snapshot found = {};
    uint64_t description_bytes, aligned_bytes;
    int64_t frame_bytes = 0;

    /* A new task is introduced by its fork. */
    if (!task || !description || task_raw_state(task) & TASK_NEW)
        return 0;
    note_recorder();
    note_runqueue(task);
    found.time_ns = bpf_ktime_get_ns();
    found.state = task_state(task, task_raw_state(task));
    found.task_cpu = task_cpu(task);
    found.flags = (is_on_cpu(task) ? SR_SNAPSHOT_ON_CPU : 0) |
                  (is_in_iowait(task) ? SR_SNAPSHOT_IOWAIT : 0) |
                  (is_throttled(task) ? SR_SNAPSHOT_THROTTLED : 0);
    found.local_tid = local_id(task);
    found.local_tgid = local_id(task->group_leader);
    watch_existing_wait(task, &found);
    watch_existing_sleep(task, &found);

    if (settings.stacks && !is_on_cpu(task) && !is_final(found.state) &&
        is_in_focus(task, task->pid)) {
        uint64_t switches = task->nvcsw + task->nivcsw;

        frame_bytes = bpf_get_task_stack(task, snapshot_frames, sizeof(snapshot_frames), 0);
        /* A stack that was in use meanwhile may be anything. */
        if (is_on_cpu(task) || switches != task->nvcsw + task->nivcsw)
            frame_bytes = 0;
    }
    description_bytes = (uint32_t)fill_description(scratch, address_of(task));
    description->head.type = SR_RAW_DESCRIPTION;
    description->head.flags |= SR_DESCRIBE_IDENTITY;
    aligned_bytes = (description_bytes + 7) & ~7;
    if (frame_bytes < 0)
        frame_bytes = 0;

    found.frame_bytes = frame_bytes;
    found.description_bytes = description_bytes;
    bpf_seq_write(seq, &found, sizeof(found));
    write_bounded(seq, snapshot_frames, frame_bytes, sizeof(snapshot_frames));
    write_bounded(seq, description, aligned_bytes, sizeof(struct sr_scratch));
    mark_described(task);
    return 0;
}

#endif
