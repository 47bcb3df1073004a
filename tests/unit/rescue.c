/* Each thing that can be done to a file while a trace is written to it, after each round. */
#include "record/output/output.h"
#include "tests/unit/recording_fixture.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 12
#define PATIENCE_NS (60 * SR_SECOND)
#define ROOMY_QUEUE_BYTES (8 << 20)

static void remove_it(void)
{
    CU_ASSERT(unlink("d/a") == 0);
}

static void rename_it(void)
{
    CU_ASSERT(rename("d/a", "b") == 0);
}

/* What NFS does with a file that is removed while it is open. */
static void hide_it(void)
{
    CU_ASSERT(rename("d/a", "d/.nfs01") == 0);
}

static void replace_it(void)
{
    scratch_write("new", "theirs");
    CU_ASSERT(rename("new", "d/a") == 0);
}

static void remove_folder(void)
{
    unlink("d/a");
    CU_ASSERT(rmdir("d") == 0);
}

static void rename_folder(void)
{
    CU_ASSERT(rename("d", "e") == 0);
}

static void write_over_it(void)
{
    scratch_write("d/a", "theirs");
}

static void write_into(int flags, bool keeps_time)
{
    int descriptor = open("d/a", O_WRONLY | flags);
    struct stat before;

    CU_ASSERT_FATAL(descriptor >= 0 && fstat(descriptor, &before) == 0);
    CU_ASSERT(write(descriptor, "theirs", 6) == 6);
    if (keeps_time)
        CU_ASSERT(futimens(descriptor, (struct timespec[]){before.st_atim, before.st_mtim}) == 0);
    close(descriptor);
}

static void append_to_it(void)
{
    write_into(O_APPEND, false);
}

static void patch_it(void)
{
    write_into(0, false);
}

static void patch_it_unseen(void)
{
    write_into(0, true);
}

