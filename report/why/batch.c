#include "report/why/batch.h"

struct batch {
    struct sr_reader *reader;
    struct sr_history history;
    SR_ARRAY(struct sr_span) wanted;
};

static int compare_cases(const void *a, const void *b)
{
    const struct sr_case *left = a, *right = b;

    if (left->question.window.from_ns != right->question.window.from_ns)
        return left->question.window.from_ns < right->question.window.from_ns ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

static int64_t segment_start(const struct sr_reader *reader, int64_t time_ns)
{
    const struct sr_reader_status *status = sr_reader_status(reader);
    size_t count = status->segment_count;

    while (count && status->segments[count - 1].start_ns > time_ns)
        count--;
    return count ? status->segments[count - 1].start_ns : 0;
}

static bool load(struct batch *batch, const struct sr_case *cases, size_t count,
                 struct sr_error *err)
{
    struct sr_span *last = NULL;

    batch->wanted.count = 0;
    if (!sr_array_reserve(&batch->wanted, count))
        return sr_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        struct sr_window window = cases[i].question.window;

        if (!last || window.from_ns > last->end_ns) {
            last = &batch->wanted.items[batch->wanted.count++];
            *last = (struct sr_span){window.from_ns, window.to_ns};
        }
        last->end_ns = SR_MAX(last->end_ns, window.to_ns);
    }
    return !last || sr_history_load(&batch->history, batch->reader, batch->wanted.items,
                                    batch->wanted.count, last->end_ns, SR_HISTORY_BYTES, err);
}

static bool is_held(const struct batch *batch, const struct sr_case *one)
{
    return one->question.window.from_ns >= batch->history.held.from_ns;
}

static bool explain(struct batch *batch, const struct sr_case *one, struct sr_error *err)
{
    bool ok;

    if (is_held(batch, one)) {
        ok = sr_explain_from(&batch->history, &one->question, one->explanation, err);
    } else {
        sr_history_free(&batch->history);
        ok = sr_explain(batch->reader, &one->question, one->explanation, err);
    }
    if (!ok)
        sr_explanation_free(one->explanation);
    return ok || err->kind == SR_USAGE;
}

/* A history keeps its end, so the cases are taken from the last. */
static bool explain_backwards(struct batch *batch, const struct sr_case *cases, size_t count,
                              struct sr_error *err)
{
    for (size_t limit = count; count;) {
        int64_t from_ns = segment_start(batch->reader, cases[count - 1].question.window.from_ns);
        size_t first = count - 1, end = count;

        while (first && end - first < limit && cases[first - 1].question.window.from_ns >= from_ns)
            first--;
        if (!load(batch, cases + first, end - first, err))
            return false;
        do {
            if (!explain(batch, &cases[--count], err))
                return false;
        } while (count > first && batch->history.replay && is_held(batch, &cases[count - 1]));
        /* Storing what will not fit is wasted work. */
        limit = count > first ? end - count + 1 : 2 * SR_MIN(limit, end);
    }
    return true;
}

bool sr_explain_all(struct sr_reader *reader, struct sr_case *cases, size_t count,
                    struct sr_error *err)
{
    struct batch batch = {.reader = reader};
    bool ok;

    for (size_t i = 0; i < count; i++)
        cases[i].order = i;
    if (count)
        qsort(cases, count, sizeof(*cases), compare_cases);
    ok = explain_backwards(&batch, cases, count, err);
    sr_history_free(&batch.history);
    sr_array_free(&batch.wanted);
    return ok;
}
