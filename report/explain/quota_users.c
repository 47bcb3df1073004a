#include "report/explain/quota_users.h"

#include "base/units.h"
#include "report/replay/filter.h"
#include "report/words/phrase.h"

#include <string.h>

#define MAX_CGROUPS 3
#define MAX_NAMED 3
#define USUAL_PERIOD_NS (100 * SR_MS)

struct quota_user {
    int64_t ns;
    uint32_t index, name, tid; /* Of the last of its threads. */
    uint32_t thread_count;
};

struct usage {
    const struct sr_dict *dict;
    const char *path;
    struct sr_window period;
    struct sr_map by_name;
    int64_t total_ns;
};

static bool is_within(const char *path, const char *ancestor)
{
    return path && *ancestor && sr_cgroup_is_within(path, ancestor);
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    const struct usage *usage = context;
    const struct sr_thread *thread = interval->thread;
    int64_t ns = sr_window_overlap(usage->period, interval->start_ns, interval->end_ns);

    if (ns && interval->state == SR_RUNNING && thread->cgroup &&
        is_within(sr_dict_string(usage->dict, thread->cgroup->path), usage->path))
        *(int64_t *)thread->data += ns;
    return true;
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct usage *usage = context;
    const char *name = sr_dict_string(usage->dict, thread->name);
    int64_t ns = *(const int64_t *)thread->data;
    struct quota_user *user;

    if (!ns)
        return true;
    user = sr_map_put(&usage->by_name, &(uint64_t){sr_hash_bytes(name, name ? strlen(name) : 0)});
    if (!user)
        return false;
    if (thread->index >= user->index)
        *user = (struct quota_user){user->ns, thread->index, thread->name, thread->tid,
                                    user->thread_count};
    user->ns += ns;
    user->thread_count++;
    usage->total_ns += ns;
    return true;
}

static bool name_users(struct usage *usage, char **text)
{
    struct quota_user named[MAX_NAMED];
    struct sr_phrase phrase = {0};
    size_t count = 0;

    for (; count < MAX_NAMED; count++) {
        struct quota_user *most = NULL;

        for (size_t i = 0; i < usage->by_name.count; i++) {
            struct quota_user *user = sr_map_value_at(&usage->by_name, i);

            if (user->ns > (most ? most->ns : usage->total_ns / 20))
                most = user;
        }
        if (!most)
            break;
        named[count] = *most;
        most->ns = 0;
    }
    for (size_t i = 0; i < count; i++) {
        sr_say_joint(&phrase, i, count);
        sr_say_thread(&phrase, sr_dict_string(usage->dict, named[i].name), named[i].tid);
        sr_say(&phrase, " (");
        if (named[i].thread_count > 1)
            sr_say(&phrase, "%s threads, ", sr_show_count(named[i].thread_count).text);
        sr_say(&phrase, "%s)", sr_show_time(named[i].ns).text);
    }
    return sr_phrase_take(&phrase, text);
}

static bool find_users(struct sr_reader *reader, const char *path, struct sr_node *node,
                       struct sr_error *err)
{
    int64_t period_ns = node->period_ns && node->period_ns <= (uint64_t)SR_SECOND
                            ? (int64_t)node->period_ns
                            : USUAL_PERIOD_NS;
    /* Throttling ends with its period, unless a debt carries it through the next. */
    int64_t from_ns = node->longest.end_ns - period_ns < node->longest.start_ns
                          ? node->longest.end_ns - period_ns
                          : node->longest.start_ns - period_ns;
    struct usage usage = {
        .dict = sr_reader_dict(reader),
        .path = path,
        .period = {SR_MAX(from_ns, 0), SR_MIN(node->longest.end_ns, from_ns + 2 * period_ns)},
        .by_name = SR_MAP(uint64_t, struct quota_user),
    };
    const struct sr_observer observer = {.context = &usage,
                                         .thread_data_bytes = sizeof(int64_t),
                                         .releases_threads = true,
                                         .interval = on_interval,
                                         .gone = on_gone};
    struct sr_replay *replay = sr_replay_new(reader, &observer);
    bool ok = replay ? sr_replay_run(replay, usage.period, err) : sr_fail_memory(err);

    if (ok && !name_users(&usage, &node->quota_users))
        ok = sr_fail_memory(err);
    sr_replay_free(replay);
    sr_map_free(&usage.by_name);
    return ok;
}

bool sr_find_quota_users(struct sr_reader *reader, struct sr_tree *tree, int64_t min_ns,
                         struct sr_error *err)
{
    uint32_t done[MAX_CGROUPS] = {0};

    for (size_t round = 0; round < MAX_CGROUPS; round++) {
        struct sr_node *longest = NULL;
        const char *path;

        for (uint32_t id = 0; id < tree->nodes.count; id++) {
            const struct sr_node_key *key = sr_tree_key(tree, id);
            struct sr_node *node = sr_tree_node(tree, id);
            bool wanted = key->kind == SR_STEP_THROTTLED && key->detail && node->own_ns >= min_ns;

            for (size_t i = 0; i < round; i++)
                wanted = wanted && key->detail != done[i];
            if (wanted && (!longest || node->own_ns > longest->own_ns))
                longest = node;
        }
        if (!longest)
            break;
        done[round] = sr_tree_key(tree, longest->id)->detail;
        path = sr_dict_string(sr_reader_dict(reader), done[round]);
        if (path && !find_users(reader, path, longest, err))
            return false;
    }
    return true;
}
