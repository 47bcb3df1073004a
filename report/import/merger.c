#include "report/import/merger.h"

#include "base/array.h"
#include "base/system.h"
#include "report/files/file.h"

/* 8 MiB, both while records come and, shared among the runs, while those are merged. */
#define HELD_RECORDS 131072
#define BLOCK_RECORDS 1024
#define MIN_BLOCK_RECORDS 16

/* An ordered stretch: what is in memory, and what follows it in the file. */
struct stretch {
    const struct sr_tracer_record *at, *end;
    struct sr_tracer_record *block;
    uint64_t next, left; /* In records. */
};

struct sr_merger {
    struct sr_tracer_record *held;
    size_t count, capacity;
    SR_ARRAY(struct stretch) heap;
    FILE *file; /* Of runs, each all that was held, in order. */
    uint64_t spilled;
    size_t block_records;
    struct sr_tracer_record out[BLOCK_RECORDS];
    size_t out_count;
};

struct sr_merger *sr_merger_new(void)
{
    return calloc(1, sizeof(struct sr_merger));
}

void sr_merger_free(struct sr_merger *merger)
{
    if (!merger)
        return;
    if (merger->file)
        fclose(merger->file);
    sr_array_free(&merger->heap);
    free(merger->held);
    free(merger);
}

static bool precedes(const struct sr_tracer_record *a, const struct sr_tracer_record *b)
{
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->order < b->order;
}

static void sift_down(struct stretch *heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(heap[child + 1].at, heap[child].at);
        if (!precedes(heap[child].at, heap[at].at))
            break;

        struct stretch sinking = heap[at];

        heap[at] = heap[child];
        heap[child] = sinking;
    }
}

static bool refill(struct sr_merger *merger, struct stretch *stretch, struct sr_error *err)
{
    size_t count = (size_t)SR_MIN(stretch->left, merger->block_records);

    if (fseeko(merger->file, (off_t)(stretch->next * sizeof(*stretch->block)), SEEK_SET) != 0 ||
        fread(stretch->block, sizeof(*stretch->block), count, merger->file) != count)
        return sr_fail_errno(err, "cannot read a temporary file back");
    stretch->at = stretch->block;
    stretch->end = stretch->block + count;
    stretch->next += count;
    stretch->left -= count;
    return true;
}

static bool merge(struct sr_merger *merger, sr_merger_visitor *visit, void *context,
                  struct sr_error *err)
{
    struct stretch *heap = merger->heap.items;
    size_t count = merger->heap.count;

    merger->heap.count = 0;
    for (size_t at = count / 2; at--;)
        sift_down(heap, count, at);
    while (count) {
        if (!visit(context, heap->at++, err))
            return false;
        if (heap->at == heap->end && !heap->left)
            *heap = heap[--count];
        else if (heap->at == heap->end && !refill(merger, heap, err))
            return false;
        sift_down(heap, count, 0);
    }
    return true;
}

static bool merge_held(struct sr_merger *merger, sr_merger_visitor *visit, void *context,
                       struct sr_error *err)
{
    const struct sr_tracer_record *end = merger->held + merger->count;

    for (const struct sr_tracer_record *start = merger->held, *at; start < end; start = at) {
        for (at = start + 1; at < end && precedes(at - 1, at);)
            at++;
        if (!sr_array_push(&merger->heap, (struct stretch){.at = start, .end = at}))
            return sr_fail_memory(err);
    }
    return merge(merger, visit, context, err);
}

static bool flush(struct sr_merger *merger, struct sr_error *err)
{
    size_t count = merger->out_count;

    merger->out_count = 0;
    merger->spilled += count;
    return (fwrite(merger->out, sizeof(*merger->out), count, merger->file) == count &&
            fflush(merger->file) == 0) ||
           sr_fail_for_spool(err);
}

static bool write_record(void *context, const struct sr_tracer_record *record, struct sr_error *err)
{
    struct sr_merger *merger = context;

    merger->out[merger->out_count++] = *record;
    return merger->out_count < BLOCK_RECORDS || flush(merger, err);
}

static bool spill(struct sr_merger *merger, struct sr_error *err)
{
    if (!merger->file) {
        if (!(merger->file = sr_open_spool()))
            return sr_fail_for_spool(err);
        setvbuf(merger->file, NULL, _IONBF, 0);
    }
    if (!merge_held(merger, write_record, merger, err))
        return false;
    merger->count = 0;
    return flush(merger, err);
}

bool sr_merger_put(struct sr_merger *merger, const struct sr_tracer_record *record,
                   struct sr_error *err)
{
    if (merger->count == HELD_RECORDS && !spill(merger, err))
        return false;
    if (merger->count == merger->capacity &&
        !sr_array_grow(&merger->held, &merger->capacity,
                       merger->count < BLOCK_RECORDS ? BLOCK_RECORDS : HELD_RECORDS,
                       sizeof(*record)))
        return sr_fail_memory(err);
    merger->held[merger->count++] = *record;
    return true;
}

static bool open_runs(struct sr_merger *merger, struct sr_error *err)
{
    size_t runs = (size_t)((merger->spilled + HELD_RECORDS - 1) / HELD_RECORDS);

    merger->block_records = SR_MAX(SR_MIN(HELD_RECORDS / runs, BLOCK_RECORDS), MIN_BLOCK_RECORDS);
    free(merger->held);
    merger->held = calloc(runs * merger->block_records, sizeof(*merger->held));
    if (!merger->held || !sr_array_reserve(&merger->heap, runs))
        return sr_fail_memory(err);
    for (size_t run = 0; run < runs; run++) {
        struct stretch *stretch = &merger->heap.items[merger->heap.count++];

        stretch->block = merger->held + run * merger->block_records;
        stretch->next = (uint64_t)run * HELD_RECORDS;
        stretch->left = SR_MIN(merger->spilled - stretch->next, HELD_RECORDS);
        if (!refill(merger, stretch, err))
            return false;
    }
    return true;
}

bool sr_merger_visit(struct sr_merger *merger, sr_merger_visitor *visit, void *context,
                     struct sr_error *err)
{
    if (!merger->file)
        return !merger->count || merge_held(merger, visit, context, err);
    return (!merger->count || spill(merger, err)) && open_runs(merger, err) &&
           merge(merger, visit, context, err);
}
