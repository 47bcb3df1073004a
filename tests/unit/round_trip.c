/* What the writer is given, the reader gives back, in order. */
#include "format/schema.h"
#include "tests/unit/memory_trace.h"

#include <string.h>

static uint64_t random_value(const struct sr_field *field, uint64_t *seed, uint64_t spread)
{
    /* With this spread, columns are mostly constant. */
    uint64_t value = spread == 200 && next_random(seed) % 40 ? 1 : next_random(seed) % spread;

    switch (field->kind) {
    case SR_FIELD_TID:
        return value == 3 ? SR_NO_TID : (value * 977) % SR_MAX_TIDS;
    case SR_FIELD_CPU:
        return value == 3 ? SR_NO_CPU : value % SR_MAX_CPUS;
    case SR_FIELD_CHOICE:
        return sr_name_at(field->names, value % 10) ? value % 10 : 0;
    default:
        return spread == 7 ? value * 0x20000001 : value;
    }
}

static struct sr_event random_event(int64_t time_ns, uint32_t cpu, uint64_t *seed, uint64_t spread)
{
    struct sr_event event = {.time_ns = time_ns, .cpu = cpu};

    while (!sr_is_event_type(event.type))
        event.type = 1 + next_random(seed) % (next_random(seed) % 2 ? 2 : SR_EVENT_TYPES - 1);
    for (const struct sr_field *field = sr_schema[event.type].fields; field->name; field++)
        sr_field_set(field, &event, random_value(field, seed, spread));
    return event;
}

static void run_in_reverse(void *context, void (*job)(void *, unsigned), void *argument)
{
    for (unsigned lane = *(unsigned *)context; lane--;)
        job(argument, lane);
}

/* The events are made in the order that the reader must give, and added with pairs swapped. */
static void check_random_trace(uint64_t seed, size_t count, uint32_t cpus, uint64_t spread)
{
    unsigned lanes = 1 + seed % 3;
    event_list made = {0};
    int64_t time_ns = START_NS;
    uint32_t last_cpu = 0;
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){.segment_events = count / 3,
                                                   .parallel = {lanes, run_in_reverse, &lanes}});
    while (made.count < count) {
        uint32_t cpu = (uint32_t)(next_random(&seed) % (cpus + 1));

        cpu = cpu == cpus ? SR_NO_CPU : cpu * ((SR_MAX_CPUS - 1) / cpus);
        time_ns += (int64_t)(next_random(&seed) % spread) + (cpu < last_cpu);
        last_cpu = cpu;
        MUST(&trace, sr_array_push(&made, random_event(time_ns, cpu, &seed, spread)));
    }
    for (size_t i = 0; i + 1 < count; i += 2) {
        bool swap = made.items[i].time_ns != made.items[i + 1].time_ns && next_random(&seed) % 2;

        trace_add(&trace, made.items[i + swap]);
        trace_add(&trace, made.items[i + !swap]);
        if (next_random(&seed) % (count / 8) == 0)
            trace_end_round(&trace, made.items[i].time_ns);
    }
    trace_finish(&trace, time_ns);
    CU_ASSERT_EQUAL_FATAL(trace.events.count, count);
    CU_ASSERT(memcmp(trace.events.items, made.items, count * sizeof(*made.items)) == 0);
    CU_ASSERT(sr_reader_status(trace.reader)->finished);
    CU_ASSERT_EQUAL(sr_reader_status(trace.reader)->damage_count, 0);
    sr_array_free(&made);
    trace_free(&trace);
}

static void every_field_of_every_type_survives(void)
{
    static const uint64_t spreads[] = {1, 2, 7, 100, 200, 70000, UINT64_C(1) << 36};
    static const uint32_t cpus[] = {1, 5, 1024};

    for (size_t i = 0; i < SR_COUNT(spreads); i++) {
        for (size_t k = 0; k < SR_COUNT(cpus); k++) {
            check_random_trace(i + k, 64, cpus[k], spreads[i]);
            check_random_trace(i + k, 50000, cpus[k], spreads[i]);
        }
    }
}

static void a_stream_given_backwards_is_sorted(void)
{
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    for (uint32_t i = 1000; i--;)
        trace_add(&trace, switch_event(START_NS + i / 2, 0, 1000 - i, 0, SR_TASK_SLEEPING));
    trace_finish(&trace, START_NS + 500);
    CU_ASSERT_EQUAL_FATAL(trace.events.count, 1000);
    /* Of two at one time, the one that was added first stays first. */
    for (uint32_t i = 0; i < 1000; i++)
        CU_ASSERT_EQUAL(trace.events.items[i].switched.prev_tid, 1000 - (i ^ 1));
    trace_free(&trace);
}

static void an_event_behind_the_watermark_is_a_loss(void)
{
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    trace_end_round(&trace, START_NS + 100);
    trace_add(&trace, switch_event(START_NS + 99, 3, 1, 2, SR_TASK_SLEEPING));
    trace_add(&trace, switch_event(START_NS + 98, 3, 1, 2, SR_TASK_SLEEPING));
    trace_finish(&trace, START_NS + 200);
    CU_ASSERT_EQUAL_FATAL(trace.events.count, 1);
    CU_ASSERT_EQUAL(trace.events.items->type, SR_EVENT_LOST);
    CU_ASSERT_EQUAL(trace.events.items->cpu, 3);
    CU_ASSERT_EQUAL(trace.events.items->lost.count, 2);
    CU_ASSERT_EQUAL(trace.events.items->lost.cause, SR_LOSS_LATE);
    CU_ASSERT_EQUAL(trace.events.items->lost.classes, SR_CLASS_SCHED);
    trace_free(&trace);
}

