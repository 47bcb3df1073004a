#include "report/replay/thread_log.h"

#include "report/replay/select.h"

struct sr_thread_record sr_thread_record_of(const struct sr_thread *thread)
{
    return (struct sr_thread_record){
        .start_ns = thread->start_ns,
        .end_ns = thread->end_ns,
        .index = thread->index,
        .leader_index = thread->leader_index,
        .parent_index = thread->parent_index,
        .tid = thread->tid,
        .first_tid = thread->first_tid,
        .tgid = thread->tgid,
        .parent_tid = thread->parent_tid,
        .flags = thread->flags,
        .name = thread->name,
        .cgroup = thread->cgroup ? thread->cgroup->path : 0,
        .priority = thread->priority,
        .policy = thread->policy,
        .affinity = thread->affinity,
        .forked = thread->forked,
        .exited = thread->exited,
        .has_attributes = thread->has_attributes,
        .selected = true,
    };
}

bool sr_thread_log_add(struct sr_thread_log *log, const struct sr_replay *replay,
                       const struct sr_thread *thread)
{
    struct sr_thread_record record = sr_thread_record_of(thread);

    if (log->filter && sr_filter_picks_threads(log->filter))
        record.selected = sr_filter_has_thread(log->filter, replay, thread);
    return sr_store_write(&log->records, (uint64_t)thread->index * sizeof(record), &record,
                          sizeof(record));
}

struct sr_thread_record sr_thread_log_get(struct sr_thread_log *log, uint32_t index)
{
    struct sr_thread_record record;

    sr_store_read(&log->records, (uint64_t)index * sizeof(record), &record, sizeof(record));
    return record;
}

void sr_thread_log_free(struct sr_thread_log *log)
{
    sr_store_free(&log->records);
}
