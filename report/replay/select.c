#include "report/replay/select.h"

bool sr_filter_has_thread(const struct sr_filter *filter, const struct sr_replay *replay,
                          const struct sr_thread *thread)
{
    const struct sr_dict *dict = sr_reader_dict(sr_replay_reader(replay));

    if (!thread)
        return !sr_filter_names_threads(filter);
    if (!sr_filter_has_ids(filter, thread->tid, thread->tgid) &&
        !sr_filter_has_ids(filter, thread->first_tid, thread->tgid))
        return false;
    if (sr_filter_excludes(filter, sr_dict_string(dict, thread->name)) ||
        (thread->leader && sr_filter_excludes(filter, sr_dict_string(dict, thread->leader->name))))
        return false;
    if (!sr_filter_has_cgroup(filter,
                              thread->cgroup ? sr_dict_string(dict, thread->cgroup->path) : NULL))
        return false;
    for (size_t i = 0; i < thread->names.count; i++)
        if (sr_filter_has_name(filter, sr_dict_string(dict, thread->names.items[i])))
            return true;
    return sr_filter_has_name(filter,
                              thread->leader ? sr_dict_string(dict, thread->leader->name) : NULL);
}

bool sr_thread_set_add(sr_thread_set *set, uint32_t index)
{
    while (set->count <= index / 8)
        if (!sr_array_push(set, 0))
            return false;
    set->items[index / 8] |= (uint8_t)(1U << index % 8);
    return true;
}
