#include "record/output/output.h"

#include "record/host/clock.h"
#include "record/host/thread.h"

/* Bounds what a crash of the host costs, and the last flush. Ext4 commits as often by itself,
 * so this adds little to the disk traffic of the host under study. */
#define SYNC_INTERVAL_NS (5 * SR_SECOND)

/* The part of the queue's size that is kept again after it is written. */
#define RECENT_SHARE 8

/* More than a closing index takes. */
#define INDEX_BYTES 512
#define INDEX_BYTES_PER_SEGMENT 32

struct sr_trace_output {
    struct sr_destination destination; /* The worker's, once that has started. */
    uint64_t max_bytes, queue_bytes;
    struct sr_thread_handle worker;

    /* With max_bytes only. */
    struct sr_outline taken;
    size_t largest_round_bytes;
    bool cut; /* A round did not fit. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    struct sr_kept_block *first, *last;
    struct sr_output_totals totals;
    struct sr_whereabouts whereabouts;
    bool ending, failed;
    struct sr_error failure;
};

bool sr_output_open(const struct sr_output_options *options, struct sr_trace_output **out,
                    struct sr_error *err)
{
    struct sr_trace_output *output = calloc(1, sizeof(*output));
    struct sr_file *file;

    if (!output)
        return sr_fail_memory(err);
    output->max_bytes = options->max_bytes;
    output->queue_bytes = options->queue_bytes;
    pthread_mutex_init(&output->lock, NULL);
    pthread_cond_init(&output->changed, NULL);
    if (!sr_file_open(options->path, options->owner, &file, err)) {
        sr_output_free(output);
        return false;
    }
    output->destination =
        (struct sr_destination){.path = options->path,
                                .owner = options->owner,
                                .recent_bytes = options->queue_bytes / RECENT_SHARE};
    sr_destination_take(&output->destination, file);
    output->whereabouts = output->destination.whereabouts;
    *out = output;
    return true;
}

void sr_output_free(struct sr_trace_output *output)
{
    if (!output || !sr_output_drain(output, 0))
        return;
    for (struct sr_kept_block *kept = output->first, *next; kept; kept = next) {
        next = kept->next;
        sr_block_release(kept);
    }
    sr_outline_free(&output->taken);
    sr_destination_free(&output->destination);
    pthread_cond_destroy(&output->changed);
    pthread_mutex_destroy(&output->lock);
    free(output);
}

/* The oldest block, which stays queued, or NULL at the end. */
static struct sr_kept_block *await_block(struct sr_trace_output *output)
{
    struct sr_kept_block *kept;

    pthread_mutex_lock(&output->lock);
    while (!output->first && !output->ending)
        pthread_cond_wait(&output->changed, &output->lock);
    kept = output->first;
    pthread_mutex_unlock(&output->lock);
    return kept;
}

static void share_progress(struct sr_trace_output *output)
{
    pthread_mutex_lock(&output->lock);
    output->whereabouts = output->destination.whereabouts;
    output->totals.written = output->whereabouts.written;
    output->totals.mishaps = output->whereabouts.mishaps;
    output->totals.wants_segment = sr_destination_wants_segment(&output->destination);
    pthread_mutex_unlock(&output->lock);
}

static void retire_block(struct sr_trace_output *output, struct sr_kept_block *kept)
{
    pthread_mutex_lock(&output->lock);
    output->first = kept->next;
    output->totals.queued_bytes -= sr_block_memory_bytes(kept);
    pthread_mutex_unlock(&output->lock);
    sr_block_release(kept);
}

static bool check_file(struct sr_trace_output *output, bool thorough, struct sr_error *err)
{
    bool is_kept = sr_destination_check(&output->destination, thorough, err);

    share_progress(output);
    return is_kept;
}

/* Checks first, so as never to write into what has become someone else's file. */
static bool write_block(struct sr_trace_output *output, const struct sr_output_block *block,
                        struct sr_error *err)
{
    struct sr_destination *to = &output->destination;

