#include "record/flight/flight.h"
#include "tests/unit/recording_fixture.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_NS (60 * SR_SECOND)
#define THRESHOLD_NS (500 * SR_MS)

struct rig {
    struct sr_flight_options options;
    struct sr_flight *flight;
    struct feed feed;
    uint64_t peak_bytes;
    int64_t hung_since_ns[3]; /* Threads 10 and up; each is offered after every round. */
};

static void ignore_result(void *context, const struct sr_flight_request *request,
                          const struct sr_save_result *result)
{
    (void)context, (void)request, (void)result;
}

static struct rig usual_rig(void)
{
    scratch_enter();
    return (struct rig){.options = {.save = {.pattern = "a.sched", .max_files = 100},
                                    .last_ns = 2 * SR_SECOND,
                                    .after_ns = SR_SECOND,
                                    .cooldown_ns = 10 * SR_SECOND,
                                    .memory_bytes = 1 << 20,
                                    .report = ignore_result}};
}

static void start(struct rig *rig)
{
    struct sr_save_result dry_run;
    struct sr_error err;

    CU_ASSERT_FATAL(sr_flight_open(&rig->options, &dry_run, &rig->flight, &err));
    CU_ASSERT_FATAL(feed_open(&rig->feed, sr_flight_sink(rig->flight), &err));
}

static bool offer(struct rig *rig, uint32_t tid, int64_t waited_ns, bool is_going)
{
    struct sr_trigger trigger = {THRESHOLD_NS, (uint64_t)waited_ns, SR_TRIGGER_DELAY, tid};

    return sr_flight_offer(rig->flight, &(struct sr_stall){rig->feed.now_ns, trigger, is_going});
}

static void offer_hangs(struct rig *rig)
{
    for (uint32_t i = 0; i < SR_COUNT(rig->hung_since_ns); i++) {
        int64_t waited_ns = rig->feed.now_ns - rig->hung_since_ns[i];

        if (rig->hung_since_ns[i] && waited_ns > THRESHOLD_NS)
            offer(rig, 10 + i, waited_ns, true);
    }
}

static void fly(struct rig *rig, int64_t duration_ns)
{
    struct sr_error err;

    for (int64_t until_ns = rig->feed.now_ns + duration_ns; rig->feed.now_ns < until_ns;) {
        CU_ASSERT_FATAL(feed_round(&rig->feed, &err));
        offer_hangs(rig);
        sr_flight_tend(rig->flight);
        /* Rounds come far faster than in life, so a save must not be left to overlap them. */
        while (sr_flight_totals(rig->flight).is_saving) {
            usleep(100);
            sr_flight_tend(rig->flight);
        }
        if (sr_flight_wants_segment(rig->flight))
            sr_writer_break_segment(rig->feed.writer);
        rig->peak_bytes = SR_MAX(rig->peak_bytes, sr_flight_totals(rig->flight).held_bytes);
    }
}

static bool request(struct rig *rig, enum sr_trigger_kind kind, int64_t waited_ns)
{
    struct sr_trigger trigger = {.kind = kind, .waited_ns = (uint64_t)waited_ns};

    if (kind != SR_TRIGGER_SIGNAL)
        return sr_flight_offer(rig->flight, &(struct sr_stall){rig->feed.now_ns, trigger, false});
    sr_flight_ask(rig->flight, rig->feed.now_ns, "SIGUSR1");
    return true;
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
        CU_ASSERT_EQUAL(saved.end_ns, trigger_ns + SR_SECOND);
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
    fly(&rig, SR_SECOND);
    CU_ASSERT(request(&rig, SR_TRIGGER_DELAY, 0));
    settle(&rig);
    CU_ASSERT(read_back("a.11.sched").faithful);
    end(&rig);
}

static bool holds(const char *path, int64_t from_ns, int64_t to_ns)
{
    struct reading saved = read_back(path);

    return saved.faithful && saved.finished && saved.start_ns <= from_ns && saved.end_ns >= to_ns;
}

/* Returns when a stall of 4 s, which starts the cool-down of 10 s, ended. */
static int64_t start_cooling(struct rig *rig)
{
    start(rig);
    fly(rig, 5 * SR_SECOND);
    CU_ASSERT(offer(rig, 1, 4 * SR_SECOND, false));
    return rig->feed.now_ns;
}

static void a_hang_that_begins_in_a_cool_down_is_saved_whole_at_its_end_and_not_forever(void)
{
    struct rig rig = usual_rig();
    int64_t cool_ns = start_cooling(&rig) + 10 * SR_SECOND;

    fly(&rig, 2 * SR_SECOND);
    rig.hung_since_ns[0] = rig.feed.now_ns;
    rig.hung_since_ns[1] = rig.feed.now_ns + SR_SECOND;
    fly(&rig, 7 * SR_SECOND);
    CU_ASSERT_EQUAL(scratch_count_files(), 1);
    fly(&rig, 3 * SR_SECOND);
    CU_ASSERT(holds("a.2.sched", rig.hung_since_ns[0], cool_ns));
    fly(&rig, 60 * SR_SECOND);
    CU_ASSERT_EQUAL(settle(&rig).saved, 3);
    CU_ASSERT(sr_flight_totals(rig.flight).held_ns < 4 * SR_SECOND);
    end(&rig);
}

