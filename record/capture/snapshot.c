#include "record/capture/state.h"

#include <string.h>

static size_t aligned(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

bool sr_snapshot_next(const struct sr_capture *capture, size_t *offset,
                      struct sr_found_thread *thread)
{
    const uint8_t *start = capture->snapshot.items + *offset;
    size_t left = capture->snapshot.count - *offset, size = sizeof(*thread->found);

    if (left < size)
        return false;
    thread->found = (const void *)start;
    thread->frames = (const void *)(start + size);
    size += thread->found->frame_bytes;
    thread->description = (const void *)(start + size);
    size += aligned(thread->found->description_bytes);
    *offset += size;
    return size <= left && thread->found->description_bytes >= sizeof(*thread->description);
}

static bool has_left(const struct sr_raw_snapshot *found)
{
    return (found->state == SR_TASK_DEAD || found->state == SR_TASK_ZOMBIE) &&
           !(found->flags & SR_SNAPSHOT_ON_CPU);
}

/* In a pid namespace the iterator sees only the threads within it. */
static bool sees_every_thread(const struct sr_capture *capture)
{
    return capture->bpf.control->recorder_pid_level == 0;
}

static bool store_state(struct sr_capture *capture, int64_t time_ns, struct sr_snapshot state,
                        struct sr_error *err)
{
    return sr_capture_store(
        capture,
        (struct sr_event){.time_ns = time_ns, .type = SR_EVENT_SNAPSHOT, .snapshot = state}, err);
}

/* Ends the threads whose last switch was lost, and makes the living those that were found. */
static bool bury_missing(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    struct sr_tid_set *living = capture->drain.living;
    struct sr_found_thread thread;

    for (size_t offset = 0; sr_snapshot_next(capture, &offset, &thread);)
        if (!has_left(thread.found))
            sr_tid_set_put(living, thread.description->head.subject, false);
    for (uint32_t word = 0; word < SR_COUNT(living->words); word++) {
        while (living->words[word]) {
            uint32_t tid = word * 64 + (uint32_t)__builtin_ctzll(living->words[word]);

            sr_tid_set_put(living, tid, false);
            if (!store_state(capture, time_ns,
                             (struct sr_snapshot){.tid = tid, .state = SR_TASK_DEAD}, err))
                return false;
        }
    }
    return true;
}

bool sr_snapshot_take(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_found_thread thread;

    if (!sr_bpf_iterate(capture->bpf.snapshot_link, &capture->snapshot, err))
        return false;
    capture->snapshot_end_ns = sr_clock_now_ns();
    capture->snapshot_is_unstored = true;
    capture->drain.describer.recorder_tgid = capture->bpf.control->recorder_tgid;

    if (capture->needs_snapshot && sees_every_thread(capture) &&
        !bury_missing(capture, capture->snapshot_end_ns, err))
        return false;
    capture->needs_snapshot = false;
    for (size_t offset = 0; sr_snapshot_next(capture, &offset, &thread);)
        if (!has_left(thread.found))
            sr_tid_set_put(capture->drain.living, thread.description->head.subject, true);
    return sr_waits_list(capture, err);
}

static bool store_thread(struct sr_capture *capture, const struct sr_found_thread *thread,
                         struct sr_error *err)
{
    const struct sr_raw_snapshot *found = thread->found;
    struct sr_event events[SR_DESCRIPTION_EVENTS];
    size_t count = sr_describe(&capture->drain.describer, thread->description,
                               found->description_bytes, events);
    struct sr_snapshot state = {.tid = thread->description->head.subject,
                                .state = found->state,
                                .flags = found->flags,
                                .task_cpu = found->task_cpu};

    for (size_t i = 0; i < count; i++) {
        events[i].time_ns = (int64_t)found->time_ns;
        if (!sr_capture_store(capture, events[i], err))
            return false;
    }
    /* Nothing would tell when the state ends. */
    if (!sr_cpu_set_has(&capture->recorded, found->task_cpu) ||
        !(capture->header.classes & SR_CLASS_SCHED))
        return true;
    if (found->frame_bytes)
        state.kernel_stack = sr_stacks_add_kernel(capture->stacks, thread->frames,
                                                  found->frame_bytes / sizeof(*thread->frames));
    sr_stalls_learn_stacks(capture, (int64_t)found->time_ns,
                           (struct sr_late_stack){state.tid, state.kernel_stack, 0});
    return store_state(capture, (int64_t)found->time_ns, state, err);
}

/* The scan takes time. But a CPU that has switched meanwhile is known from that switch, and a
 * snapshot counts only for what is unknown. */
static bool store_idle_cpus(struct sr_capture *capture, const struct sr_cpu_set *busy,
                            struct sr_error *err)
{
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        struct sr_snapshot idle = {.flags = SR_SNAPSHOT_ON_CPU, .task_cpu = cpu};

        if (sr_cpu_set_has(&capture->online, cpu) && sr_cpu_set_has(&capture->recorded, cpu) &&
            !sr_cpu_set_has(busy, cpu) &&
            !store_state(capture, capture->snapshot_end_ns, idle, err))
            return false;
    }
    return true;
}

bool sr_snapshot_store(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_found_thread thread;
    struct sr_cpu_set busy = {0};

    for (size_t offset = 0; sr_snapshot_next(capture, &offset, &thread);) {
        if (thread.found->flags & SR_SNAPSHOT_ON_CPU && thread.found->task_cpu < SR_MAX_CPUS)
            sr_cpu_set_add(&busy, thread.found->task_cpu);
        if (!has_left(thread.found) && !store_thread(capture, &thread, err))
            return false;
    }
    sr_array_free(&capture->snapshot);
    capture->snapshot_is_unstored = false;
    if (!sr_waits_store_listed(capture, err))
        return false;
    return !sees_every_thread(capture) || !(capture->header.classes & SR_CLASS_SCHED) ||
           store_idle_cpus(capture, &busy, err);
}
