#include "record/output/output.h"
#include "tests/unit/recording_fixture.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

#define PATIENCE_NS (60 * SR_SECOND)

static struct sr_trace_output *start(struct sr_output_options options, struct feed *feed)
{
    struct sr_trace_output *output = NULL;
    struct sr_error err;

    CU_ASSERT_FATAL(sr_output_open(&options, &output, &err) && sr_output_start(output, &err));
    CU_ASSERT_FATAL(feed_open(feed, sr_output_sink(output), &err));
    return output;
}

static void check_size_limit(uint64_t max_bytes, bool heeded)
{
    struct feed feed;
    struct sr_trace_output *output =
        start((struct sr_output_options){"a", NULL, max_bytes, 1 << 20}, &feed);
    struct reading reading;
    struct sr_error err;

    for (int round = 0; round < 100 && !(heeded && sr_output_is_full(output)); round++)
        CU_ASSERT_FATAL(feed_round(&feed, &err));
    CU_ASSERT(sr_output_is_full(output) && feed_finish(&feed, &err));
    CU_ASSERT(sr_output_drain(output, PATIENCE_NS) && sr_output_check(output, &err));

    reading = read_back("a");
    CU_ASSERT(reading.faithful && reading.finished);
    CU_ASSERT(reading.size <= max_bytes && reading.size > max_bytes / 2);
    CU_ASSERT_EQUAL(reading.size, sr_output_totals(output).written.bytes);
    feed_free(&feed);
    sr_output_free(output);
}

static void a_file_is_whole_and_within_any_size_limit(void)
{
    scratch_enter();
    for (uint64_t max_bytes = 8000; max_bytes < 20000; max_bytes += 397) {
        check_size_limit(max_bytes, true);
        check_size_limit(max_bytes, false);
    }
    scratch_leave();
}

static void a_stalled_reader_shows_as_backlog_and_never_blocks_the_sink(void)
{
    struct sr_trace_output *output;
    struct sr_error err;
    struct feed feed;
    char path[32], bytes[4096];
    uint64_t received = 0;
    int ends[2];

    CU_ASSERT_FATAL(pipe2(ends, O_NONBLOCK) == 0);
    snprintf(path, sizeof(path), "/dev/fd/%d", ends[1]);
    output = start((struct sr_output_options){path, NULL, 0, 16 << 10}, &feed);
    while (sr_writer_totals(feed.writer).bytes <
           (uint64_t)fcntl(ends[1], F_GETPIPE_SZ) + (16 << 10))
        CU_ASSERT_FATAL(feed_round(&feed, &err));
    CU_ASSERT_EQUAL(sr_output_backlog_percent(output), 100);
    CU_ASSERT(feed_finish(&feed, &err) && !sr_output_drain(output, 20 * SR_MS));

    for (bool drained = false; !drained;) {
        drained = sr_output_drain(output, SR_MS);
        for (ssize_t size; (size = read(ends[0], bytes, sizeof(bytes))) > 0;)
            received += (uint64_t)size;
    }
    CU_ASSERT(sr_output_check(output, &err) && sr_output_backlog_percent(output) == 0);
    CU_ASSERT(received >= sr_writer_totals(feed.writer).bytes);
    CU_ASSERT_EQUAL(received, sr_output_totals(output).written.bytes);
    feed_free(&feed);
    sr_output_free(output);
    close(ends[0]);
    close(ends[1]);
}

static void a_link_that_appears_after_opening_is_not_followed(void)
{
    struct sr_trace_output *output;
    struct sr_error err;
    struct feed feed;

    scratch_enter();
    output = start((struct sr_output_options){"a", NULL, 0, 1 << 20}, &feed);
    scratch_write("other", "precious");
    CU_ASSERT(symlink("other", "a") == 0 && feed_round(&feed, &err));
    CU_ASSERT(sr_output_drain(output, PATIENCE_NS) && !sr_output_check(output, &err));
    CU_ASSERT(scratch_holds("other", "precious") && scratch_count_files() == 2);
    feed_free(&feed);
    sr_output_free(output);
    scratch_leave();
}

SR_TEST_MAIN(SR_TEST(a_file_is_whole_and_within_any_size_limit),
             SR_TEST(a_stalled_reader_shows_as_backlog_and_never_blocks_the_sink),
             SR_TEST(a_link_that_appears_after_opening_is_not_followed))