static void only_a_much_worse_stall_breaks_a_cool_down(void)
{
    struct rig rig = usual_rig();
    struct sr_trigger block = {SR_MS, 100 * SR_MS, SR_TRIGGER_BLOCKED, 4};

    start(&rig);
    fly(&rig, 5 * SR_SECOND);
    CU_ASSERT(offer(&rig, 1, 600 * SR_MS, false));
    fly(&rig, 3 * SR_SECOND);
    CU_ASSERT_FALSE(offer(&rig, 2, 1700 * SR_MS, false));
    CU_ASSERT(offer(&rig, 3, 1800 * SR_MS, false));
    fly(&rig, 3 * SR_SECOND);
    CU_ASSERT_FALSE(offer(&rig, 2, 2 * SR_SECOND, false));
    /* Shorter, but a hundred times its own threshold. */
    CU_ASSERT(sr_flight_offer(rig.flight, &(struct sr_stall){rig.feed.now_ns, block, false}));
    CU_ASSERT_EQUAL(settle(&rig).saved, 3);
    CU_ASSERT_EQUAL(settle(&rig).passed_over, 2);
    end(&rig);
}

static void a_stall_that_was_saved_as_it_began_is_saved_again_with_its_end(void)
{
    struct rig rig = usual_rig();
    int64_t since_ns;

    start(&rig);
    fly(&rig, 5 * SR_SECOND);
    since_ns = rig.hung_since_ns[0] = rig.feed.now_ns;
    fly(&rig, 8 * SR_SECOND);
    CU_ASSERT_EQUAL(scratch_count_files(), 1);
    rig.hung_since_ns[0] = 0;
    CU_ASSERT(offer(&rig, 10, 8 * SR_SECOND, false));
    CU_ASSERT_FALSE(offer(&rig, 11, 8 * SR_SECOND, false));
    fly(&rig, 20 * SR_SECOND);
    CU_ASSERT_EQUAL(settle(&rig).saved, 2);
    CU_ASSERT(holds("a.2.sched", since_ns, since_ns + 8 * SR_SECOND));
    end(&rig);
}

static void an_old_hang_hides_no_new_stall(void)
{
    struct rig rig = usual_rig();

    start(&rig);
    rig.hung_since_ns[0] = rig.feed.now_ns;
    fly(&rig, 14 * SR_SECOND);
    CU_ASSERT_EQUAL(scratch_count_files(), 2);
    CU_ASSERT(offer(&rig, 1, 600 * SR_MS, false));
    CU_ASSERT_EQUAL(settle(&rig).saved, 3);
    end(&rig);
}

static void a_hang_that_waits_for_the_cool_down_is_saved_when_recording_ends(void)
{
    struct rig rig = usual_rig();

    start_cooling(&rig);
    fly(&rig, 2 * SR_SECOND);
    rig.hung_since_ns[0] = rig.feed.now_ns;
    fly(&rig, 4 * SR_SECOND);
    sr_flight_expect_end(rig.flight);
    offer_hangs(&rig);
    CU_ASSERT_EQUAL(settle(&rig).saved, 2);
    CU_ASSERT(holds("a.2.sched", rig.hung_since_ns[0], rig.feed.now_ns));
    end(&rig);
}

static void requests_that_come_together_share_a_save_which_a_storm_cannot_put_off(void)
{
    struct rig rig = usual_rig();
    int64_t first_ns;

    start(&rig);
    fly(&rig, 5 * SR_SECOND);
    first_ns = rig.feed.now_ns;
    for (int round = 0; round < 25; round++) {
        request(&rig, SR_TRIGGER_SIGNAL, 0);
        request(&rig, SR_TRIGGER_SIGNAL, 0);
        fly(&rig, FEED_ROUND_NS);
    }
    CU_ASSERT_EQUAL(scratch_count_files(), 1);
    CU_ASSERT(holds("a.1.sched", first_ns - 2 * SR_SECOND, first_ns + 2 * SR_SECOND));
    CU_ASSERT_EQUAL(settle(&rig).saved, 2);
    CU_ASSERT_EQUAL(settle(&rig).passed_over, 0);
    end(&rig);
}

static void rounds_are_limited_to_the_ends_of_segments_and_saves(void)
{
    struct rig rig = usual_rig();

    rig.options.segment_ns = FEED_SEGMENT_NS;
    rig.options.after_ns = 30 * SR_MS;
    start(&rig);
    for (int round = 0; round < 12; round++) {
        CU_ASSERT_EQUAL(sr_flight_round_limit_ns(rig.flight, rig.feed.now_ns),
                        FEED_START_NS + (round / 5 + 1) * FEED_SEGMENT_NS);
        fly(&rig, FEED_ROUND_NS);
    }
    request(&rig, SR_TRIGGER_SIGNAL, 0);
    CU_ASSERT_EQUAL(sr_flight_round_limit_ns(rig.flight, rig.feed.now_ns),
                    rig.feed.now_ns + 30 * SR_MS);
    end(&rig);
}