/* Such a trace compresses far past the limit on expansion, and overflows a round. */
static void a_huge_and_regular_round_stays_within_the_limits(void)
{
    const uint32_t count = 1200000;
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    for (uint32_t i = 0; i < count; i++)
        trace_add(&trace, switch_event(START_NS + i, 0, 7, 7, SR_TASK_RUNNABLE));
    trace_finish(&trace, START_NS + count);
    CU_ASSERT_EQUAL(trace.events.count, count);
    CU_ASSERT(sr_reader_status(trace.reader)->size > count / SR_MAX_EXPANSION);
    trace_free(&trace);
}

static void a_value_that_no_reader_takes_is_refused(void)
{
    struct sr_event event = switch_event(START_NS, SR_MAX_CPUS, 1, 2, SR_TASK_SLEEPING);
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    CU_ASSERT_FALSE(sr_writer_add(trace.writer, &event, 1, &trace.error));
    trace_add(&trace, switch_event(START_NS, 0, SR_MAX_TIDS, 2, SR_TASK_SLEEPING));
    CU_ASSERT_FALSE(sr_writer_finish(trace.writer, START_NS + 1, &trace.error));
    CU_ASSERT_PTR_NOT_NULL(strstr(trace.error.message, "prev_tid"));
    trace_free(&trace);
}

/* Tools write the largest signed number to io.max for "no limit", and the kernel keeps it. */
static void a_limit_past_the_formats_range_is_stored_as_the_largest(void)
{
    const uint64_t given[] = {INT64_MAX, 1000, SR_MAX_TIME_NS, UINT64_C(5) << 32};
    const uint64_t stored[] = {SR_MAX_TIME_NS - 1, 1000, SR_MAX_TIME_NS - 1, UINT64_C(5) << 32};
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    for (size_t i = 0; i < SR_COUNT(given); i++)
        trace_add(&trace, (struct sr_event){.time_ns = START_NS,
                                            .type = SR_EVENT_IO_LIMIT,
                                            .io_limit.bytes_per_s = given[i]});
    trace_finish(&trace, START_NS + 1);
    CU_ASSERT_EQUAL_FATAL(trace.events.count, SR_COUNT(stored));
    for (size_t i = 0; i < SR_COUNT(stored); i++)
        CU_ASSERT_EQUAL(trace.events.items[i].io_limit.bytes_per_s, stored[i]);
    trace_free(&trace);
}

static void a_frame_can_be_named_after_it_was_stored(void)
{
    struct sr_event event = switch_event(START_NS, 0, 1, 2, SR_TASK_SLEEPING);
    struct sr_dict *read;
    struct trace trace;
    uint32_t frame, unused;

    trace_begin(&trace, (struct sr_writer_options){0});
    unused = sr_dict_add_string(trace.dict, "private", 99);
    frame = sr_dict_add_frame(trace.dict, &(struct sr_frame){.offset = 0x1234});
    event.switched.user_stack = sr_dict_add_stack(trace.dict, SR_STACK_GUESSED, &frame, 1);
    trace_add(&trace, event);
    trace_end_round(&trace, START_NS + 1);
    CU_ASSERT(sr_dict_name_frame(trace.dict, frame, sr_dict_add_string(trace.dict, "main", 99)));
    trace_finish(&trace, START_NS + 2);
    read = sr_reader_dict(trace.reader);
    CU_ASSERT_EQUAL(sr_dict_stack(read, event.switched.user_stack)->status, SR_STACK_GUESSED);
    CU_ASSERT_STRING_EQUAL(sr_dict_string(read, sr_dict_frame(read, frame)->name), "main");
    CU_ASSERT_PTR_NULL(sr_dict_string(read, unused));
    trace_free(&trace);
}

static void a_sweep_forgets_only_what_nothing_needs(void)
{
    struct sr_event rename = {.time_ns = START_NS, .type = SR_EVENT_RENAME, .rename.tid = 9};
    uint32_t old, held, queued;
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    rename.rename.name = old = sr_dict_add_string(trace.dict, "old", 99);
    trace_add(&trace, rename);
    rename.rename.name = held = sr_dict_add_string(trace.dict, "held", 99);
    trace_add(&trace, rename);
    trace_end_round(&trace, ++rename.time_ns);
    rename.rename.name = queued = sr_dict_add_string(trace.dict, "queued", 99);
    trace_add(&trace, rename);
    sr_writer_sweep(trace.writer);
    CU_ASSERT_PTR_NOT_NULL(sr_dict_string(trace.dict, old));
    sr_writer_sweep(trace.writer);
    CU_ASSERT_PTR_NULL(sr_dict_string(trace.dict, old));
    CU_ASSERT_PTR_NOT_NULL(sr_dict_string(trace.dict, held));
    CU_ASSERT_PTR_NOT_NULL(sr_dict_string(trace.dict, queued));
    CU_ASSERT(sr_dict_add_string(trace.dict, "old", 99) > queued);
    trace_free(&trace);
}

SR_TEST_MAIN(SR_TEST(every_field_of_every_type_survives),
             SR_TEST(a_stream_given_backwards_is_sorted),
             SR_TEST(an_event_behind_the_watermark_is_a_loss),
             SR_TEST(a_huge_and_regular_round_stays_within_the_limits),
             SR_TEST(a_value_that_no_reader_takes_is_refused),
             SR_TEST(a_limit_past_the_formats_range_is_stored_as_the_largest),
             SR_TEST(a_frame_can_be_named_after_it_was_stored),
             SR_TEST(a_sweep_forgets_only_what_nothing_needs))
