/* What a replay can be asked, and the words for its terms. */
#include "format/schema.h"
#include "report/replay/machine.h"

const char *const sr_state_names[] = {"running", "runnable", "throttled", "sleeping",
                                      "blocked", "unknown",  NULL};
const char *const sr_cpu_use_names[] = {"busy", "idle", "unknown", "offline", NULL};
const char *const sr_work_class_names[] = {"irq", "softirq", "workqueue", NULL};
const char *const sr_anomaly_names[] = {"wrong_prev", "runs_twice", "late_waking", "missing_exit",
                                        NULL};

struct sr_reader *sr_replay_reader(const struct sr_replay *replay)
{
    return replay->reader;
}

const struct sr_replay_totals *sr_replay_totals(const struct sr_replay *replay)
{
    return &replay->totals;
}

size_t sr_replay_thread_count(const struct sr_replay *replay)
{
    return replay->threads.count;
}

const struct sr_thread *sr_replay_thread_at(const struct sr_replay *replay, size_t position)
{
    return &replay->threads.items[position]->seen;
}

static int compare_index(const void *index, const void *item)
{
    uint32_t wanted = *(const uint32_t *)index;
    uint32_t found = (*(struct sr_live_thread *const *)item)->seen.index;

    return (wanted > found) - (wanted < found);
}

const struct sr_thread *sr_replay_thread_of_index(const struct sr_replay *replay, uint32_t index)
{
    struct sr_live_thread *const *item =
        replay->threads.count ? bsearch(&index, replay->threads.items, replay->threads.count,
                                        sizeof(struct sr_live_thread *), compare_index)
                              : NULL;

    return item ? &(*item)->seen : NULL;
}

const struct sr_thread *sr_replay_find_thread(const struct sr_replay *replay, uint32_t tid)
{
    return sr_thread_seen(sr_thread_find(replay, tid));
}

size_t sr_replay_cpu_count(const struct sr_replay *replay)
{
    return replay->cpus.count;
}

const struct sr_cpu *sr_replay_cpu_at(const struct sr_replay *replay, size_t index)
{
    return &replay->cpus.items[index]->seen;
}

const struct sr_cpu *sr_replay_find_cpu(const struct sr_replay *replay, uint32_t id)
{
    const struct sr_live_cpu *cpu = sr_cpu_find(replay, id);

    return cpu ? &cpu->seen : NULL;
}

const struct sr_thread *sr_replay_running(const struct sr_replay *replay, uint32_t cpu_id)
{
    const struct sr_live_cpu *cpu = sr_cpu_find(replay, cpu_id);

    return cpu ? sr_thread_seen(cpu->thread) : NULL;
}

const struct sr_interval *sr_thread_open_interval(const struct sr_thread *thread)
{
    return &((const struct sr_live_thread *)thread)->open;
}

bool sr_replay_is_idle(const struct sr_replay *replay, const struct sr_cpu *cpu)
{
    return sr_cpu_find(replay, cpu->id)->open.use == SR_USE_IDLE;
}

size_t sr_replay_cgroup_count(const struct sr_replay *replay)
{
    return replay->cgroups.count;
}

const struct sr_replay_cgroup *sr_replay_cgroup_at(const struct sr_replay *replay, size_t index)
{
    return &replay->cgroups.items[index]->seen;
}

const char *sr_replay_thread_name(const struct sr_replay *replay, const struct sr_thread *thread)
{
    const char *name = sr_dict_string(sr_reader_dict(replay->reader), thread->name);

    return name ? name : "";
}

const char *sr_replay_work_name(const struct sr_replay *replay, const struct sr_kernel_work *work)
{
    const char *name = work->work_class == SR_WORK_SOFTIRQ
                           ? sr_name_at(sr_softirq_names, work->number)
                           : sr_dict_string(sr_reader_dict(replay->reader), work->name);

    return name ? name : "[unknown]";
}

const char *sr_lock_type_name(uint32_t flags)
{
    static const struct {
        uint32_t flags;
        const char *name;
    } types[] = {
        {0, "semaphore"},
        {SR_LOCK_SPIN, "spinlock"},
        {SR_LOCK_SPIN | SR_LOCK_READ, "rwlock:R"},
        {SR_LOCK_SPIN | SR_LOCK_WRITE, "rwlock:W"},
        {SR_LOCK_READ, "rwsem:R"},
        {SR_LOCK_WRITE, "rwsem:W"},
        {SR_LOCK_RT, "rt-mutex"},
        {SR_LOCK_RT | SR_LOCK_READ, "rwlock-rt:R"},
        {SR_LOCK_RT | SR_LOCK_WRITE, "rwlock-rt:W"},
        {SR_LOCK_PERCPU | SR_LOCK_READ, "pcpu-sem:R"},
        {SR_LOCK_PERCPU | SR_LOCK_WRITE, "pcpu-sem:W"},
        {SR_LOCK_MUTEX, "mutex"},
        {SR_LOCK_MUTEX | SR_LOCK_SPIN, "mutex"},
    };

    for (size_t i = 0; i < SR_COUNT(types); i++)
        if (types[i].flags == flags)
            return types[i].name;
    return "unknown";
}