/* Each save is made by a recorder of its own. A stall of 0 is a signal. */
static void save_once(struct rig *rig, int64_t waited_ns)
{
    start(rig);
    fly(rig, FEED_ROUND_NS);
    request(rig, waited_ns ? SR_TRIGGER_DELAY : SR_TRIGGER_SIGNAL, waited_ns);
    CU_ASSERT_EQUAL(settle(rig).saved, 1);
    CU_ASSERT_EQUAL(settle(rig).flawed, 0);
    feed_free(&rig->feed);
    sr_flight_free(rig->flight);
}

static bool saves_are(const char *expected)
{
    char found[256] = "", path[32];

    for (int number = 1; number < 50; number++) {
        snprintf(path, sizeof(path), "a.%d.sched", number);
        if (access(path, F_OK) == 0)
            snprintf(found + strlen(found), 8, "%s%d", *found ? " " : "", number);
    }
    if (strcmp(found, expected) != 0)
        printf("found %s ", found);
    return strcmp(found, expected) == 0;
}

static void rotation_keeps_the_newest_the_worst_and_those_by_hand_across_restarts(void)
{
    static const int stalls_ms[] = {5, 90, 0, 7, 80, 70, 0, 0, 6, 1, 2, 3, 4, 1};
    struct rig rig = usual_rig();

    rig.options.save.rotates = true;
    rig.options.save.max_files = 8;
    for (size_t i = 0; i < SR_COUNT(stalls_ms); i++)
        save_once(&rig, stalls_ms[i] * SR_MS);
    CU_ASSERT(saves_are("2 5 7 8 11 12 13 14"));
    rig.options.save.max_files = 2;
    save_once(&rig, SR_MS);
    CU_ASSERT(saves_are("2 15"));
    rig.options.save.max_files = 1;
    save_once(&rig, SR_MS);
    CU_ASSERT(saves_are("16"));
    scratch_leave();
}

static void rotation_deletes_only_what_it_saved_and_nobody_has_changed(void)
{
    struct rig rig = usual_rig();

    save_once(&rig, SR_MS);
    scratch_write("a.2.sched", "the user's");
    rig.options.save.rotates = true;
    for (int i = 0; i < 5; i++)
        save_once(&rig, SR_MS);
    scratch_write("a.3.sched", "written over");
    CU_ASSERT(rename("a.4.sched", "kept") == 0 && symlink("kept", "a.4.sched") == 0);
    CU_ASSERT(utimensat(AT_FDCWD, "a.5.sched", (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    rig.options.save.max_files = 1;
    save_once(&rig, SR_MS);
    CU_ASSERT(saves_are("1 2 3 4 5 8"));
    CU_ASSERT(scratch_holds("a.2.sched", "the user's") && read_back("kept").faithful);
    scratch_leave();
}

static void rotation_refuses_another_file_in_the_place_of_its_list(void)
{
    struct rig rig = usual_rig();
    struct sr_save_result dry_run;
    struct sr_error err;

    rig.options.save.rotates = true;
    scratch_write(".a.sched.saves", "precious");
    CU_ASSERT_FALSE(sr_flight_open(&rig.options, &dry_run, &rig.flight, &err));
    CU_ASSERT(rename(".a.sched.saves", "other") == 0 && symlink("other", ".a.sched.saves") == 0);
    CU_ASSERT_FALSE(sr_flight_open(&rig.options, &dry_run, &rig.flight, &err));
    CU_ASSERT(scratch_holds("other", "precious"));
    scratch_leave();
}

SR_TEST_MAIN(SR_TEST(nothing_is_written_and_history_stays_short_without_a_trigger),
             SR_TEST(a_save_holds_the_window_before_and_a_moment_after),
             SR_TEST(a_stall_longer_than_the_window_is_kept_whole),
             SR_TEST(short_of_memory_the_stall_outranks_the_moment_after),
             SR_TEST(a_storm_saves_once_for_each_cool_down),
             SR_TEST(the_cap_counts_files_in_the_folder_and_leaves_room_for_signals),
             SR_TEST(a_hang_that_begins_in_a_cool_down_is_saved_whole_at_its_end_and_not_forever),
             SR_TEST(only_a_much_worse_stall_breaks_a_cool_down),
             SR_TEST(a_stall_that_was_saved_as_it_began_is_saved_again_with_its_end),
             SR_TEST(an_old_hang_hides_no_new_stall),
             SR_TEST(a_hang_that_waits_for_the_cool_down_is_saved_when_recording_ends),
             SR_TEST(requests_that_come_together_share_a_save_which_a_storm_cannot_put_off),
             SR_TEST(rounds_are_limited_to_the_ends_of_segments_and_saves),
             SR_TEST(rotation_keeps_the_newest_the_worst_and_those_by_hand_across_restarts),
             SR_TEST(rotation_deletes_only_what_it_saved_and_nobody_has_changed),
             SR_TEST(rotation_refuses_another_file_in_the_place_of_its_list))
