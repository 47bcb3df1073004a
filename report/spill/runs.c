#include "report/spill/runs.h"

#include "base/system.h"
#include "report/spill/zeros.h"

#include <string.h>

/* A run's file is a series of blocks: the size of some whole records, their size without zeros, and
 * that. */
#define BLOCK_BYTES 32768

struct cursor {
    FILE *file;
    sr_run_block block;
    size_t at;
};

struct merge {
    const struct sr_run_rules *rules;
    struct cursor cursors[SR_MAX_RUNS]; /* Oldest first. */
    struct cursor *heap[SR_MAX_RUNS];
    size_t count;
    sr_run_block current;
};

static bool fail_for_file(const char *verb, struct sr_error *err)
{
    return sr_fail_errno(err, "cannot %s temporary rows in %s (TMPDIR names another folder)", verb,
                         sr_temporary_folder());
}

bool sr_runs_are_possible(void)
{
    FILE *file = sr_open_spool();

    return file && fclose(file) == 0;
}

static size_t size_of(const struct sr_run_rules *rules, const void *record)
{
    return rules->record_bytes ? rules->record_bytes : (size_t)(*(const uint64_t *)record);
}

static bool append(sr_run_block *block, const void *record, size_t size, struct sr_error *err)
{
    if (!sr_array_reserve(block, size))
        return sr_fail_memory(err);
    memcpy(block->items + block->count, record, size);
    block->count += size;
    return true;
}

static bool write_block(struct sr_runs *runs, struct sr_error *err)
{
    struct sr_run *run = &runs->growing;
    size_t size = runs->block.count, sizes[2] = {size};

    if (!size)
        return true;
    /* Past the records, the block has room for their squeezed form. */
    if (!sr_array_reserve(&runs->block, sr_squeezed_bound(size)))
        return sr_fail_memory(err);
    sizes[1] = sr_squeeze_zeros(runs->block.items + size, runs->block.items, size);
    if (!run->file)
        run->file = sr_open_spool();
    if (!run->file || fwrite(sizes, sizeof(sizes), 1, run->file) != 1 ||
        fwrite(runs->block.items + size, sizes[1], 1, run->file) != 1 || fflush(run->file) != 0)
        return fail_for_file("write", err);
    run->bytes += size;
    runs->block.count = 0;
    return true;
}

bool sr_runs_put(struct sr_runs *runs, const void *record, struct sr_error *err)
{
    return append(&runs->block, record, size_of(&runs->rules, record), err) &&
           (runs->block.count < BLOCK_BYTES || write_block(runs, err));
}

/* At the end of the file it leaves the block empty. */
static bool read_block(struct cursor *cursor, struct sr_error *err)
{
    sr_run_block *block = &cursor->block;
    size_t sizes[2];

    cursor->at = block->count = 0;
    if (fread(sizes, sizeof(sizes), 1, cursor->file) != 1)
        return !ferror(cursor->file) || fail_for_file("read", err);
    if (!sr_array_reserve(block, sizes[0] + sizes[1] + 1))
        return sr_fail_memory(err);
    if (fread(block->items + sizes[0], sizes[1], 1, cursor->file) != 1)
        return fail_for_file("read", err);
    block->items[sizes[0] + sizes[1]] = 0;
    sr_restore_zeros(block->items, block->items + sizes[0], sizes[0]);
    block->count = sizes[0];
    return true;
}

static const void *record_at(const struct cursor *cursor)
{
    return cursor->block.items + cursor->at;
}

static bool precedes(const struct sr_run_rules *rules, const struct cursor *a,
                     const struct cursor *b)
{
    int order = rules->compare(rules->context, record_at(a), record_at(b));

    return order < 0 || (order == 0 && a < b);
}

