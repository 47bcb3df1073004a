#include "record/flight/flight.h"
#include "tests/unit/recording_fixture.h"
#include "tests/unit/unit.h"

#include <unistd.h>

#define PATIENCE_NS (60 * SR_SECOND)

struct rig {
    struct sr_flight_options options;
    struct sr_flight *flight;
    struct feed feed;
    uint64_t peak_bytes;
};

static void ignore_result(void *context, const struct sr_flight_request *request,
                          const struct sr_save_result *result)
{
    (void)context, (void)request, (void)result;
}

static struct rig usual_rig(void)
{
    scratch_enter();
    return (struct rig){.options = {.save = {"a.sched", NULL, 100},
                                    .last_ns = 2 * SR_SECOND,
                                    .after_ns = SR_SECOND,
                                    .cooldown_ns = 10 * SR_SECOND,
                                    .memory_bytes = 1 << 20,
                                    .report = ignore_result}};
}

static void start(struct rig *rig)
{
    struct sr_save_result rehearsal;
    struct sr_error err;

    CU_ASSERT_FATAL(sr_flight_open(&rig->options, &rehearsal, &rig->flight, &err));
    CU_ASSERT_FATAL(feed_open(&rig->feed, sr_flight_sink(rig->flight), &err));
}

static void fly(struct rig *rig, int64_t duration_ns)
{
    struct sr_error err;

    for (int64_t until_ns = rig->feed.now_ns + duration_ns; rig->feed.now_ns < until_ns;) {
        CU_ASSERT_FATAL(feed_round(&rig->feed, &err));
        sr_flight_tend(rig->flight);
        if (sr_flight_wants_segment(rig->flight))
            sr_writer_break_segment(rig->feed.writer);
        rig->peak_bytes = SR_MAX(rig->peak_bytes, sr_flight_totals(rig->flight).held_bytes);
    }
}

static bool request(struct rig *rig, enum sr_trigger_kind kind, int64_t waited_ns)
{
    struct sr_trigger trigger = {.kind = kind, .waited_ns = (uint64_t)waited_ns};

    return sr_flight_request(rig->flight, &(struct sr_flight_request){rig->feed.now_ns, trigger});
}

static struct sr_flight_totals settle(struct rig *rig)
{
    CU_ASSERT(sr_flight_drain(rig->flight, PATIENCE_NS));
    return sr_flight_totals(rig->flight);
}

static void end(struct rig *rig)
{
    feed_free(&rig->feed);
    sr_flight_free(rig->flight);
    scratch_leave();
}

static void nothing_is_written_and_history_stays_short_without_a_trigger(void)
{
    struct rig rig = usual_rig();
    struct sr_flight_totals totals;

    start(&rig);
    fly(&rig, 60 * SR_SECOND);
    totals = settle(&rig);
    CU_ASSERT_EQUAL(scratch_count_files(), 0);
    CU_ASSERT(totals.held_ns >= 2 * SR_SECOND && totals.held_ns < 4 * SR_SECOND);
    CU_ASSERT_FALSE(totals.short_of_memory);
    end(&rig);
}

static void a_save_holds_the_window_before_and_a_moment_after(void)
{
    for (int64_t phase_ns = 0; phase_ns <= FEED_SEGMENT_NS; phase_ns += FEED_ROUND_NS) {
        int64_t trigger_ns = FEED_START_NS + 10 * SR_SECOND + phase_ns;
        struct rig rig = usual_rig();
        struct reading saved;

        start(&rig);
        fly(&rig, trigger_ns - FEED_START_NS);
        CU_ASSERT(request(&rig, SR_TRIGGER_DELAY, 20 * SR_MS));
        fly(&rig, 10 * SR_SECOND);
        CU_ASSERT_EQUAL(settle(&rig).saved, 1);

        saved = read_back("a.1.sched");
        CU_ASSERT(saved.faithful && saved.finished);
        CU_ASSERT(saved.start_ns <= trigger_ns - 2 * SR_SECOND);
        CU_ASSERT(saved.start_ns >= trigger_ns - 2 * SR_SECOND - FEED_SEGMENT_NS);
        CU_ASSERT_EQUAL(saved.end_ns, trigger_ns + SR_SECOND + FEED_ROUND_NS);
        end(&rig);
    }
}