static void touch_it(void)
{
    CU_ASSERT(utimensat(AT_FDCWD, "d/a", (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    CU_ASSERT(chmod("d/a", 0640) == 0 && link("d/a", "b") == 0);
}

static const struct mishap {
    void (*strike)(void);
    const char *said, *found_at;
    bool leaves_theirs;
} mishaps[] = {
    {remove_it, "removed", "d/a.rescued", false},
    {rename_it, "renamed", "b", false},
    {hide_it, "removed", "d/a.rescued", false},
    {replace_it, "replaced", "d/a.rescued", true},
    {remove_folder, "removed", "a.rescued", false},
    {rename_folder, "renamed", "e/a", false},
    {write_over_it, "truncated", "d/a.rescued", true},
    {append_to_it, "written to", "d/a.rescued", false},
    {patch_it, "overwritten", "d/a.rescued", false},
    {patch_it_unseen, "overwritten", "d/a.rescued", false},
    {touch_it, NULL, "d/a", false},
};

static void settle(struct sr_trace_output *output)
{
    struct sr_error err;

    while (sr_output_totals(output).queued_bytes && sr_output_check(output, &err))
        usleep(100);
}

static struct sr_whereabouts record(const char *path, uint64_t queue_bytes, void (*strike)(void),
                                    int after_round)
{
    struct sr_output_options options = {path, NULL, 0, queue_bytes};
    struct sr_trace_output *output = NULL;
    struct sr_whereabouts whereabouts;
    struct sr_error err;
    struct feed feed;

    CU_ASSERT_FATAL(sr_output_open(&options, &output, &err) && sr_output_start(output, &err));
    CU_ASSERT_FATAL(feed_open(&feed, sr_output_sink(output), &err));
    if (!after_round)
        strike();
    for (int round = 1; round <= ROUNDS; round++) {
        CU_ASSERT_FATAL(feed_round(&feed, &err));
        settle(output);
        if (sr_output_totals(output).wants_segment)
            sr_writer_break_segment(feed.writer);
        if (round == after_round)
            strike();
    }
    CU_ASSERT(feed_finish(&feed, &err) && sr_output_drain(output, PATIENCE_NS));
    CU_ASSERT(sr_output_check(output, &err));
    whereabouts = sr_output_whereabouts(output);
    feed_free(&feed);
    sr_output_free(output);
    return whereabouts;
}

static void enter(void)
{
    scratch_enter();
    CU_ASSERT_FATAL(mkdir("d", 0700) == 0);
}

static void leave(void)
{
    static const char *const paths[] = {"d/a", "d/a.rescued", "d/a.rescued.2", "d/.nfs01", "e/a"};

    for (size_t i = 0; i < SR_COUNT(paths); i++)
        unlink(paths[i]);
    scratch_leave();
}

static bool is_whole(const char *path)
{
    struct reading reading = read_back(path);

    return reading.faithful && reading.finished &&
           reading.switches == (uint64_t)ROUNDS * FEED_ROUND_SWITCHES;
}

static void the_whole_trace_is_kept_and_the_mishap_is_named(void)
{
    for (const struct mishap *mishap = mishaps; mishap < mishaps + SR_COUNT(mishaps); mishap++) {
        for (int round = 1; round <= ROUNDS; round += round < 6 ? 5 : 6) {
            struct sr_whereabouts now;

            enter();
            now = record("d/a", ROOMY_QUEUE_BYTES, mishap->strike, round);
            CU_ASSERT_EQUAL(now.mishaps, mishap->said != NULL);
            CU_ASSERT(!mishap->said || (now.mishap && strcmp(now.mishap, mishap->said) == 0));
            CU_ASSERT(is_whole(mishap->found_at) && is_whole(now.path) && !now.lacks_start);
            CU_ASSERT_EQUAL(now.written.bytes, read_back(now.path).size);
            CU_ASSERT(!mishap->leaves_theirs || scratch_holds("d/a", "theirs"));
            leave();
        }
    }
}

static void the_folder_can_go_before_the_file_has_its_name(void)
{
    enter();
    CU_ASSERT_EQUAL(record("d/a", 8, remove_folder, 0).mishaps, 1);
    CU_ASSERT(is_whole("a.rescued"));
    leave();

    enter();
    CU_ASSERT_EQUAL(record("d/a", 8, rename_folder, 0).mishaps, 1);
    CU_ASSERT(is_whole("e/a"));
    leave();
}

/* The file never gets its name, so nothing is left there. */
static void an_empty_tmpdir_is_not_the_root_folder(void)
{
    struct sr_destination to = {.path = "schedrec-test"};
    struct sr_error err;
    pid_t child;
    int status;

    enter();
    child = fork();
    if (child == 0)
        _exit(chdir("d") != 0 || rmdir("../d") != 0 || setenv("TMPDIR", "", 1) != 0 ||
              !sr_destination_divert(&to, &err) ||
              strcmp(to.whereabouts.path, "/var/tmp/schedrec-test.rescued") != 0);
    CU_ASSERT(waitpid(child, &status, 0) == child && status == 0);
    leave();
}

static void a_removed_file_is_copied_whatever_is_in_memory(void)
{
    enter();
    scratch_write("d/a.rescued", "an earlier one");
    CU_ASSERT_FALSE(record("d/a", 8, remove_it, 7).lacks_start);
    CU_ASSERT(is_whole("d/a.rescued.2") && scratch_holds("d/a.rescued", "an earlier one"));
    leave();
}

static void with_its_start_gone_a_trace_goes_on_from_the_next_segment(void)
{
    struct reading reading;

    enter();
    CU_ASSERT(record("d/a", 8, write_over_it, 6).lacks_start);
    reading = read_back("d/a.rescued");
    CU_ASSERT(reading.faithful && reading.finished);
    CU_ASSERT_EQUAL(reading.start_ns, FEED_START_NS + 7 * FEED_ROUND_NS);
    CU_ASSERT_EQUAL(reading.end_ns, FEED_START_NS + ROUNDS * FEED_ROUND_NS);
    leave();

    enter();
    CU_ASSERT_EQUAL(record("d/a", 8, write_over_it, ROUNDS).written.bytes, 0);
    CU_ASSERT(access("d/a.rescued", F_OK) != 0);
    leave();
}

static void a_redirection_is_watched_too(void)
{
    static void (*const strikes[])(void) = {touch_it, rename_it, remove_it, write_over_it,
                                            patch_it_unseen};

    for (size_t i = 0; i < SR_COUNT(strikes); i++) {
        char path[32];
        int descriptor;

        enter();
        descriptor = open("d/a", O_WRONLY | O_CREAT | O_APPEND, 0600);
        snprintf(path, sizeof(path), "/dev/fd/%d", descriptor);
        CU_ASSERT_EQUAL(record(path, ROOMY_QUEUE_BYTES, strikes[i], 6).mishaps, i >= 2);
        CU_ASSERT(is_whole(i >= 2 ? "trace.sched.rescued" : "b"));
        close(descriptor);
        leave();
    }
}

static void a_file_that_is_being_written_is_never_replaced(void)
{
    struct sr_file *first = NULL, *second = NULL;
    struct sr_error err;
    char path[32];
    int descriptor;

    scratch_enter();
    scratch_write("a", "earlier");
    CU_ASSERT_FATAL(sr_file_open("a.old", NULL, &first, &err));
    CU_ASSERT(sr_file_publish(first, SR_PUBLISH_KEEPING_OLD, &err));
    CU_ASSERT_FALSE(sr_file_open("a", NULL, &second, &err));
    descriptor = open("a.old", O_WRONLY | O_APPEND);
    snprintf(path, sizeof(path), "/dev/fd/%d", descriptor);
    CU_ASSERT_FALSE(sr_file_open(path, NULL, &second, &err));
    close(descriptor);
    sr_file_free(first);
    scratch_leave();
}

struct racer {
    struct sr_file *file;
    pthread_barrier_t *start;
    bool has_won;
};

static void *race(void *context)
{
    struct racer *racer = context;
    struct sr_error err;

    pthread_barrier_wait(racer->start);
    racer->has_won = sr_file_publish(racer->file, SR_PUBLISH_KEEPING_OLD, &err);
    return NULL;
}

static void of_two_that_start_together_one_wins_and_the_earlier_file_is_kept(void)
{
    pthread_barrier_t start;

    pthread_barrier_init(&start, NULL, 2);
    for (int attempt = 0; attempt < 100; attempt++) {
        struct racer racers[2] = {{.start = &start}, {.start = &start}};
        struct sr_error err;
        pthread_t other;

        scratch_enter();
        scratch_write("a", "earlier");
        CU_ASSERT_FATAL(sr_file_open("a", NULL, &racers[0].file, &err) &&
                        sr_file_open("a", NULL, &racers[1].file, &err));
        CU_ASSERT_FATAL(pthread_create(&other, NULL, race, &racers[1]) == 0);
        race(&racers[0]);
        pthread_join(other, NULL);
        CU_ASSERT(racers[0].has_won != racers[1].has_won);
        CU_ASSERT(scratch_holds("a.old", "earlier"));
        sr_file_free(racers[0].file);
        sr_file_free(racers[1].file);
        scratch_leave();
    }
    pthread_barrier_destroy(&start);
}

SR_TEST_MAIN(SR_TEST(the_whole_trace_is_kept_and_the_mishap_is_named),
             SR_TEST(the_folder_can_go_before_the_file_has_its_name),
             SR_TEST(an_empty_tmpdir_is_not_the_root_folder),
             SR_TEST(a_removed_file_is_copied_whatever_is_in_memory),
             SR_TEST(with_its_start_gone_a_trace_goes_on_from_the_next_segment),
             SR_TEST(a_redirection_is_watched_too),
             SR_TEST(a_file_that_is_being_written_is_never_replaced),
             SR_TEST(of_two_that_start_together_one_wins_and_the_earlier_file_is_kept))
