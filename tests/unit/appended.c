/* Wherever a recording was cut, one that is appended to it stays apart, and whole. */
#include "format/codec/chunk.h"
#include "tests/unit/memory_trace.h"

#include <string.h>

#define ROUND_NS INT64_C(100000)
#define ROUND_EVENTS 150

struct plan {
    const char *name;
    int64_t start_ns;
    int rounds;
    int skipped_rounds; /* As a flight recorder does, it keeps only what follows these. */
    bool no_id;
};

struct recording {
    struct plan plan;
    SR_ARRAY(unsigned char) bytes;
};

static bool keep_block(void *context, const struct sr_output_block *block, struct sr_error *err)
{
    struct recording *recording = context;
    const struct plan *plan = &recording->plan;

    if (block->start_ns < plan->start_ns + plan->skipped_rounds * ROUND_NS)
        return true;
    if (!sr_array_reserve(&recording->bytes, block->size))
        return sr_fail_memory(err);
    memcpy(recording->bytes.items + recording->bytes.count, block->bytes, block->size);
    recording->bytes.count += block->size;
    return true;
}

static struct recording record(struct plan plan)
{
    struct recording recording = {plan, {0}};
    struct sr_writer_options options = {
        .sink = {keep_block, &recording}, .no_id = plan.no_id, .no_index = plan.skipped_rounds};
    struct sr_header header = {.start_ns = plan.start_ns, .classes = SR_CLASS_ALL};
    struct sr_event thread = {.time_ns = plan.start_ns - 1, .type = SR_EVENT_THREAD};
    struct trace trace = {.file = tmpfile(), .dict = sr_dict_new()};
    uint64_t seed = (uint64_t)*plan.name;

    MUST(&trace, sr_writer_open(&header, trace.dict, &options, &trace.writer, &trace.error));
    thread.thread.tid = 1;
    thread.thread.name = sr_dict_add_string(trace.dict, plan.name, 99);
    trace_add(&trace, thread);
    for (int round = 0; round < plan.rounds; round++) {
        int64_t start_ns = plan.start_ns + round * ROUND_NS;

        for (int64_t i = 0; i < ROUND_EVENTS; i++)
            trace_add(&trace, switch_event(start_ns + i * 600 + (int64_t)(next_random(&seed) % 600),
                                           0, 1, next_random(&seed) % 9999, SR_TASK_SLEEPING));
        if (round == 2 || round == plan.skipped_rounds)
            sr_writer_break_segment(trace.writer);
        trace_end_round(&trace, start_ns + ROUND_NS);
    }
    MUST(&trace, sr_writer_finish(trace.writer, 0, &trace.error));
    trace_free(&trace);
    return recording;
}

/* False if it cannot be opened. */
static bool read_recording(struct trace *trace, unsigned char *bytes, size_t size, size_t number)
{
    *trace = (struct trace){.file = fmemopen(bytes, size, "rb")};
    if (!sr_reader_open_recording(trace->file, number, &trace->reader, &trace->error))
        return false;
    trace_read_from(trace, 0);
    return true;
}

static bool reads_as(const struct trace *trace, const struct trace *alone)
{
    const char *name = sr_dict_string(sr_reader_dict(trace->reader), 1);
    const char *expected = sr_dict_string(sr_reader_dict(alone->reader), 1);

    return trace->events.count == alone->events.count &&
           (!alone->events.count || !memcmp(trace->events.items, alone->events.items,
                                            alone->events.count * sizeof(struct sr_event))) &&
           (name && expected ? !strcmp(name, expected) : name == expected);
}

static bool stays_apart(unsigned char *bytes, size_t cut, size_t size, const struct trace *second)
{
    struct trace alone, first, last;
    bool has_first = read_recording(&alone, bytes, cut, 0);
    bool apart = read_recording(&first, bytes, size, 1) == has_first &&
                 (!has_first || reads_as(&first, &alone));

    apart &= read_recording(&last, bytes, size, 2) && reads_as(&last, second) &&
             sr_reader_status(last.reader)->recording_count == 2 &&
             sr_reader_status(last.reader)->offset == cut &&
             !sr_reader_status(last.reader)->damage_count;
    trace_free(&alone);
    trace_free(&first);
    trace_free(&last);
    return apart;
}

static void append_at_every_byte(struct plan first_plan, struct plan second_plan)
{
    struct recording first = record(first_plan), second = record(second_plan);
    unsigned char *bytes = malloc(first.bytes.count + second.bytes.count);
    struct trace alone;
    size_t mixed = 0;

    CU_ASSERT_FATAL(read_recording(&alone, second.bytes.items, second.bytes.count, 0));
    CU_ASSERT(alone.events.count >= ROUND_EVENTS);
    /* Less than a header is no recording. */
    for (size_t cut = SR_CHUNK_HEADER_BYTES; cut <= first.bytes.count; cut++) {
        memcpy(bytes, first.bytes.items, cut);
        memcpy(bytes + cut, second.bytes.items, second.bytes.count);
        mixed += !stays_apart(bytes, cut, cut + second.bytes.count, &alone);
    }
    CU_ASSERT_EQUAL(mixed, 0);
    trace_free(&alone);
    free(bytes);
    sr_array_free(&first.bytes);
    sr_array_free(&second.bytes);
}

static void recordings_with_ids_stay_apart(void)
{
    append_at_every_byte((struct plan){"first", START_NS, 3, 0, false},
                         (struct plan){"second", START_NS, 1, 0, false});
}

static void a_later_recording_without_an_id_stays_apart(void)
{
    append_at_every_byte((struct plan){"first", START_NS, 3, 0, true},
                         (struct plan){"second", 2 * START_NS, 1, 0, true});
}

static void an_earlier_recording_without_an_id_stays_apart(void)
{
    append_at_every_byte((struct plan){"first", START_NS, 1, 0, true},
                         (struct plan){"second", START_NS / 2, 2, 0, true});
}

static void a_saved_history_without_an_id_stays_apart(void)
{
    append_at_every_byte((struct plan){"first", START_NS, 1, 0, true},
                         (struct plan){"second", 2 * START_NS, 21, 20, true});
}

SR_TEST_MAIN(SR_TEST(recordings_with_ids_stay_apart),
             SR_TEST(a_later_recording_without_an_id_stays_apart),
             SR_TEST(an_earlier_recording_without_an_id_stays_apart),
             SR_TEST(a_saved_history_without_an_id_stays_apart))
