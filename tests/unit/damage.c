/* A file that is cut or damaged gives true events, says what is missing, or fails clearly. */
#include "format/codec/chunk.h"
#include "tests/unit/memory_trace.h"

#include <string.h>

#define ROUND_NS 100000
#define ROUNDS 4

struct original {
    struct trace trace;
    unsigned char *bytes;
    size_t size;
};

/* In one round, CPU 0 is busy enough for a chunk of its own. */
static uint32_t round_events(int64_t round)
{
    return round == 1 ? 4500 : 100;
}

/* Three CPUs, and two segments. */
static void make_original(struct original *original)
{
    struct trace *trace = &original->trace;
    struct sr_event thread = {.time_ns = START_NS - 1, .cpu = SR_NO_CPU, .type = SR_EVENT_THREAD};
    uint64_t seed = 1;

    trace_begin(trace, (struct sr_writer_options){0});
    thread.thread.tid = 1;
    thread.thread.name = sr_dict_add_string(trace->dict, "worker", 99);
    trace_add(trace, thread);
    thread.type = SR_EVENT_WHOLE_NAME;
    thread.whole_name = (struct sr_whole_name){
        1, sr_dict_add_string(trace->dict, "worker of the pool", 99), thread.thread.name};
    trace_add(trace, thread);
    for (int64_t round = 0; round < ROUNDS; round++) {
        for (uint32_t i = 0; i < round_events(round); i++) {
            int64_t time_ns = START_NS + round * ROUND_NS + i * 20 + (next_random(&seed) % 50 == 0);

            trace_add(trace, switch_event(time_ns, i % 30 < 2 ? i % 30 + 1 : 0, 1 + i % 2,
                                          2 - i % 2, SR_TASK_SLEEPING));
        }
        if (round == 2)
            sr_writer_break_segment(trace->writer);
        if (round + 1 < ROUNDS)
            trace_end_round(trace, START_NS + (round + 1) * ROUND_NS);
    }
    trace_finish(trace, START_NS + (int64_t)ROUNDS * ROUND_NS);
    original->size = (size_t)sr_reader_status(trace->reader)->size;
    original->bytes = malloc(original->size);
    rewind(trace->file);
    CU_ASSERT_EQUAL_FATAL(fread(original->bytes, 1, original->size, trace->file), original->size);
}

static void free_original(struct original *original)
{
    free(original->bytes);
    trace_free(&original->trace);
}

static bool open_copy(struct trace *copy, unsigned char *bytes, size_t size)
{
    *copy = (struct trace){.file = fmemopen(bytes, size, "rb")};
    if (!sr_reader_open(copy->file, &copy->reader, &copy->error))
        return false;
    trace_read_from(copy, 0);
    return true;
}

static bool lies_in_a_gap(const struct trace *copy, const struct sr_event *event)
{
    for (size_t i = 0; i < copy->events.count; i++) {
        const struct sr_event *gap = &copy->events.items[i];

        if (gap->type == SR_EVENT_LOST && (gap->cpu == event->cpu || gap->cpu == SR_NO_CPU) &&
            gap->time_ns <= event->time_ns &&
            event->time_ns <= gap->time_ns + (int64_t)gap->lost.duration_ns)
            return true;
    }
    return false;
}

/* Every switch of the copy is the original's, and every other one is in a gap or past the end.
 * Gives the number that are missing. */
static size_t check_against(const struct original *original, const struct trace *copy)
{
    const struct sr_event *next = copy->events.items,
                          *end = next ? next + copy->events.count : NULL;
    size_t missing = 0, unexplained = 0;

    for (size_t i = 0; i < original->trace.events.count; i++) {
        const struct sr_event *event = &original->trace.events.items[i];

        while (next != end && next->type != SR_EVENT_SWITCH)
            next++;
        if (next != end && memcmp(next, event, sizeof(*event)) == 0) {
            next++;
            continue;
        }
        missing++;
        unexplained +=
            event->time_ns < sr_reader_status(copy->reader)->end_ns && !lies_in_a_gap(copy, event);
    }
    while (next != end && next->type != SR_EVENT_SWITCH)
        next++;
    CU_ASSERT(next == end);
    CU_ASSERT_EQUAL(unexplained, 0);
    return missing;
}

