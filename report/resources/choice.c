/* Chooses the one resource that most of the waiting leads to, and whoever filled its disk. */
#include "base/units.h"
#include "report/replay/histogram.h"
#include "report/resources/tallies.h"
#include "report/waits/thresholds.h"

#include <string.h>

const char *const sr_resource_names[] = {"none",        "device",      "io_limit",   "memory_limit",
                                         "memory_high", "host_memory", "compaction", "swap"};

/* What evicted the subjects' pages, if anything is seen to have. */
static struct sr_candidate_key shortage_of(const struct sr_resource_tallies *tallies, bool swaps)
{
    const struct sr_paging *paging = &tallies->paging_near;
    const struct sr_reclaim *reclaim = &tallies->reclaim_near;
    bool is_low = paging->available_bytes < paging->total_bytes / SR_SHORT_OF_MEMORY_RATIO;

    if (reclaim->tid)
        return (struct sr_candidate_key){sr_resource_of_reclaim(reclaim->kind),
                                         .cgroup = reclaim->cgroup};
    if ((paging->evicted_bytes != 0) + swaps + is_low >= 2)
        return (struct sr_candidate_key){.kind = SR_RESOURCE_HOST_MEMORY};
    return (struct sr_candidate_key){.kind = swaps ? SR_RESOURCE_SWAP : SR_RESOURCE_NONE};
}

static bool is_much_of_reading(const struct sr_resource_tallies *tallies, uint64_t bytes)
{
    return bytes && bytes >= tallies->read_near_bytes / SR_REREAD_RATIO;
}

/* A file that is read once would have been waited for with any amount of memory. But a map whose
 * every fault evicts a page does not fit, whether or not the kernel still remembers the evicted. */
static bool blame_evictions(struct sr_resource_tallies *tallies)
{
    bool rereads = is_much_of_reading(tallies, tallies->paging_near.reread_bytes);
    bool evicts = is_much_of_reading(tallies, tallies->freed_near_bytes);
    struct sr_candidate_key key = shortage_of(tallies, tallies->stage_ns[SR_IN_SWAP]);
    struct sr_candidate_tally *shortage;
    int64_t ns = 0, reading_ns = 0;

    for (size_t i = 0; key.kind && i < tallies->candidates.count; i++) {
        struct sr_candidate_tally *tally = sr_map_value_at(&tallies->candidates, i);
        int64_t part_ns = rereads && key.kind != SR_RESOURCE_SWAP ? tally->reading_ns
                          : evicts                                ? tally->faulting_ns
                                                                  : 0;

        reading_ns = sr_add_ns(reading_ns, part_ns);
        part_ns = sr_add_ns(part_ns, tally->swapping_ns);
        tally->ns -= part_ns;
        ns = sr_add_ns(ns, part_ns);
    }
    if (!ns)
        return true;
    shortage = sr_map_put(&tallies->candidates, &key);
    if (shortage) {
        shortage->ns = sr_add_ns(shortage->ns, ns);
        shortage->reading_ns = reading_ns;
    }
    return shortage != NULL;
}

static uint64_t load_of(const struct sr_traffic *traffic)
{
    return traffic->read_bytes + traffic->written_bytes + traffic->count * SR_REQUEST_LOAD_BYTES;
}

static void find_rival(const struct sr_resource_tallies *tallies, int64_t waited_ns,
                       struct sr_resource *out)
{
    int64_t span_ns = SR_MIN(waited_ns, out->window.to_ns - out->window.from_ns);
    const struct sr_user_tally *most = NULL;
    uint64_t own = 0, all = 0, most_load = 0;
    uint32_t subject_tgid = 0;

    for (size_t i = 0; i < tallies->users.count; i++) {
        const struct sr_user_key *key = sr_map_key_at(&tallies->users, i);
        const struct sr_user_tally *tally = sr_map_value_at(&tallies->users, i);
        uint64_t load = key->device == out->device ? load_of(&tally->user.traffic) : 0;

        all += load;
        own += key->subject_tgid ? load : 0;
        if (tally->is_known && load > most_load) {
            most = tally;
            most_load = load;
            subject_tgid = key->subject_tgid;
        }
    }
    own -= subject_tgid ? most_load : 0;
    if (!most || most_load / SR_RIVAL_RATIO < SR_MAX(own, SR_LEAST_RIVAL_BYTES) ||
        most_load < all / 3)
        return;
    if (subject_tgid)
        out->flooding_tgid = own && most_load / (2 * SR_RIVAL_RATIO) >= own ? subject_tgid : 0;
    else if (most->in_flight_ns >= span_ns / 2)
        out->rival = most->user;
}

bool sr_resource_conclude(struct sr_resource_tallies *tallies, struct sr_window window,
                          struct sr_resource *out)
{
    const struct sr_candidate_tally *best = NULL;
    struct sr_candidate_key key = {0};

    *out = (struct sr_resource){.window = window};
    if (!blame_evictions(tallies))
        return false;
    for (size_t stage = 0; stage < SR_IO_STAGES; stage++)
        out->ns = sr_add_ns(out->ns, tallies->stage_ns[stage]);
    for (size_t i = 0; i < tallies->candidates.count; i++) {
        const struct sr_candidate_key *its_key = sr_map_key_at(&tallies->candidates, i);
        const struct sr_candidate_tally *tally = sr_map_value_at(&tallies->candidates, i);

        if ((its_key->kind != SR_RESOURCE_DEVICE || its_key->device) &&
            tally->ns > (best ? best->ns : out->ns / SR_MINOR_RATIO)) {
            best = tally;
            key = *its_key;
        }
    }
    memcpy(out->stage_ns, tallies->stage_ns, sizeof(out->stage_ns));
    if (!best)
        return true;
    out->kind = (enum sr_resource_kind)key.kind;
    out->device = key.device;
    out->cgroup = key.cgroup;
    out->limited_op = key.op;
    out->limit_bytes = best->limit_bytes;
    out->limit_ops = best->limit_ops;
    out->host_bytes = tallies->paging_near.total_bytes;
    out->available_bytes = tallies->paging_near.available_bytes;
    out->reads = key.kind != SR_RESOURCE_DEVICE && best->reading_ns > best->ns / 4;
    out->rereads = out->reads && is_much_of_reading(tallies, tallies->paging_near.reread_bytes);
    out->own = best->awaited;
    if (key.kind == SR_RESOURCE_DEVICE)
        find_rival(tallies, best->ns, out);
    return true;
}
