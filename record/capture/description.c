#include "record/capture/description.h"

#include "base/array.h"
#include "record/host/machine.h"

#include <string.h>

#define NO_QUOTA UINT64_MAX
#define DEFAULT_SHARES 1024
#define DEFAULT_WEIGHT 100
#define UNKNOWN_ANCESTORS "/..."

struct level {
    struct sr_raw_cgroup_level raw;
    const char *name;
    size_t name_bytes;
};

struct lineage {
    struct level levels[SR_MAX_CGROUP_DEPTH]; /* From the leaf up. */
    size_t depth;
    bool too_deep, unified;
    uint32_t account;
};

static void read_lineage(const struct sr_raw_description *raw, size_t offset, size_t size,
                         struct lineage *lineage)
{
    lineage->depth = 0;
    lineage->account = raw->account;
    lineage->too_deep = raw->head.flags & SR_DESCRIBE_TOO_DEEP;
    lineage->unified = raw->head.flags & SR_DESCRIBE_UNIFIED;
    while (offset + sizeof(struct sr_raw_cgroup_level) < size &&
           lineage->depth < SR_MAX_CGROUP_DEPTH) {
        struct level *level = &lineage->levels[lineage->depth++];

        memcpy(&level->raw, raw->data + offset, sizeof(level->raw));
        offset += sizeof(level->raw);
        level->name = (const char *)raw->data + offset;
        level->name_bytes = strnlen(level->name, SR_MIN(size - offset, SR_CGROUP_NAME_BYTES - 1));
        offset += level->name_bytes + 1;
    }
}

static void set_weight(struct sr_cgroup *cgroup, uint64_t raw_shares, bool unified)
{
    uint32_t shares = (uint32_t)(raw_shares / DEFAULT_SHARES);

    cgroup->weight = cgroup->shares = 0;
    if (!shares || shares == DEFAULT_SHARES)
        return;
    if (unified)
        cgroup->weight = SR_MAX((shares * DEFAULT_WEIGHT + DEFAULT_SHARES / 2) / DEFAULT_SHARES, 1);
    else
        cgroup->shares = shares;
}

/* Adds an event for each level whose quota or weight is news, and returns the leaf's path. */
static uint32_t describe_cgroups(struct sr_names *names, const struct lineage *lineage,
                                 struct sr_event *events, size_t *count)
{
    char path[sizeof(UNKNOWN_ANCESTORS) + SR_MAX_CGROUP_DEPTH * SR_CGROUP_NAME_BYTES] =
        UNKNOWN_ANCESTORS;
    size_t length = lineage->too_deep ? strlen(UNKNOWN_ANCESTORS) : 0;
    struct sr_cgroup cgroup = {0};

    if (!lineage->depth)
        return sr_names_string(names, SR_ACCOUNT_KERNEL, "/", 1);
    for (size_t i = lineage->depth; i-- > 0;) {
        const struct level *level = &lineage->levels[i];

        path[length++] = '/';
        memcpy(path + length, level->name, level->name_bytes);
        length += level->name_bytes;
        cgroup.quota_ns = level->raw.quota_ns == NO_QUOTA ? 0 : level->raw.quota_ns;
        cgroup.period_ns = level->raw.period_ns;
        set_weight(&cgroup, level->raw.shares, lineage->unified);
        /* An ancestor with neither matters only if it had one. */
        cgroup.path = i && !cgroup.quota_ns && !cgroup.weight && !cgroup.shares
                          ? sr_names_find(names, path, length)
                          : sr_names_string(names, lineage->account, path, length);
        if (cgroup.path && sr_names_quota_is_news(names, &cgroup))
            events[(*count)++] = (struct sr_event){.type = SR_EVENT_CGROUP, .cgroup = cgroup};
    }
    return cgroup.path;
}

static struct sr_event describe_identity(const struct sr_describer *describer,
                                         const struct sr_raw_description *raw)
{
    uint32_t flags = (raw->head.flags & SR_DESCRIBE_KERNEL ? SR_THREAD_KERNEL : 0) |
                     (raw->tgid == describer->recorder_tgid ? SR_THREAD_RECORDER : 0);

    return (struct sr_event){.type =
                                 raw->head.type == SR_EVENT_FORK ? SR_EVENT_FORK : SR_EVENT_THREAD,
                             .thread = {.tid = raw->head.subject,
                                        .tgid = raw->tgid,
                                        .parent_tid = raw->parent_tid ? raw->parent_tid : SR_NO_TID,
                                        .name = sr_names_string(describer->names, raw->account,
                                                                raw->name, sizeof(raw->name)),
                                        .flags = flags}};
}

static uint32_t describe_cpus(const struct sr_describer *describer,
                              const struct sr_raw_description *raw, size_t offset)
{
    char list[SR_CPU_LIST_BYTES];

    sr_show_cpu_mask(raw->data + offset, describer->cpu_count, list);
    return sr_names_string(describer->names, raw->account, list, sizeof(list));
}

static struct sr_event describe_attributes(const struct sr_describer *describer,
                                           const struct sr_raw_description *raw, uint32_t cgroup)
{
    return (struct sr_event){
        .type = SR_EVENT_ATTRIBUTES,
        .attributes = {
            .tid = raw->head.subject,
            .priority = raw->priority,
            .policy = raw->policy,
            .affinity = describe_cpus(describer, raw, 0),
            .cgroup = cgroup,
            .boost = (uint32_t)SR_MAX(raw->own_priority - raw->priority, 0),
            .cpuset = raw->head.flags & SR_DESCRIBE_CPUSET
                          ? describe_cpus(describer, raw, sr_affinity_bytes(describer->cpu_count))
                          : 0}};
}

size_t sr_describe(const struct sr_describer *describer, const struct sr_raw_description *raw,
                   size_t size, struct sr_event events[SR_DESCRIPTION_EVENTS])
{
    bool is_refill = raw->head.type == SR_EVENT_REFILL;
    size_t masks = is_refill ? 0 : raw->head.flags & SR_DESCRIBE_CPUSET ? 2 : 1;
    size_t levels_offset = masks * sr_affinity_bytes(describer->cpu_count);
    struct lineage lineage;
    size_t count = 0;
    uint32_t cgroup;

    if (size < sizeof(*raw) + levels_offset)
        return 0;
    read_lineage(raw, levels_offset, size - sizeof(*raw), &lineage);
    if (raw->head.flags & SR_DESCRIBE_IDENTITY)
        events[count++] = describe_identity(describer, raw);
    cgroup = describe_cgroups(describer->names, &lineage, events, &count);
    events[count++] = is_refill ? (struct sr_event){.type = SR_EVENT_REFILL, .refill = {cgroup}}
                                : describe_attributes(describer, raw, cgroup);
    return count;
}
