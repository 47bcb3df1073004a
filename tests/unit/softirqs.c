/* What a softirq that was not timed counts for. */
#include "record/capture/state.h"
#include "tests/unit/unit.h"

#include <string.h>

static struct {
    struct sr_capture capture;
    struct sr_capture_cpu cpu;
    struct sr_cpu_slot slot;
    struct sr_control control;
} rig;

static void begin(int64_t call_ns)
{
    memset(&rig, 0, sizeof(rig));
    rig.capture.cpus = &rig.cpu;
    rig.capture.bpf.slots = &rig.slot;
    rig.capture.bpf.control = &rig.control;
    rig.capture.bpf.call_ns = call_ns;
}

static void time_runs(uint32_t count, uint64_t each_ns)
{
    rig.slot.softirqs[SR_SOFTIRQ_NET_RX].timed_runs += count;
    rig.slot.softirqs[SR_SOFTIRQ_NET_RX].timed_ns += count * each_ns;
}

static uint64_t look(void)
{
    sr_softirqs_watch(&rig.capture, 0, 1);
    return rig.slot.softirqs[SR_SOFTIRQ_NET_RX].mean_ns;
}

static void a_pause_in_the_last_run_counts_once(void)
{
    begin(0);
    time_runs(29999, 2000);
    time_runs(1, 902000);
    CU_ASSERT_EQUAL(look(), 2030);
    CU_ASSERT_EQUAL(look(), 2030);
}

static void the_call_of_a_hook_is_left_out(void)
{
    begin(100);
    time_runs(1000, 2000);
    CU_ASSERT_EQUAL(look(), 1900);
    begin(150);
    time_runs(1000, 120);
    CU_ASSERT_EQUAL(look(), 60);
}

static void the_mean_follows_a_change_however_many_runs_came_before(void)
{
    begin(0);
    time_runs(1000000, 2000);
    look();
    for (int i = 0; i < 10; i++) {
        time_runs(250, 10000);
        look();
    }
    CU_ASSERT_DOUBLE_EQUAL((double)look(), 10000, 100);
}

static void the_count_may_wrap(void)
{
    begin(0);
    time_runs(UINT32_MAX - 10, 2000);
    look();
    time_runs(1000, 2000);
    CU_ASSERT_EQUAL(look(), 2000);
}

SR_TEST_MAIN(SR_TEST(a_pause_in_the_last_run_counts_once), SR_TEST(the_call_of_a_hook_is_left_out),
             SR_TEST(the_mean_follows_a_change_however_many_runs_came_before),
             SR_TEST(the_count_may_wrap))