    if (!check_file(output, false, err) || !sr_destination_write(to, block, err) ||
        !sr_destination_publish(to, err))
        return false;
    share_progress(output);
    return true;
}

static bool write_blocks(struct sr_trace_output *output, struct sr_error *err)
{
    int64_t synced_ns = sr_clock_now_ns();
    struct sr_kept_block *kept;

    while ((kept = await_block(output))) {
        if (!write_block(output, &kept->block, err))
            return false;
        retire_block(output, kept);
        if (sr_clock_now_ns() - synced_ns >= SYNC_INTERVAL_NS) {
            if (!sr_file_sync(output->destination.file, err))
                return false;
            synced_ns = sr_clock_now_ns();
        }
    }
    return sr_file_sync(output->destination.file, err) && check_file(output, true, err);
}

static void *run_worker(void *context)
{
    struct sr_trace_output *output = context;
    struct sr_error err;

    if (write_blocks(output, &err))
        return NULL;
    pthread_mutex_lock(&output->lock);
    output->failed = true;
    output->failure = err;
    pthread_mutex_unlock(&output->lock);
    return NULL;
}

bool sr_output_start(struct sr_trace_output *output, struct sr_error *err)
{
    return sr_thread_begin(&output->worker, "rec-output", run_worker, output, err);
}

bool sr_output_check(struct sr_trace_output *output, struct sr_error *err)
{
    bool failed;

    pthread_mutex_lock(&output->lock);
    failed = output->failed;
    if (failed)
        *err = output->failure;
    pthread_mutex_unlock(&output->lock);
    return !failed;
}

static bool enqueue(void *context, const struct sr_output_block *block, struct sr_error *err)
{
    struct sr_trace_output *output = context;
    struct sr_kept_block *kept;

    if (!sr_output_check(output, err))
        return false;
    kept = sr_block_keep(block);
    if (!kept)
        return sr_fail_memory(err);
    pthread_mutex_lock(&output->lock);
    if (output->first)
        output->last->next = kept;
    else
        output->first = kept;
    output->last = kept;
    output->totals.queued_bytes += sr_block_memory_bytes(kept);
    pthread_mutex_unlock(&output->lock);
    pthread_cond_signal(&output->changed);
    return true;
}

static bool has_room(const struct sr_trace_output *output, uint64_t size)
{
    uint64_t index = INDEX_BYTES + INDEX_BYTES_PER_SEGMENT * (output->taken.segments.count + 1);

    return output->taken.extent.bytes + size + index <= output->max_bytes;
}

static bool enqueue_if_room(void *context, const struct sr_output_block *block,
                            struct sr_error *err)
{
    struct sr_trace_output *output = context;

    if (block->closes)
        return enqueue(output, block, err);

    output->cut = output->cut || !has_room(output, block->size);
    if (output->cut && output->taken.extent.bytes == 0)
        return sr_fail(err, SR_SYSTEM,
                       "the trace's first round takes %s, which leaves no room within %s; "
                       "raise --max-size",
                       sr_show_size(block->size).text, sr_show_size(output->max_bytes).text);
    if (output->cut)
        return true;
    if (!block->starts_segment)
        output->largest_round_bytes = SR_MAX(output->largest_round_bytes, block->size);
    return sr_outline_add(&output->taken, block, err) && enqueue(output, block, err);
}

struct sr_sink sr_output_sink(struct sr_trace_output *output)
{
    return (struct sr_sink){output->max_bytes ? enqueue_if_room : enqueue, output};
}

bool sr_output_is_full(const struct sr_trace_output *output)
{
    /* Ending a little early leaves room for the last round, which names the latest frames. */
    uint64_t spare_bytes = SR_MIN(2 * output->largest_round_bytes, output->max_bytes / 4);

    return output->max_bytes && (output->cut || !has_room(output, spare_bytes));
}

unsigned sr_output_backlog_percent(void *context)
{
    struct sr_trace_output *output = context;

    return (unsigned)SR_MIN(100, sr_output_totals(output).queued_bytes * 100 / output->queue_bytes);
}

bool sr_output_drain(struct sr_trace_output *output, int64_t max_wait_ns)
{
    pthread_mutex_lock(&output->lock);
    output->ending = true;
    pthread_mutex_unlock(&output->lock);
    pthread_cond_signal(&output->changed);
    return sr_thread_await(&output->worker, sr_clock_now_ns() + max_wait_ns);
}

struct sr_output_totals sr_output_totals(struct sr_trace_output *output)
{
    struct sr_output_totals totals;

    pthread_mutex_lock(&output->lock);
    totals = output->totals;
    pthread_mutex_unlock(&output->lock);
    return totals;
}

struct sr_whereabouts sr_output_whereabouts(struct sr_trace_output *output)
{
    struct sr_whereabouts whereabouts;

    pthread_mutex_lock(&output->lock);
    whereabouts = output->whereabouts;
    pthread_mutex_unlock(&output->lock);
    return whereabouts;
}

const struct sr_file *sr_output_file(const struct sr_trace_output *output)
{
    return output->destination.file;
}
