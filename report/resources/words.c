#include "report/resources/words.h"

#include "base/units.h"

#define NOTABLE_PERCENT 10

static const char *text_or(const struct sr_dict *dict, uint32_t id, const char *otherwise)
{
    const char *text = sr_dict_string(dict, id);

    return text && *text ? text : otherwise;
}

static void say_cgroup(struct sr_phrase *phrase, const struct sr_dict *dict, uint32_t cgroup)
{
    const char *path = text_or(dict, cgroup, NULL);

    sr_say(phrase, path ? "Cgroup %s" : "A cgroup%s", path ? path : "");
}

static void say_rival(struct sr_phrase *phrase, const struct sr_dict *dict,
                      const struct sr_resource *resource)
{
    const struct sr_disk_user *rival = &resource->rival;
    const struct sr_traffic *traffic = &rival->traffic;
    const char *cgroup = text_or(dict, rival->cgroup, "/");
    bool reads = traffic->read_bytes > traffic->written_bytes / 10;
    bool writes = traffic->written_bytes > traffic->read_bytes / 10;

    if (rival->name)
        sr_say(phrase, rival->several ? "Processes named %s (such as pid %lu)" : "%s (pid %lu)",
               text_or(dict, rival->name, "?"), (unsigned long)rival->tgid);
    else if (!cgroup[1])
        sr_say(phrase, rival->kernel ? "Kernel threads" : "Kernel threads and earlier requests");
    if (cgroup[1])
        sr_say(phrase, rival->name ? " in cgroup %s" : "Cgroup %s", cgroup);
    sr_say(phrase, " %s filling %s, with ",
           (rival->name ? rival->several : !cgroup[1]) ? "were" : "was",
           text_or(dict, resource->device, "a disk"));
    if (reads)
        sr_say(phrase, "%s of reads%s", sr_show_size(traffic->read_bytes).text,
               writes ? " and " : "");
    if (writes)
        sr_say(phrase, "%s of writes", sr_show_size(traffic->written_bytes).text);
    if (!reads && !writes)
        sr_say(phrase, "%s flushes or discards", sr_show_count(traffic->count).text);
    sr_say(phrase, " in %s", sr_show_time(resource->window.to_ns - resource->window.from_ns).text);
}

static void say_io_limit(struct sr_phrase *phrase, const struct sr_dict *dict,
                         const struct sr_resource *resource)
{
    say_cgroup(phrase, dict, resource->cgroup);
    sr_say(phrase, " was at its I/O limit for %s %s: ",
           resource->limited_op == SR_BLOCK_READ ? "reading" : "writing to",
           text_or(dict, resource->device, "a disk"));
    if (resource->limit_bytes)
        sr_say(phrase, "%s%s", sr_show_size(resource->limit_bytes).text,
               resource->limit_ops ? " or " : "");
    if (resource->limit_ops)
        sr_say(phrase, "%s request%s", sr_show_count(resource->limit_ops).text,
               sr_plural(resource->limit_ops));
    sr_say(phrase, " a second");
}

static void say_shortage(struct sr_phrase *phrase, const struct sr_dict *dict,
                         const struct sr_resource *resource)
{
    if (resource->kind == SR_RESOURCE_HOST_MEMORY) {
        sr_say(phrase, "The host was short of memory");
        if (resource->host_bytes)
            sr_say(phrase, " (%s of %s available)", sr_show_size(resource->available_bytes).text,
                   sr_show_size(resource->host_bytes).text);
    } else {
        say_cgroup(phrase, dict, resource->cgroup);
        sr_say(phrase, resource->kind == SR_RESOURCE_MEMORY_HIGH ? " was over its memory.high"
                                                                 : " was at its memory limit");
        if (resource->limit_bytes)
            sr_say(phrase, " of %s", sr_show_size(resource->limit_bytes).text);
    }
    if (resource->stage_ns[SR_IN_SWAP] > resource->ns / 4)
        sr_say(phrase, ", so pages were swapped out and read back");
    else if (resource->rereads)
        sr_say(phrase, ", so pages were evicted and read again");
    else if (resource->reads)
        sr_say(phrase, ", so it had to reclaim a page for each that it read");
}

void sr_say_resource_cause(struct sr_phrase *phrase, const struct sr_dict *dict,
                           const struct sr_resource *resource)
{
    if (!resource->kind || (resource->kind == SR_RESOURCE_DEVICE && !resource->rival.traffic.count))
        return;
    sr_say_next(phrase, " ");
    if (resource->kind == SR_RESOURCE_DEVICE)
        say_rival(phrase, dict, resource);
    else if (resource->kind == SR_RESOURCE_IO_LIMIT)
        say_io_limit(phrase, dict, resource);
    else if (resource->kind == SR_RESOURCE_COMPACTION)
        sr_say(
            phrase,
            "The host's memory was compacted, for a large block such as a huge page or on request");
    else if (resource->kind == SR_RESOURCE_SWAP)
        sr_say(phrase, "Pages had been swapped out earlier");
    else
        say_shortage(phrase, dict, resource);
    sr_say(phrase, ".");
}

