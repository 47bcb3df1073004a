#include "report/explain/tracks.h"

#define NEAR_RECORDS 4

static const struct sr_time_span *span_at(const void *items, size_t item_bytes, size_t index)
{
    return (const void *)((const char *)items + index * item_bytes);
}

size_t sr_spans_rank(const void *items, size_t count, size_t item_bytes, int64_t time_ns)
{
    size_t low = 0, high = count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (span_at(items, item_bytes, middle)->start_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t sr_spans_rank_near(const void *items, size_t count, size_t item_bytes, int64_t time_ns,
                          size_t guess)
{
    size_t rank = SR_MIN(guess, count);

    for (size_t step = 0; step < NEAR_RECORDS; step++) {
        if (rank && span_at(items, item_bytes, rank - 1)->start_ns >= time_ns)
            rank--;
        else if (rank < count && span_at(items, item_bytes, rank)->start_ns < time_ns)
            rank++;
        else
            return rank;
    }
    return sr_spans_rank(items, count, item_bytes, time_ns);
}

void *sr_spans_look(void *items, size_t rank, size_t item_bytes, int64_t *from_ns, int64_t to_ns)
{
    const struct sr_time_span *span;

    if (!rank)
        return NULL;
    span = span_at(items, item_bytes, rank - 1);
    if (span->end_ns < to_ns) {
        *from_ns = SR_MAX(*from_ns, span->end_ns);
        return NULL;
    }
    *from_ns = SR_MAX(*from_ns, span->start_ns);
    return (char *)items + (rank - 1) * item_bytes;
}

void sr_stay_set_ending(struct sr_stay *stay, const struct sr_wake *wake)
{
    stay->queued_ns = -1;
    stay->source_class = SR_WORK_NONE;
    if (!wake || (wake->context == SR_CONTEXT_UNKNOWN && !wake->timer)) {
        stay->ending = SR_ENDED_UNSEEN;
        return;
    }
    stay->source_class = (uint8_t)wake->source.work_class;
    stay->source_number = wake->source.number;
    stay->source_name = wake->source.name;
    if (wake->timer) {
        stay->ending = SR_ENDED_BY_TIMER;
        stay->due_ns = wake->due.time_ns;
        stay->expiry_ns = SR_MIN(wake->due.time_ns + wake->due.slack_ns, wake->time_ns);
        stay->timer_cpu = wake->cpu;
        stay->idle_state = wake->due.idle_state;
        stay->soft_timer = wake->due.soft;
        return;
    }
    stay->ending = wake->waker ? SR_ENDED_BY_THREAD : SR_ENDED_BY_INTERRUPT;
    stay->waker = wake->waker;
    stay->waker_kernel_stack = wake->kernel_stack;
    stay->waker_user_stack = wake->user_stack;
    if (wake->source.work_class == SR_WORK_ITEM || sr_wake_sender(wake)) {
        stay->queuer = wake->source.queuer;
        stay->queued_ns = wake->source.queued_ns;
    }
}
