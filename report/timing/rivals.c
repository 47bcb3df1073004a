#include "report/timing/rivals.h"

#include <string.h>

/* The last few turns on the CPU stand for the rest of a wait. */
#define MAX_USES 32
#define MAX_RIVALRIES 65536

static bool add(struct sr_map *rivalries, struct sr_rivalry_key key, struct sr_window span,
                int64_t ns, uint32_t tid)
{
    struct sr_rivalry *rivalry;

    if (rivalries->count == MAX_RIVALRIES && !sr_map_find(rivalries, &key))
        return true;
    rivalry = sr_map_put(rivalries, &key);
    if (!rivalry)
        return false;
    rivalry->ns = sr_add_ns(rivalry->ns, ns);
    rivalry->wall_ns += SR_MAX(SR_MIN(ns, span.to_ns - rivalry->until_ns), 0);
    rivalry->until_ns = SR_MAX(rivalry->until_ns, span.to_ns);
    rivalry->thread_bits |= UINT64_C(1) << tid % 64;
    return true;
}

bool sr_rivalries_add(struct sr_map *rivalries, const struct sr_cpu_log *cpu_log,
                      const struct sr_delay *delay, struct sr_window span, int64_t weight_ns)
{
    const struct sr_replay_cgroup *cgroup = delay->thread->cgroup;
    struct sr_use uses[MAX_USES];
    int64_t seen_ns = 0;
    size_t count = 0;

    if (!cgroup || weight_ns <= 0 || delay->thread->priority < SR_FIRST_FAIR_PRIORITY)
        return true;
    for (; count < MAX_USES && sr_cpu_log_use(cpu_log, delay->cpu, count, &uses[count]) &&
           uses[count].span.to_ns > span.from_ns;
         count++)
        seen_ns += sr_window_overlap(span, uses[count].span.from_ns, uses[count].span.to_ns);
    for (const struct sr_use *use = uses; use < uses + count; use++) {
        int64_t ns = sr_window_overlap(span, use->span.from_ns, use->span.to_ns);

        /* Weights mean nothing to a real-time thread. */
        if (ns && use->actor.cgroup && !sr_rank_is_urgent(use->actor.rank) &&
            !add(rivalries, (struct sr_rivalry_key){cgroup->path, use->actor.cgroup}, span,
                 (int64_t)((double)ns / (double)seen_ns * (double)SR_MIN(weight_ns, INT64_MAX / 2)),
                 use->actor.who.tid))
            return false;
    }
    return add(rivalries, (struct sr_rivalry_key){cgroup->path, 0}, span, weight_ns, 0);
}

bool sr_cgroup_settings_read(struct sr_cgroup_settings *settings, const struct sr_replay *replay)
{
    settings->list.count = 0;
    settings->scheduler = sr_replay_scheduler(replay);
    for (size_t i = 0; i < sr_replay_cgroup_count(replay); i++) {
        const struct sr_replay_cgroup *cgroup = sr_replay_cgroup_at(replay, i);

        if ((cgroup->quota_ns || cgroup->weight || cgroup->shares) &&
            !sr_array_push(&settings->list, *cgroup))
            return false;
    }
    return true;
}

bool sr_share_holds(const struct sr_share_of_cpu *share, const char *path)
{
    return path && strncmp(path, share->path, (size_t)share->length) == 0 &&
           (!path[share->length] || path[share->length] == '/');
}

static size_t competing_length(const char *path, const char *other)
{
    for (size_t at = 0; path[at] == '/' && other[at] == '/' && path[at + 1] && other[at + 1];) {
        size_t length = strcspn(path + at + 1, "/") + 1;

        if (strcspn(other + at + 1, "/") + 1 != length ||
            memcmp(path + at, other + at, length) != 0)
            return at + length;
        at += length;
    }
    return 0;
}

static struct sr_share_of_cpu share_of(const struct sr_cgroup_settings *settings,
                                       const struct sr_dict *dict, const char *path, size_t length)
{
    struct sr_share_of_cpu share = {.path = path, .length = (int)length};

    for (size_t i = 0; i < settings->list.count; i++) {
        const struct sr_replay_cgroup *cgroup = &settings->list.items[i];
        const char *other = sr_dict_string(dict, cgroup->path);

        if (!sr_share_holds(&share, other) || other[length])
            continue;
        share.quota_ns = (int64_t)SR_MIN(cgroup->quota_ns, INT64_MAX);
        share.period_ns = (int64_t)SR_MIN(cgroup->period_ns, INT64_MAX);
        share.weight = settings->scheduler ? 0 : cgroup->weight;
        share.shares = settings->scheduler ? 0 : cgroup->shares;
    }
    return share;
}

bool sr_find_competitors(const struct sr_cgroup_settings *settings, const struct sr_dict *dict,
                         const char *path, const char *other, struct sr_share_of_cpu out[2])
{
    if (!path || !other || !competing_length(path, other))
        return false;
    out[0] = share_of(settings, dict, path, competing_length(path, other));
    out[1] = share_of(settings, dict, other, competing_length(other, path));
    return true;
}