static void a_stall_longer_than_the_window_is_kept_whole(void)
{
    struct rig rig = usual_rig();

    rig.options.longest_stall_ns = 6 * SR_SECOND;
    start(&rig);
    fly(&rig, 20 * SR_SECOND);
    CU_ASSERT(request(&rig, SR_TRIGGER_BLOCKED, 6 * SR_SECOND));
    fly(&rig, 2 * SR_SECOND);
    settle(&rig);
    CU_ASSERT(read_back("a.1.sched").faithful);
    CU_ASSERT(read_back("a.1.sched").start_ns <= FEED_START_NS + 14 * SR_SECOND);
    end(&rig);
}

static void short_of_memory_the_stall_outranks_the_moment_after(void)
{
    struct rig rig = usual_rig();
    struct reading saved;

    rig.options.last_ns = rig.options.after_ns = 30 * SR_SECOND;
    rig.options.memory_bytes = 32 << 10;
    start(&rig);
    fly(&rig, 20 * SR_SECOND);
    CU_ASSERT(request(&rig, SR_TRIGGER_DELAY, 200 * SR_MS));
    fly(&rig, 40 * SR_SECOND);
    CU_ASSERT(settle(&rig).short_of_memory);
    CU_ASSERT(rig.peak_bytes <= rig.options.memory_bytes);

    saved = read_back("a.1.sched");
    CU_ASSERT(saved.faithful && saved.finished);
    CU_ASSERT(saved.start_ns <= FEED_START_NS + 20 * SR_SECOND - 200 * SR_MS);
    CU_ASSERT(saved.end_ns > FEED_START_NS + 20 * SR_SECOND);
    end(&rig);
}

static void a_storm_saves_once_for_each_cool_down(void)
{
    struct rig rig = usual_rig();

    start(&rig);
    for (int second = 0; second < 25; second++) {
        fly(&rig, SR_SECOND);
        CU_ASSERT_EQUAL(request(&rig, SR_TRIGGER_DELAY, SR_MS), second % 10 == 0);
        settle(&rig);
    }
    CU_ASSERT(request(&rig, SR_TRIGGER_SIGNAL, 0));
    CU_ASSERT_EQUAL(settle(&rig).passed_over, 22);
    CU_ASSERT_EQUAL(scratch_count_files(), 4);
    end(&rig);
}

static void the_cap_counts_files_in_the_folder_and_leaves_room_for_signals(void)
{
    static const struct {
        enum sr_trigger_kind kind;
        unsigned files_after;
    } steps[] = {
        {SR_TRIGGER_DELAY, 3},  {SR_TRIGGER_DELAY, 3},  {SR_TRIGGER_SIGNAL, 4},
        {SR_TRIGGER_SIGNAL, 5}, {SR_TRIGGER_SIGNAL, 5},
    };
    struct rig rig = usual_rig();

    rig.options.save.max_files = 2;
    rig.options.cooldown_ns = 0;
    scratch_write("a.7.sched", "an earlier run's");
    scratch_write("a.9.sched.bak", "not a save");
    start(&rig);
    for (size_t i = 0; i < SR_COUNT(steps); i++) {
        fly(&rig, SR_SECOND);
        CU_ASSERT(request(&rig, steps[i].kind, 0));
        settle(&rig);
        CU_ASSERT_EQUAL(scratch_count_files(), steps[i].files_after);
    }
    CU_ASSERT(scratch_holds("a.7.sched", "an earlier run's") && read_back("a.8.sched").faithful);

    CU_ASSERT(!unlink("a.7.sched") && !unlink("a.8.sched") && !unlink("a.9.sched"));
    CU_ASSERT(request(&rig, SR_TRIGGER_DELAY, 0));
    settle(&rig);
    CU_ASSERT(read_back("a.11.sched").faithful);
    end(&rig);
}

SR_TEST_MAIN(SR_TEST(nothing_is_written_and_history_stays_short_without_a_trigger),
             SR_TEST(a_save_holds_the_window_before_and_a_moment_after),
             SR_TEST(a_stall_longer_than_the_window_is_kept_whole),
             SR_TEST(short_of_memory_the_stall_outranks_the_moment_after),
             SR_TEST(a_storm_saves_once_for_each_cool_down),
             SR_TEST(the_cap_counts_files_in_the_folder_and_leaves_room_for_signals))
