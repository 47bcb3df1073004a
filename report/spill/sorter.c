#include "report/spill/sorter.h"

#include <string.h>

static int compare_in_runs(const void *context, const void *a, const void *b)
{
    const struct sr_sorter *sorter = context;

    return sorter->compare(a, b);
}

static bool visit_batch(struct sr_sorter *sorter, sr_record_visitor *visit, void *context,
                        struct sr_error *err)
{
    size_t size = sorter->record_bytes;

    if (sorter->batch.count)
        qsort(sorter->batch.items, sorter->batch.count / size, size, sorter->compare);
    for (size_t at = 0; at < sorter->batch.count; at += size)
        if (!visit(context, sorter->batch.items + at, err))
            return false;
    return true;
}

static bool spill(struct sr_sorter *sorter, struct sr_error *err)
{
    bool done;

    sorter->runs.rules = (struct sr_run_rules){sorter->record_bytes, compare_in_runs, NULL, sorter};
    done = visit_batch(sorter, sr_runs_take, &sorter->runs, err) &&
           sr_runs_end_batch(&sorter->runs, err);
    sorter->batch.count = 0;
    return done;
}

bool sr_sorter_put(struct sr_sorter *sorter, const void *record, struct sr_error *err)
{
    /* All at once: growing would overshoot, and leave holes in the heap. */
    if (!sorter->batch.capacity && !sr_array_reserve(&sorter->batch, sorter->max_bytes))
        return sr_fail_memory(err);
    if (sorter->batch.count + sorter->record_bytes > sorter->max_bytes) {
        if (!sorter->runs.count && !sr_runs_are_possible())
            sorter->max_bytes = SIZE_MAX;
        else if (!spill(sorter, err))
            return false;
    }
    if (!sr_array_reserve(&sorter->batch, sorter->record_bytes))
        return sr_fail_memory(err);
    memcpy(sorter->batch.items + sorter->batch.count, record, sorter->record_bytes);
    sorter->batch.count += sorter->record_bytes;
    return true;
}

bool sr_sorter_visit(struct sr_sorter *sorter, sr_record_visitor *visit, void *context,
                     struct sr_error *err)
{
    if (!sorter->runs.count)
        return visit_batch(sorter, visit, context, err);
    if (!spill(sorter, err))
        return false;
    sr_array_free(&sorter->batch);
    return sr_runs_visit(&sorter->runs, UINT64_MAX, visit, context, err);
}

void sr_sorter_free(struct sr_sorter *sorter)
{
    sr_array_free(&sorter->batch);
    sr_runs_free(&sorter->runs);
}
