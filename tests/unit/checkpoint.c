/* A segment opens with the latest events that still matter, and with no others. */
#include "tests/unit/memory_trace.h"

static void add_about(struct trace *trace, int64_t after_ns, uint32_t type, uint32_t subject)
{
    trace_add(trace,
              (struct sr_event){.time_ns = START_NS + after_ns, .type = type, .words = {subject}});
}

static void add_switch(struct trace *trace, int64_t after_ns, uint32_t prev_tid, uint32_t next_tid,
                       enum sr_task_state state)
{
    trace_add(trace, switch_event(START_NS + after_ns, 0, prev_tid, next_tid, state));
}

/* Opens a second segment, and reads its checkpoint. */
static void read_checkpoint(struct trace *trace, int64_t after_ns)
{
    trace_end_round(trace, START_NS + after_ns);
    sr_writer_break_segment(trace->writer);
    trace_finish(trace, START_NS + after_ns + 1);
    trace_read_from(trace, START_NS + after_ns);
    CU_ASSERT_EQUAL(sr_reader_position(trace->reader).start_ns, START_NS + after_ns);
}

/* The times of the checkpoint's events must be these, in this order. */
#define CHECK_TIMES(trace, ...)                                                   \
    do {                                                                          \
        const int64_t times[] = {__VA_ARGS__};                                    \
        CU_ASSERT_EQUAL((trace)->past.count, SR_COUNT(times));                    \
        for (size_t i = 0; i < SR_MIN(SR_COUNT(times), (trace)->past.count); i++) \
            CU_ASSERT_EQUAL((trace)->past.items[i].time_ns - START_NS, times[i]); \
    } while (0)

static void a_switch_is_kept_as_halves(void)
{
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    add_switch(&trace, 1, 0, 5, SR_TASK_RUNNABLE);
    add_switch(&trace, 2, 5, 6, SR_TASK_BLOCKED);
    add_about(&trace, 3, SR_EVENT_WAKING, 5);
    read_checkpoint(&trace, 10);
    CHECK_TIMES(&trace, 1, 2, 2, 3);
    CU_ASSERT_EQUAL(trace.past.items[1].switched.prev_tid, 5);
    CU_ASSERT_EQUAL(trace.past.items[1].switched.next_tid, SR_NO_TID);
    CU_ASSERT_EQUAL(trace.past.items[1].switched.state, SR_TASK_BLOCKED);
    CU_ASSERT_EQUAL(trace.past.items[2].switched.prev_tid, SR_NO_TID);
    CU_ASSERT_EQUAL(trace.past.items[2].switched.next_tid, 6);
    trace_free(&trace);
}

static void the_dead_are_forgotten(void)
{
    const int64_t threads = 20000;
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    for (int64_t i = 0; i < threads; i++) {
        add_about(&trace, 4 * i, SR_EVENT_FORK, (uint32_t)i + 1);
        add_switch(&trace, 4 * i + 1, 0, (uint32_t)i + 1, SR_TASK_RUNNABLE);
        add_about(&trace, 4 * i + 2, SR_EVENT_EXIT, (uint32_t)i + 1);
        add_switch(&trace, 4 * i + 3, (uint32_t)i + 1, 0, i % 2 ? SR_TASK_DEAD : SR_TASK_ZOMBIE);
        if (i % 1000 == 0)
            trace_end_round(&trace, START_NS + 4 * i + 2);
    }
    read_checkpoint(&trace, 4 * threads);
    CHECK_TIMES(&trace, 4 * threads - 1);
    CU_ASSERT_EQUAL(trace.past.items->switched.next_tid, 0);
    trace_free(&trace);
}

static void a_reused_tid_has_nothing_of_its_last_owner(void)
{
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    add_about(&trace, 1, SR_EVENT_RENAME, 5);
    add_about(&trace, 2, SR_EVENT_ATTRIBUTES, 5);
    add_about(&trace, 3, SR_EVENT_FORK, 5);
    add_about(&trace, 4, SR_EVENT_WAKEUP_NEW, 5);
    read_checkpoint(&trace, 10);
    CHECK_TIMES(&trace, 3, 4);
    trace_free(&trace);
}

static void only_open_waits_and_work_are_kept(void)
{
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    add_about(&trace, 1, SR_EVENT_LOCK_BEGIN, 5);
    add_about(&trace, 2, SR_EVENT_LOCK_BEGIN, 6);
    add_about(&trace, 3, SR_EVENT_LOCK_END, 5);
    add_about(&trace, 4, SR_EVENT_SOFTIRQ_RAISE, 3);
    add_about(&trace, 5, SR_EVENT_SOFTIRQ_RAISE, 1);
    add_about(&trace, 6, SR_EVENT_SOFTIRQ_ENTRY, 1);
    add_about(&trace, 7, SR_EVENT_IRQ_ENTRY, 9);
    add_about(&trace, 8, SR_EVENT_IRQ_EXIT, 9);
    read_checkpoint(&trace, 10);
    CHECK_TIMES(&trace, 2, 4, 6);
    trace_free(&trace);
}

static void of_two_gaps_the_one_that_ends_later_is_kept(void)
{
    struct sr_event gap = {.time_ns = START_NS + 1, .type = SR_EVENT_LOST};
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    gap.lost = (struct sr_lost){.duration_ns = 900, .classes = SR_CLASS_SCHED};
    trace_add(&trace, gap);
    gap.time_ns++;
    gap.lost.duration_ns = 1;
    trace_add(&trace, gap);
    read_checkpoint(&trace, 10);
    CHECK_TIMES(&trace, 1);
    trace_free(&trace);
}

static void events_before_the_start_are_the_first_checkpoint(void)
{
    struct trace trace;

    trace_begin(&trace, (struct sr_writer_options){0});
    add_about(&trace, -5, SR_EVENT_RENAME, 5);
    trace_end_round(&trace, START_NS - 4);
    add_about(&trace, -9, SR_EVENT_RENAME, 5);
    add_about(&trace, -7, SR_EVENT_THREAD, 5);
    add_about(&trace, 0, SR_EVENT_RENAME, 5);
    trace_finish(&trace, START_NS);
    CHECK_TIMES(&trace, -7, -5);
    CU_ASSERT_EQUAL(trace.events.count, 1);
    trace_free(&trace);
}

SR_TEST_MAIN(SR_TEST(a_switch_is_kept_as_halves), SR_TEST(the_dead_are_forgotten),
             SR_TEST(a_reused_tid_has_nothing_of_its_last_owner),
             SR_TEST(only_open_waits_and_work_are_kept),
             SR_TEST(of_two_gaps_the_one_that_ends_later_is_kept),
             SR_TEST(events_before_the_start_are_the_first_checkpoint))
