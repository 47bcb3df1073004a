/* Fails each allocation and each file operation, in turn, from the dictionary to the disk. */
#include "record/flight/flight.h"
#include "record/output/output.h"
#include "tests/unit/recording_fixture.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 12
#define EARLIER "the earlier trace"
#define PATIENCE_NS (60 * SR_SECOND)

/* Sanitizers allocate before they are ready to instrument. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define UNINSTRUMENTED \
    __attribute__((disable_sanitizer_instrumentation, no_sanitize("address", "undefined")))
#else
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

enum fault {
    NO_FAULT,
    ALLOCATION,
    SYSTEM_CALL
};

static atomic_int fault;
static atomic_long countdown; /* The call that brings it to 0 fails. */
static bool lacks_tmpfile;

UNINSTRUMENTED static bool strikes(enum fault kind, int error)
{
    if (atomic_load(&fault) != (int)kind || atomic_fetch_sub(&countdown, 1) != 1)
        return false;
    errno = error;
    return true;
}

/* The allocator is replaced, not wrapped by the linker, so that zstd's and libc's calls fail too.
 * NOLINTBEGIN(*-reserved-identifier, cert-dcl*, *-inconsistent-declaration-parameter-name) */
#define FAILING_ALLOCATOR(name, parameters, arguments)                                          \
    void *__libc_##name parameters;                                                             \
    __attribute__((weak)) void *__interceptor_##name parameters;                                \
    UNINSTRUMENTED void *name parameters                                                        \
    {                                                                                           \
        if (strikes(ALLOCATION, ENOMEM))                                                        \
            return NULL;                                                                        \
        return __interceptor_##name ? __interceptor_##name arguments : __libc_##name arguments; \
    }

FAILING_ALLOCATOR(malloc, (size_t size), (size))
FAILING_ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
FAILING_ALLOCATOR(realloc, (void *old, size_t size), (old, size))

#define FAILING_CALL(name, error, parameters, arguments)                   \
    int __real_##name parameters;                                          \
    int __wrap_##name parameters                                           \
    {                                                                      \
        return strikes(SYSTEM_CALL, error) ? -1 : __real_##name arguments; \
    }

FAILING_CALL(fsync, EIO, (int descriptor), (descriptor))
FAILING_CALL(linkat, ENOSPC, (int a, const char *from, int b, const char *to, int flags),
             (a, from, b, to, flags))
FAILING_CALL(renameat, EIO, (int a, const char *from, int b, const char *to), (a, from, b, to))
FAILING_CALL(renameat2, EIO, (int a, const char *from, int b, const char *to, unsigned flags),
             (a, from, b, to, flags))

ssize_t __real_write(int descriptor, const void *bytes, size_t size);
int __real_openat64(int folder, const char *name, int flags, mode_t mode);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* Every write is short, so that faults also strike in the middle of a round. */
ssize_t __wrap_write(int descriptor, const void *bytes, size_t size)
{
    return strikes(SYSTEM_CALL, ENOSPC) ? -1 : __real_write(descriptor, bytes, SR_MIN(size, 199));
}

int __wrap_openat64(int folder, const char *name, int flags, ...)
{
    if ((flags & O_TMPFILE) == O_TMPFILE && lacks_tmpfile) {
        errno = EOPNOTSUPP;
        return -1;
    }
    if (flags & O_CREAT && strikes(SYSTEM_CALL, ENOSPC))
        return -1;
    return __real_openat64(folder, name, flags, 0600);
}

struct launch {
    void *(*run)(void *);
    void *context;
    atomic_bool running;
};

static void *announce_and_run(void *argument)
{
    struct launch *launch = argument;
    void *(*run)(void *) = launch->run;
    void *context = launch->context;

    atomic_store(&launch->running, true);
    return run(context);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *context)
{
    struct launch launch = {.run = run, .context = context};
    int armed, error;

    if (strikes(SYSTEM_CALL, EAGAIN))
        return EAGAIN;
    /* Sanitizers abort if libc cannot allocate in here, or as the thread starts. */
    armed = atomic_load(&fault);
    if (armed == ALLOCATION)
        atomic_store(&fault, NO_FAULT);
    error = __real_pthread_create(thread, attributes, announce_and_run, &launch);
    while (!error && !atomic_load(&launch.running))
        sched_yield();
    atomic_store(&fault, armed);
    return error;
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*, *-inconsistent-declaration-parameter-name) */

struct attempt {
    bool succeeded;
    struct sr_error err;
    struct sr_written written;
};

static bool feed_all(struct sr_sink sink, struct sr_error *err)
{
    struct feed feed;
    bool fed = feed_open(&feed, sink, err);

    for (int round = 0; fed && round < ROUNDS; round++)
        fed = feed_round(&feed, err);
    fed = fed && feed_finish(&feed, err);
    feed_free(&feed);
    return fed;
}

