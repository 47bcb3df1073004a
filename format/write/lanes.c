#include "format/write/lanes.h"

/* Below this, entropy tables of its own would cost a group more than they save. */
#define MIN_OWN_CHUNK_EVENTS 4096
#define SHARED_CHUNK_EVENTS 32768
/* Below this, waking other threads costs more than it saves. */
#define MIN_PARALLEL_EVENTS 32768

bool sr_lanes_init(struct sr_lanes *lanes, struct sr_parallel parallel, int compression_level)
{
    if (!parallel.run || !parallel.lanes)
        parallel = (struct sr_parallel){.lanes = 1};
    lanes->parallel = parallel;
    lanes->lanes = calloc(parallel.lanes, sizeof(*lanes->lanes));
    for (unsigned i = 0; lanes->lanes && i < parallel.lanes; i++) {
        lanes->lanes[i].packer = sr_packer_new(compression_level);
        if (!lanes->lanes[i].packer)
            return false;
    }
    return lanes->lanes != NULL;
}

void sr_lanes_free(struct sr_lanes *lanes)
{
    for (unsigned i = 0; lanes->lanes && i < lanes->parallel.lanes; i++) {
        struct sr_encoder_lane *lane = &lanes->lanes[i];

        sr_buffer_free(&lane->chunks);
        sr_buffer_free(&lane->body.buffer);
        sr_planes_free(&lane->own.out);
        sr_planes_free(&lane->shared.out);
        sr_array_free(&lane->encoder.references);
        sr_array_free(&lane->picker.picks);
        ZSTD_freeCCtx(lane->packer);
    }
    free(lanes->lanes);
}

size_t sr_spans_count_events(const sr_span_list *spans)
{
    size_t count = 0;

    for (size_t i = 0; i < spans->count; i++)
        count += spans->items[i].count;
    return count;
}

static void pack(struct sr_encoder_lane *lane, struct sr_bundle *bundle, struct sr_chunk chunk,
                 uint32_t cpu)
{
    if (!bundle->events)
        return;
    chunk.cpu = cpu;
    chunk.count = bundle->events;
    bundle->events = 0;
    sr_planes_put(&bundle->out, &lane->body);
    sr_chunk_put(&lane->chunks, chunk, &lane->body, lane->packer);
}

static bool encode_span(struct sr_lanes *lanes, struct sr_encoder_lane *lane, struct sr_span span)
{
    const struct sr_chunk round = lanes->round;
    struct sr_bundle *bundle = span.count < MIN_OWN_CHUNK_EVENTS ? &lane->shared : &lane->own;

    /* Even parts, so that no small tail is left over. */
    for (size_t parts = (span.count - 1) / SR_GROUP_EVENTS + 1; parts; parts--) {
        struct sr_span group = {span.events, span.count / parts};

        if (!sr_encode_group(&lane->encoder, group, bundle, &lane->error))
            return false;
        if (!round.checkpoint && !sr_picker_add(&lane->picker, group))
            return sr_fail_memory(&lane->error);
        if (!round.checkpoint)
            sr_loss_count(&lane->loss, &lanes->loss_context, group.events, group.count);
        pack(lane, &lane->own, round, group.events->cpu);
        span.events += group.count;
        span.count -= group.count;
    }
    if (lane->shared.events >= SHARED_CHUNK_EVENTS)
        pack(lane, &lane->shared, round, SR_SHARED_CHUNK);
    return true;
}

static void run_lane(void *argument, unsigned index)
{
    struct sr_lanes *lanes = argument;
    struct sr_encoder_lane *lane = &lanes->lanes[index];

    lane->chunks.size = 0;
    lane->loss = (struct sr_loss){0};
    sr_encoder_forget_references(&lane->encoder);
    for (size_t i = lane->first_span; i < lane->end_span && !lane->failed; i++)
        lane->failed = !encode_span(lanes, lane, lanes->spans->items[i]);
    pack(lane, &lane->shared, lanes->round, SR_SHARED_CHUNK);
    if (lane->chunks.failed || !sr_picker_flush(&lane->picker))
        lane->failed = !sr_fail_memory(&lane->error);
}

/* Gives the first `working` lanes neighbouring CPUs, with about as many events each. */
static void share_out(struct sr_lanes *lanes, unsigned working, size_t events)
{
    size_t span = 0, given = 0;

    for (unsigned i = 0; i < lanes->parallel.lanes; i++) {
        size_t due = i + 1 < working ? events / working * (i + 1) : events;

        lanes->lanes[i].first_span = span;
        for (; span < lanes->spans->count && given + lanes->spans->items[span].count / 2 < due;
             span++)
            given += lanes->spans->items[span].count;
        lanes->lanes[i].end_span = span;
    }
}

bool sr_lanes_encode(struct sr_lanes *lanes, const sr_span_list *spans, struct sr_chunk round,
                     struct sr_error *err)
{
    size_t events = sr_spans_count_events(spans);
    unsigned working = events < MIN_PARALLEL_EVENTS ? 1 : lanes->parallel.lanes;

    lanes->spans = spans;
    lanes->round = round;
    lanes->round.kind = SR_CHUNK_GROUPS;
    share_out(lanes, working, events);
    if (working > 1)
        lanes->parallel.run(lanes->parallel.context, run_lane, lanes);
    for (unsigned i = 0; i < lanes->parallel.lanes; i++) {
        if (working == 1)
            run_lane(lanes, i);
        if (lanes->lanes[i].failed) {
            *err = lanes->lanes[i].error;
            return false;
        }
    }
    return true;
}