static void say_requests(struct sr_phrase *phrase, const struct sr_dict *dict,
                         const struct sr_resource *resource)
{
    const struct sr_traffic *own = &resource->own;
    const char *rival = text_or(dict, resource->rival.name, NULL);

    sr_say_next(phrase, " ");
    sr_say(phrase, "On %s, %s spent %s in the queue and %s on the device",
           text_or(dict, resource->device, "the disk"),
           own->count > 1 ? "the slowest request" : "the request",
           sr_show_time(own->slowest_queue_ns).text, sr_show_time(own->slowest_device_ns).text);
    if (rival)
        sr_say(phrase, ", among those of %s", rival);
}

void sr_say_resource_time(struct sr_phrase *phrase, const struct sr_dict *dict,
                          const struct sr_resource *resource)
{
    static const char *const uses[SR_IO_STAGES] = {
        [SR_IN_JOURNAL] = "on commits of the file system's journal",
        [SR_IN_DIRTY_PAGES] = "throttled for dirtying pages faster than they were written",
        [SR_IN_SWAP] = "swapping in",
        [SR_IN_MEMORY_HIGH] = "throttled for it",
        [SR_IN_RECLAIM] = "reclaiming memory",
    };
    bool has_begun = resource->kind == SR_RESOURCE_DEVICE && resource->own.count;
    bool has_share = false;

    if (has_begun)
        say_requests(phrase, dict, resource);
    for (size_t stage = SR_IN_JOURNAL; stage < SR_IO_STAGES; stage++) {
        int percent = sr_percent(resource->stage_ns[stage], resource->ns);

        if (percent < NOTABLE_PERCENT ||
            (stage == SR_IN_RECLAIM && resource->kind == SR_RESOURCE_COMPACTION))
            continue;
        sr_say_next(phrase, has_share ? ", and " : has_begun ? "; " : " ");
        sr_say(phrase, has_share ? "%d%% %s" : "%d%% of the waiting was spent %s", percent,
               stage == SR_IN_MEMORY_HIGH && resource->kind != SR_RESOURCE_MEMORY_HIGH
                   ? "throttled by memory.high"
                   : uses[stage]);
        has_begun = has_share = true;
    }
    if (has_begun)
        sr_say(phrase, ".");
}

static void write_rival(const struct sr_disk_user *rival, const struct sr_dict *dict,
                        struct sr_json *json)
{
    if (!rival->traffic.count) {
        sr_json_null(json, "filled_by");
        return;
    }
    sr_json_object(json, "filled_by");
    sr_json_int_if(json, "tgid", rival->tgid != SR_NO_TID, rival->tgid);
    sr_json_text(json, "name", sr_dict_string(dict, rival->name));
    sr_json_text(json, "cgroup", sr_dict_string(dict, rival->cgroup));
    sr_json_uint(json, "read_bytes", rival->traffic.read_bytes);
    sr_json_uint(json, "written_bytes", rival->traffic.written_bytes);
    sr_json_end(json);
}

void sr_resource_write_json(const struct sr_resource *resource, const struct sr_dict *dict,
                            struct sr_json *json)
{
    static const char *const keys[SR_IO_STAGES] = {NULL,      "journal_ns",     "dirty_pages_ns",
                                                   "swap_ns", "memory_high_ns", "reclaim_ns"};
    int64_t count = (int64_t)resource->own.count;

    if (!resource->kind) {
        sr_json_null(json, "resource");
        return;
    }
    sr_json_object(json, "resource");
    sr_json_text(json, "kind", sr_resource_names[resource->kind]);
    sr_json_text(json, "device", sr_dict_string(dict, resource->device));
    sr_json_text(json, "cgroup", sr_dict_string(dict, resource->cgroup));
    sr_json_int_if(json, "limit_bytes", resource->limit_bytes,
                   (int64_t)SR_MIN(resource->limit_bytes, (uint64_t)INT64_MAX));
    sr_json_int_if(json, "limit_ops", resource->limit_ops, resource->limit_ops);
    sr_json_int_if(json, "mean_queue_ns", count, resource->own.queue_ns / SR_MAX(count, 1));
    sr_json_int_if(json, "mean_device_ns", count, resource->own.device_ns / SR_MAX(count, 1));
    sr_json_int(json, "total_ns", resource->ns);
    for (size_t stage = SR_IN_JOURNAL; stage < SR_IO_STAGES; stage++)
        sr_json_int(json, keys[stage], resource->stage_ns[stage]);
    write_rival(&resource->rival, dict, json);
    sr_json_end(json);
}