static void record_to_file(struct attempt *attempt)
{
    struct sr_output_options options = {"a.sched", NULL, 1 << 20, 1 << 20};
    struct sr_trace_output *output = NULL;
    struct sr_error *err = &attempt->err;

    if (!sr_output_open(&options, &output, err))
        return;
    attempt->succeeded = sr_output_start(output, err) && feed_all(sr_output_sink(output), err);
    CU_ASSERT(sr_output_drain(output, PATIENCE_NS));
    attempt->succeeded = attempt->succeeded && sr_output_check(output, err);
    attempt->written = sr_output_totals(output).written;
    sr_output_free(output);
}

static void check_file(const struct attempt *attempt)
{
    struct reading reading = read_back("a.sched");

    if (!attempt->written.bytes) {
        CU_ASSERT(!attempt->succeeded && scratch_holds("a.sched", EARLIER));
        CU_ASSERT_EQUAL(scratch_count_files(), 1);
        return;
    }
    CU_ASSERT(scratch_holds("a.sched.old", EARLIER));
    CU_ASSERT_EQUAL(scratch_count_files(), 2);
    CU_ASSERT(reading.faithful && reading.switches >= attempt->written.events);
    if (attempt->succeeded)
        CU_ASSERT(reading.finished && reading.switches == (uint64_t)ROUNDS * FEED_ROUND_SWITCHES);
}

static void take_result(void *context, const struct sr_flight_request *request,
                        const struct sr_save_result *result)
{
    struct attempt *attempt = context;

    (void)request;
    attempt->succeeded = result->outcome == SR_SAVE_WRITTEN;
    attempt->err = result->reason;
}

static void record_in_flight(struct attempt *attempt)
{
    struct sr_flight_options options = {
        .save = {.pattern = "a.sched", .max_files = 1},
        .last_ns = SR_SECOND,
        .after_ns = SR_SECOND,
        .memory_bytes = 1 << 20,
        .report = take_result,
        .report_context = attempt,
    };
    struct sr_flight *flight = NULL;
    struct sr_save_result dry_run;

    if (sr_flight_open(&options, &dry_run, &flight, &attempt->err) &&
        feed_all(sr_flight_sink(flight), &attempt->err)) {
        sr_flight_ask(flight, FEED_START_NS + SR_SECOND, "SIGUSR1");
        CU_ASSERT(sr_flight_drain(flight, PATIENCE_NS));
    }
    sr_flight_free(flight);
}

static void check_save(const struct attempt *attempt)
{
    struct reading reading = read_back("a.1.sched");

    CU_ASSERT(scratch_holds("a.sched", EARLIER));
    CU_ASSERT_EQUAL(scratch_count_files(), attempt->succeeded ? 2 : 1);
    if (attempt->succeeded)
        CU_ASSERT(reading.faithful && reading.finished &&
                  reading.switches == (uint64_t)ROUNDS * FEED_ROUND_SWITCHES);
}

/* Success despite a fault is allowed only to allocations, since qsort can do without its own. */
static void fail_each(enum fault kind, void (*run)(struct attempt *),
                      void (*check)(const struct attempt *))
{
    long failures = 0;

    for (long call = 1, left = 0; left <= 0; call++) {
        struct attempt attempt = {0};

        scratch_enter();
        scratch_write("a.sched", EARLIER);
        atomic_store(&countdown, call);
        atomic_store(&fault, kind);
        run(&attempt);
        atomic_store(&fault, NO_FAULT);
        left = atomic_load(&countdown);

        CU_ASSERT(left > 0 ? attempt.succeeded : kind == ALLOCATION || !attempt.succeeded);
        CU_ASSERT(attempt.succeeded || attempt.err.message[0]);
        check(&attempt);
        scratch_leave();
        failures += !attempt.succeeded;
    }
    printf("%ld faults ", failures);
    CU_ASSERT(failures > ROUNDS);
}

static void each_failed_allocation_leaves_a_readable_prefix(void)
{
    fail_each(ALLOCATION, record_to_file, check_file);
}

static void each_failed_file_operation_leaves_a_readable_prefix(void)
{
    fail_each(SYSTEM_CALL, record_to_file, check_file);
}

static void each_failed_allocation_leaves_no_partial_save(void)
{
    fail_each(ALLOCATION, record_in_flight, check_save);
}

static void each_failed_file_operation_leaves_no_partial_save(void)
{
    fail_each(SYSTEM_CALL, record_in_flight, check_save);
}

static void the_same_holds_where_files_cannot_be_nameless(void)
{
    lacks_tmpfile = true;
    fail_each(SYSTEM_CALL, record_to_file, check_file);
    fail_each(SYSTEM_CALL, record_in_flight, check_save);
    lacks_tmpfile = false;
}

SR_TEST_MAIN(SR_TEST(each_failed_allocation_leaves_a_readable_prefix),
             SR_TEST(each_failed_file_operation_leaves_a_readable_prefix),
             SR_TEST(each_failed_allocation_leaves_no_partial_save),
             SR_TEST(each_failed_file_operation_leaves_no_partial_save),
             SR_TEST(the_same_holds_where_files_cannot_be_nameless))
