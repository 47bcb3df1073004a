#include "report/export/task.h"

#include <inttypes.h>
#include <stdio.h>

void sr_task_label_of(const struct sr_replay *replay, uint32_t tid, uint32_t cpu,
                      struct sr_task_label *label)
{
    const struct sr_thread *thread = sr_replay_find_thread(replay, tid);

    label->name = thread && thread->name ? sr_replay_thread_name(replay, thread) : "<...>";
    label->priority = thread && thread->has_attributes ? thread->priority : SR_NICE_0_PRIORITY;
    if (tid == 0) {
        snprintf(label->idle_name, sizeof(label->idle_name), "swapper/%" PRIu32, cpu);
        label->name = label->idle_name;
    }
}

uint32_t sr_event_current_tid(const struct sr_replay *replay, const struct sr_event *event)
{
    const struct sr_thread *running;

    switch (event->type) {
    case SR_EVENT_SWITCH:
        return event->switched.prev_tid;
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
        return event->waking.waker_tid;
    case SR_EVENT_FORK:
        return event->thread.parent_tid;
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
        return event->work.tid;
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        return event->lock.tid;
    default:
        running = sr_replay_running(replay, event->cpu);
        return running ? running->tid : 0;
    }
}

enum sr_context sr_event_context(const struct sr_event *event)
{
    switch (event->type) {
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
        return event->waking.context;
    case SR_EVENT_WORK_QUEUE:
        return event->work.context;
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        return event->lock.context;
    case SR_EVENT_SOFTIRQ_RAISE:
        return event->softirq.context;
    case SR_EVENT_IRQ_ENTRY:
    case SR_EVENT_IRQ_EXIT:
        return SR_CONTEXT_HARDIRQ;
    case SR_EVENT_SOFTIRQ_ENTRY:
    case SR_EVENT_SOFTIRQ_EXIT:
        return SR_CONTEXT_SOFTIRQ;
    default:
        return SR_CONTEXT_TASK;
    }
}
