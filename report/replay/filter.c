#include "report/replay/filter.h"

#include "base/units.h"
#include "format/limits.h"

#include <string.h>

static bool add_range(void *context, uint32_t first, uint32_t last, struct sr_error *err)
{
    sr_id_set *set = context;

    return sr_array_push(set, (struct sr_id_range){first, last}) || sr_fail_memory(err);
}

bool sr_id_set_parse(sr_id_set *set, const char *text, uint32_t max, struct sr_error *err)
{
    return sr_parse_list(text, max, add_range, set, err);
}

static bool selects(const sr_id_set *set, uint32_t id)
{
    for (size_t i = 0; i < set->count; i++)
        if (id >= set->items[i].first && id <= set->items[i].last)
            return true;
    return set->count == 0;
}

void sr_filter_free(struct sr_filter *filter)
{
    sr_array_free(&filter->cpus);
    sr_array_free(&filter->tgids);
    sr_array_free(&filter->tids);
    sr_array_free(&filter->names);
    sr_array_free(&filter->excluded);
    sr_array_free(&filter->cgroups);
}

bool sr_filter_names_threads(const struct sr_filter *filter)
{
    return filter->tgids.count || filter->tids.count || filter->names.count ||
           filter->cgroups.count;
}

bool sr_filter_picks_threads(const struct sr_filter *filter)
{
    return sr_filter_names_threads(filter) || filter->excluded.count;
}

bool sr_filter_has_cpu(const struct sr_filter *filter, uint32_t cpu)
{
    return selects(&filter->cpus, cpu);
}

bool sr_filter_has_ids(const struct sr_filter *filter, uint32_t tid, uint32_t tgid)
{
    return selects(&filter->tids, tid) && selects(&filter->tgids, tgid);
}

static bool names_any(const char *const *patterns, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(patterns[i], name) == 0 || sr_glob_matches(patterns[i], name))
            return true;
    return false;
}

bool sr_filter_has_name(const struct sr_filter *filter, const char *name)
{
    return !filter->names.count || names_any(filter->names.items, filter->names.count, name);
}

bool sr_filter_excludes(const struct sr_filter *filter, const char *name)
{
    return names_any(filter->excluded.items, filter->excluded.count, name);
}

bool sr_cgroup_is_within(const char *path, const char *ancestor)
{
    path += strspn(path, "/");
    ancestor += strspn(ancestor, "/");

    size_t size = strlen(ancestor);

    while (size && ancestor[size - 1] == '/')
        size--;
    return size == 0 || (strncmp(path, ancestor, size) == 0 && (!path[size] || path[size] == '/'));
}

/* People paste the cgroup's folder, and the trace holds its path below the mount point. */
static const char *below_mount(const char *folder)
{
    static const char *const mounts[] = {"/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/cpu",
                                         "/sys/fs/cgroup"};

    for (size_t i = 0; i < SR_COUNT(mounts); i++)
        if (*folder == '/' && folder[1] != '/' && sr_cgroup_is_within(folder, mounts[i]))
            return folder + strlen(mounts[i]);
    return folder;
}

bool sr_filter_has_cgroup(const struct sr_filter *filter, const char *path)
{
    for (size_t i = 0; path && i < filter->cgroups.count; i++) {
        const char *wanted = below_mount(filter->cgroups.items[i]);

        if (sr_cgroup_is_within(path, wanted) || sr_glob_matches(wanted, path))
            return true;
    }
    return filter->cgroups.count == 0;
}

struct cpu_search {
    uint32_t cpu;
    bool found;
};

static bool match_range(void *context, uint32_t first, uint32_t last, struct sr_error *err)
{
    struct cpu_search *search = context;

    (void)err;
    search->found |= search->cpu >= first && search->cpu <= last;
    return true;
}

bool sr_affinity_allows(const char *affinity, uint32_t cpu)
{
    struct cpu_search search = {.cpu = cpu};
    struct sr_error ignored;

    return !affinity || !sr_parse_list(affinity, SR_MAX_CPUS, match_range, &search, &ignored) ||
           search.found;
}
