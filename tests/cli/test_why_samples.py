from support.programs import rep_json
from support.trace import MS, US


def test_a_sample_inside_its_timer_interrupt_names_the_running_function(trace):
    trace.cpus(0, idle=False)
    trace.thread(5, "server", running=True)
    for time_ns in range(MS, 50 * MS, MS):
        trace.event(time_ns, 0, "irq_entry", irq=0x1000EC, name="local_timer")
        trace.event(time_ns + 5 * US, 0, "sample", tid=5, user_stack=["scan_keys", "main"])
        trace.event(time_ns + 10 * US, 0, "irq_exit", irq=0x1000EC)
    answer = rep_json("why", trace.write(50 * MS), "-t", 5, "--from", "0", "--to", "50ms")
    assert answer["causes"][0]["stack"] == ["scan_keys", "main"]
