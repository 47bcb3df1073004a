#include "report/page/span_list.h"
#include "tests/unit/unit.h"

#include <string.h>

#define SPANS 3000
#define ZONES 3

static uint64_t seed = 1;

/* Of any size up to `bits`, and often zero. */
static uint64_t any(unsigned bits)
{
    seed = seed * 6364136223846793005U + 1;
    return (seed >> (64 - bits)) >> (seed >> 20) % (bits + 1);
}

static void make_spans(struct sr_track_span *spans)
{
    int64_t time_ns = INT64_C(1) << 61;
    uint8_t zone = 0;

    memset(spans, 0, SPANS * sizeof(*spans));
    for (struct sr_track_span *span = spans; span < spans + SPANS; span++) {
        zone = any(20) % 7 == 1 ? (uint8_t)(any(20) % ZONES) : zone;
        span->start_ns = time_ns + (int64_t)any(12);
        span->end_ns = time_ns = span->start_ns + (int64_t)any(40);
        span->who = (uint32_t)any(32);
        span->kind = (uint8_t)(any(20) % SR_STATES);
        span->zone = zone;
        span->wait.place = (struct sr_stacks){(uint32_t)any(32), (uint32_t)any(32)};
        span->notes = (uint16_t)any(13);
        span->wait.context = (uint32_t)any(2);
        span->wait.wake_cpu = (uint32_t)any(16);
        span->wait.waker = (uint32_t)any(32);
    }
}

static bool are_equal(const struct sr_track_span *a, const struct sr_track_span *b)
{
    return a->start_ns == b->start_ns && a->end_ns == b->end_ns && a->who == b->who &&
           a->kind == b->kind && a->zone == b->zone && a->notes == b->notes &&
           (a->kind == SR_SPAN_MIXED ? memcmp(&a->mix, &b->mix, sizeof(a->mix))
                                     : memcmp(&a->wait, &b->wait, sizeof(a->wait))) == 0;
}

static bool holds(const struct sr_span_list *list, const struct sr_track_span *spans, size_t count)
{
    struct sr_span_walk walk = sr_span_walk_of(list);
    struct sr_track_span span;

    for (size_t i = 0; i < count; i++)
        if (!sr_span_walk_next(&walk, &span) || !are_equal(&span, &spans[i]))
            return false;
    return list->count == count && !sr_span_walk_next(&walk, &span);
}

/* The same work on a plain array, with nothing packed. */
static size_t coarsen_array(struct sr_track_span *spans, size_t count, uint8_t zone,
                            int64_t resolution_ns)
{
    size_t last = 0;

    for (size_t i = 1; i < count; i++) {
        struct sr_span_list one = {.count = 1, .last = spans[last]};

        if (spans[i].zone == zone && sr_span_list_absorb(&one, &spans[i], resolution_ns))
            spans[last] = one.last;
        else
            spans[++last] = spans[i];
    }
    return last + 1;
}

static void packing_changes_nothing_at_any_resolution(void)
{
    static struct sr_track_span spans[SPANS];
    struct sr_span_list list = {0};
    struct sr_buffer scratch = {0};
    size_t count = SPANS, wrong = 0;

    make_spans(spans);
    for (size_t i = 0; i < SPANS; i++)
        wrong += !sr_span_list_push(&list, &spans[i]);
    CU_ASSERT(holds(&list, spans, count));
    for (unsigned power = 1; power < 60; power++) {
        uint8_t zone = (uint8_t)(power % ZONES);

        if (power == 40 || power == 50) {
            sr_span_list_dissolve(&list, zone);
            for (size_t i = 0; i < count; i++)
                spans[i].zone = spans[i].zone == zone ? 0 : spans[i].zone;
        }
        wrong += !sr_span_list_coarsen(&list, zone, INT64_C(1) << power, &scratch);
        count = coarsen_array(spans, count, zone, INT64_C(1) << power);
        wrong += !holds(&list, spans, count);
    }
    CU_ASSERT_EQUAL(wrong, 0);
    CU_ASSERT_EQUAL(list.count, 1);
    CU_ASSERT_EQUAL(list.last.mix.count, SPANS);
    sr_span_list_free(&list);
    sr_buffer_free(&scratch);
}

SR_TEST_MAIN(SR_TEST(packing_changes_nothing_at_any_resolution))
