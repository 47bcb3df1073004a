from support.programs import rep_json
from support.stories import FUTEX, at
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


def test_preemptions_without_stacks_do_not_outvote_the_samples(trace):
    trace.cpus(0, 1, idle=False)
    trace.thread(5, "holder", running=True, cpu=0)
    trace.thread(6, "waiter", running=True, cpu=1, tgid=5)
    trace.thread(7, "other", state="R", cpu=0)
    trace.switch(MS, 1, 6, 0, **at(FUTEX, "pthread_mutex_lock@libc.so.6", "take"))
    collecting = ["gc_collect_main", "rehash", "main"]
    unsampled = {"kernel_stack": ["#shed"], "user_stack": ["#shed"], "stack_flags": "sampled"}
    for time_ns in range(4 * MS, 400 * MS, 4 * MS):
        trace.switch(time_ns, 0, 5, 7, state="R", **unsampled)
        trace.switch(time_ns + 10 * US, 0, 7, 5, state="R", **unsampled)
        if time_ns % (60 * MS) == 0:
            trace.event(time_ns + MS, 0, "sample", tid=5, user_stack=collecting)
    trace.waking(400 * MS, 0, 6, 5, target_cpu=1)
    trace.switch(400 * MS + US, 1, 0, 6)
    (finding,) = rep_json(trace.write(410 * MS), "--name", "waiter")["findings"]
    assert finding["cause"] == "gc"