static void sift_down(struct merge *merge, size_t at)
{
    struct cursor **heap = merge->heap, *sinking = heap[at];

    for (size_t child; (child = 2 * at + 1) < merge->count; at = child) {
        child += child + 1 < merge->count && precedes(merge->rules, heap[child + 1], heap[child]);
        if (precedes(merge->rules, sinking, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static bool begin_merge(struct merge *merge, const struct sr_run *runs, size_t count,
                        struct sr_error *err)
{
    for (; merge->count < count; merge->count++) {
        struct cursor *cursor = &merge->cursors[merge->count];

        cursor->file = runs[merge->count].file;
        rewind(cursor->file);
        if (!read_block(cursor, err))
            return false;
        merge->heap[merge->count] = cursor;
    }
    for (size_t at = count / 2; at--;)
        sift_down(merge, at);
    return true;
}

static bool pass_top(struct merge *merge, struct sr_error *err)
{
    struct cursor *top = merge->heap[0];

    top->at += size_of(merge->rules, record_at(top));
    if (top->at == top->block.count && !read_block(top, err))
        return false;
    if (!top->block.count)
        merge->heap[0] = merge->heap[--merge->count];
    sift_down(merge, 0);
    return true;
}

/* Moves the next record to merge->current. */
static bool take_next(struct merge *merge, struct sr_error *err)
{
    const struct sr_run_rules *rules = merge->rules;
    const void *top = record_at(merge->heap[0]);

    merge->current.count = 0;
    if (!append(&merge->current, top, size_of(rules, top), err))
        return false;
    while (pass_top(merge, err)) {
        if (!merge->count || !rules->combine)
            return true;
        top = record_at(merge->heap[0]);
        if (rules->compare(rules->context, merge->current.items, top))
            return true;
        rules->combine(rules->context, merge->current.items, top);
    }
    return false;
}

static bool visit_from(const struct sr_runs *runs, size_t first, uint64_t limit,
                       sr_record_visitor *visit, void *context, struct sr_error *err)
{
    struct merge merge = {.rules = &runs->rules};
    bool done = begin_merge(&merge, runs->finished + first, runs->count - first, err);

    for (; done && merge.count && limit; limit--)
        done = take_next(&merge, err) && visit(context, merge.current.items, err);
    for (size_t i = 0; i < SR_MAX_RUNS; i++)
        sr_array_free(&merge.cursors[i].block);
    sr_array_free(&merge.current);
    return done;
}

bool sr_runs_visit(const struct sr_runs *runs, uint64_t limit, sr_record_visitor *visit,
                   void *context, struct sr_error *err)
{
    return visit_from(runs, 0, limit, visit, context, err);
}

static bool finish_run(struct sr_runs *runs, struct sr_error *err)
{
    if (!write_block(runs, err))
        return false;
    if (runs->growing.file)
        runs->finished[runs->count++] = runs->growing;
    runs->growing = (struct sr_run){0};
    return true;
}

static void drop_from(struct sr_runs *runs, size_t first)
{
    while (runs->count > first)
        fclose(runs->finished[--runs->count].file);
}

bool sr_runs_take(void *runs, const void *record, struct sr_error *err)
{
    return sr_runs_put(runs, record, err);
}

/* An old run is left alone until the newer ones are half its size, so that a record is copied only
 * a few times, and equal ones do not pile up on the disk. */
static bool merge_newest(struct sr_runs *runs, struct sr_error *err)
{
    size_t first = runs->count - 2;
    uint64_t bytes = runs->finished[first].bytes + runs->finished[first + 1].bytes;

    while (first && runs->finished[first - 1].bytes <= 2 * bytes)
        bytes += runs->finished[--first].bytes;
    if (!visit_from(runs, first, UINT64_MAX, sr_runs_take, runs, err))
        return false;
    drop_from(runs, first);
    return finish_run(runs, err);
}

bool sr_runs_end_batch(struct sr_runs *runs, struct sr_error *err)
{
    return finish_run(runs, err) && (runs->count < SR_MAX_RUNS || merge_newest(runs, err));
}

void sr_runs_free(struct sr_runs *runs)
{
    drop_from(runs, 0);
    if (runs->growing.file)
        fclose(runs->growing.file);
    sr_array_free(&runs->block);
    runs->growing = (struct sr_run){0};
}