static void every_prefix_is_a_trace(void)
{
    size_t refused = 0, last_missing = SIZE_MAX;
    struct sr_chunk header;
    struct original original;

    make_original(&original);
    for (size_t size = 1; size < original.size; size++) {
        struct trace copy;

        if (open_copy(&copy, original.bytes, size)) {
            size_t missing = check_against(&original, &copy);

            CU_ASSERT(missing <= last_missing);
            CU_ASSERT_FALSE(sr_reader_status(copy.reader)->finished);
            CU_ASSERT_EQUAL(sr_reader_status(copy.reader)->damage_count, 0);
            last_missing = missing;
        } else {
            CU_ASSERT_EQUAL(++refused, size);
            CU_ASSERT_PTR_NOT_NULL(strstr(copy.error.message, "header"));
        }
        trace_free(&copy);
    }
    CU_ASSERT_EQUAL(last_missing, 0);
    CU_ASSERT(sr_chunk_load_header(original.bytes, &header));
    CU_ASSERT_EQUAL(refused + 1, SR_CHUNK_HEADER_BYTES + header.packed_bytes);
    free_original(&original);
}

static void a_flipped_byte_costs_at_most_its_chunk(void)
{
    struct original original;
    size_t unnoticed = 0;

    make_original(&original);
    for (size_t at = 0; at < original.size; at++) {
        const struct sr_reader_status *status;
        struct trace copy;
        size_t missing;

        original.bytes[at] ^= 0xff;
        CU_ASSERT_FATAL(open_copy(&copy, original.bytes, original.size));
        status = sr_reader_status(copy.reader);
        missing = check_against(&original, &copy);
        CU_ASSERT(missing <= 4200);
        CU_ASSERT(status->damage_count <= 2);
        CU_ASSERT_EQUAL(status->end_ns, sr_reader_status(original.trace.reader)->end_ns);
        if (status->damage_count) {
            CU_ASSERT(status->damage->offset <= at &&
                      at < status->damage->offset + status->damage->size);
        } else if (status->finished) {
            unnoticed += 1 + missing * original.size;
        }
        original.bytes[at] ^= 0xff;
        trace_free(&copy);
    }
    /* zstd's checksum is of what a frame decodes to, and a few of its bytes do not matter. */
    CU_ASSERT(unnoticed < original.size / 100);
    free_original(&original);
}

static void a_stretch_taken_out_is_a_gap(void)
{
    struct original original;
    struct sr_chunk header;
    uint64_t seed = 7;
    size_t body;

    make_original(&original);
    CU_ASSERT_FATAL(sr_chunk_load_header(original.bytes, &header));
    body = SR_CHUNK_HEADER_BYTES + header.packed_bytes;
    for (int attempt = 0; attempt < 500; attempt++) {
        size_t first = body + next_random(&seed) % (original.size - body - 200);
        size_t taken = 1 + next_random(&seed) % (original.size - 150 - first);
        unsigned char *bytes = malloc(original.size);
        struct trace copy;

        memcpy(bytes, original.bytes, first);
        memcpy(bytes + first, original.bytes + first + taken, original.size - first - taken);
        CU_ASSERT_FATAL(open_copy(&copy, bytes, original.size - taken));
        check_against(&original, &copy);
        CU_ASSERT(sr_reader_status(copy.reader)->damage_count ||
                  !sr_reader_status(copy.reader)->finished);
        trace_free(&copy);
        free(bytes);
    }
    free_original(&original);
}

static void the_next_segment_restores_names_that_damage_took(void)
{
    struct original original;
    struct trace copy;
    size_t restored = 0, restored_whole = 0;

    make_original(&original);
    memset(original.bytes, 0,
           (size_t)sr_reader_status(original.trace.reader)->segments[1].offset - 600);
    CU_ASSERT_FATAL(open_copy(&copy, original.bytes, original.size));
    for (size_t i = 0; i < copy.events.count; i++) {
        const struct sr_event *event = &copy.events.items[i];

        if (event->type == SR_EVENT_THREAD)
            restored +=
                !strcmp(sr_dict_string(sr_reader_dict(copy.reader), event->thread.name), "worker");
        /* It counts only once the thread is known. */
        if (event->type == SR_EVENT_WHOLE_NAME && restored)
            restored_whole +=
                !strcmp(sr_dict_string(sr_reader_dict(copy.reader), event->whole_name.name),
                        "worker of the pool");
    }
    CU_ASSERT_EQUAL(restored, 1);
    CU_ASSERT_EQUAL(restored_whole, 1);
    trace_free(&copy);
    free_original(&original);
}

SR_TEST_MAIN(SR_TEST(every_prefix_is_a_trace), SR_TEST(a_flipped_byte_costs_at_most_its_chunk),
             SR_TEST(a_stretch_taken_out_is_a_gap),
             SR_TEST(the_next_segment_restores_names_that_damage_took))
