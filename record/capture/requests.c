/* The capture's side of --request: its probes, its records, and the requests that stay open. */
#include "record/capture/state.h"

#include "bpf/requests.h"
#include "record/requests/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#define SCAN_BATCH 1024
/* By then the trace knows of the thread that began it. */
#define SETTLED_NS SR_SECOND
/* A program that forgets to end requests must not fill the table for good. */
#define FORGOTTEN_NS (10 * SR_SECOND)

size_t sr_translate_request_begin(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_request *raw = (const void *)record->head;

    events->request = (struct sr_request_mark){.tid = record->head->subject,
                                               .serial = raw->serial,
                                               .name = raw->name,
                                               .flags = record->head->flags,
                                               .id_low = (uint32_t)raw->id,
                                               .id_high = (uint32_t)(raw->id >> 32)};
    return 1;
}

size_t sr_translate_request_step(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_pair *raw = (const void *)record->head;

    events->request = (struct sr_request_mark){
        .tid = record->head->subject, .serial = raw->first, .step = raw->second};
    return 1;
}

static uint32_t add_name(void *capture, const char *name)
{
    return sr_names_lasting(&((struct sr_capture *)capture)->names, name);
}

static void warn(void *capture, const char *message)
{
    sr_capture_warn(capture, "%s", message);
}

bool sr_requests_plan(struct sr_capture *capture, uint32_t map_entries, struct sr_error *err)
{
    const struct sr_probes_options options = {.specs = capture->options.requests,
                                              .spec_count = capture->options.request_count,
                                              .object = capture->bpf.object,
                                              .map_entries = map_entries,
                                              .add_name = add_name,
                                              .warn = warn,
                                              .context = capture};

    if (!options.spec_count)
        return true;
    capture->header.classes |= SR_CLASS_REQUEST;
    return sr_probes_open(&options, &capture->probes, err);
}

static bool is_alive(const struct sr_capture *capture, uint32_t tid)
{
    return capture->drain.living->words[tid % SR_MAX_TIDS / 64] >> tid % 64 & 1;
}

struct scan {
    int fd;
    int64_t now_ns;
    bool is_crowded;
};

static bool check_request(struct sr_capture *capture, const struct scan *scan,
                          const struct sr_request_key *key, const struct sr_open_request *open,
                          struct sr_error *err)
{
    int64_t limit_ns = capture->options.trigger_ns[SR_TRIGGER_REQUEST];
    int64_t age_ns = scan->now_ns - (int64_t)open->since_ns;
    bool is_orphan = !is_alive(capture, key->owner) && !is_alive(capture, open->tid);
    const struct sr_raw_trigger stall = {
        .time_ns = (uint64_t)scan->now_ns,
        .wait = {.since_ns = open->since_ns, .kind = SR_TRIGGER_REQUEST},
        .tid = open->tid};

    if (age_ns > (is_orphan ? SETTLED_NS : scan->is_crowded ? FORGOTTEN_NS : INT64_MAX))
        return bpf_map_delete_elem(scan->fd, key) != 0 ||
               sr_capture_store(capture,
                                (struct sr_event){.time_ns = scan->now_ns,
                                                  .type = SR_EVENT_REQUEST_END,
                                                  .request = {.tid = open->tid,
                                                              .serial = open->serial,
                                                              .step = SR_REQUEST_ABANDONED}},
                                err);
    return is_orphan || !limit_ns || age_ns <= limit_ns ||
           sr_array_push(&capture->long_waits,
                         (struct sr_tripped_wait){.found = stall, .is_going = true}) ||
           sr_fail_memory(err);
}

bool sr_requests_scan(struct sr_capture *capture, int64_t now_ns, struct sr_error *err)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(capture->bpf.object, "sr_requests");
    const struct scan scan = {bpf_map__fd(map), now_ns,
                              capture->open_requests > bpf_map__max_entries(map) / 4 * 3};
    struct sr_open_request open[SCAN_BATCH];
    struct sr_request_key keys[SCAN_BATCH];
    uint32_t bucket = 0;

    sr_probes_tell(capture->probes);
    capture->open_requests = 0;
    for (bool has_more = true; has_more;) {
        uint32_t count = SCAN_BATCH;

        has_more = bpf_map_lookup_batch(scan.fd, &bucket, &bucket, keys, open, &count, NULL) == 0;
        if (!has_more && errno != ENOENT)
            return sr_fail_errno(err, "cannot read the open requests");
        capture->open_requests += count;
        for (uint32_t i = 0; i < count; i++)
            if (!check_request(capture, &scan, &keys[i], &open[i], err))
                return false;
    }
    return true;
}
