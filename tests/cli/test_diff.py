"""`rep diff`: what changed, matched by name and scaled by duration."""

from support import stories
from support.programs import rep, rep_json
from support.stories import Stage
from support.trace import MS, SECOND, Trace


def changes(*arguments):
    return {
        (row["topic"], row["name"], row["what"]): (row["before_ns"], row["after_ns"])
        for row in rep_json("diff", *arguments)["changes"]
    }


def chain(path, first_name=None, **settings):
    stage = Stage(Trace(path), *([first_name] if first_name else []))
    return stage.trace.write(stories.chain(stage, **settings))


def test_other_tids_and_another_length_are_no_change(tmp_path):
    short = chain(tmp_path / "short", stalls=(), requests=100)
    long = chain(tmp_path / "long", "shifts-the-tids", stalls=(), requests=300)
    assert changes(short, long, "--name", "*end") == {}
    assert "Nothing changed much." in rep("diff", short, short).stdout


def test_the_places_of_a_new_stall_come_first(tmp_path):
    good, bad = chain(tmp_path / "good", stalls=()), chain(tmp_path / "bad", stalls=(5, 10))
    found = changes(good, bad)
    assert set(list(found)[:2]) == {
        ("stack", "backend", "futex (mutex) in lookup_index"),
        ("stack", "frontend", "pipe read in call_backend"),
    }
    assert found["stack", "backend", "futex (mutex) in lookup_index"][0] == 0


def test_states_and_delay_percentiles(tmp_path):
    paths = []
    for wait_ns in (MS, 50 * MS):
        trace = Trace(tmp_path / str(wait_ns))
        stories.hog(Stage(trace), wait_ns)
        paths.append(trace.write(SECOND // 2))
    assert changes(*paths, "--name", "victim") == {
        ("state", "victim", "runnable"): (2 * MS, 100 * MS),
        ("delay", "victim", "median delay"): (MS, 50 * MS),
        ("delay", "victim", "p99 delay"): (MS, 50 * MS),
    }
    assert "50x more" in rep("diff", *paths).stdout


def busy_kernel(path, length_ns, **header):
    trace = Trace(path, **header)
    Stage(trace, "worker").alarm(0, "worker")
    stack = ["queued_spin_lock_slowpath!locking", "d_lookup"]
    trace.event(MS, 0, "lock_begin", tid=100, lock=1, flags="spin", kernel_stack=stack)
    trace.event(MS + 2 * length_ns, 0, "lock_end", tid=100, lock=1)
    trace.event(500 * MS, 0, "softirq_entry", vector=3)
    trace.event(500 * MS + length_ns, 0, "softirq_exit", vector=3)
    return trace.write(SECOND)


def test_locks_and_kernel_work(tmp_path):
    found = changes(busy_kernel(tmp_path / "good", MS), busy_kernel(tmp_path / "bad", 30 * MS))
    assert list(found.items()) == [
        (("lock", "d_lookup", "spinlock"), (2 * MS, 60 * MS)),
        (("kwork", "NET_RX", "softirq"), (MS, 30 * MS)),
    ]


def test_what_only_one_trace_recorded_is_not_compared(tmp_path):
    good = busy_kernel(tmp_path / "good", 0, classes="sched")
    bad = busy_kernel(tmp_path / "bad", 30 * MS)
    assert changes(good, bad) == {}
    assert "'lock' is not compared" in rep("diff", good, bad).stderr


def test_states_are_not_compared_if_one_trace_lacks_wakings(tmp_path):
    traces = Trace(tmp_path / "a.sched", facts="throttling"), Trace(tmp_path / "b.sched")
    for trace in traces:
        trace.cpus(0)
        trace.thread(10, "app")
        for start_ns in range(0, 1000 * MS, 10 * MS):
            if trace is traces[1]:
                trace.waking(start_ns + MS, 0, 10)
            trace.switch(start_ns + 2 * MS, 0, 0, 10)
            trace.switch(start_ns + 7 * MS, 0, 10, 0)
    result = rep("diff", *(trace.write(1000 * MS) for trace in traces))
    assert "runnable" not in result.stdout
    assert "'state' is not compared" in result.stderr


def test_a_total_outage_on_a_lock_comes_first(tmp_path):
    good = chain(tmp_path / "good", stalls=())
    stage = Stage(Trace(tmp_path / "bad"))
    stage.add("frontend", stacks=stories.at(stories.PIPE_READ, "call_backend"))
    stage.add(
        "backend", stacks=stories.at(stories.FUTEX, "pthread_mutex_lock@libc.so.6", "lookup_index")
    )
    found = changes(good, stage.trace.write(SECOND))
    assert next(iter(found.items())) == (
        ("stack", "backend", "futex (mutex) in lookup_index"),
        (0, SECOND),
    )


def test_lost_time_is_unknown_and_no_change(tmp_path):
    paths = []
    for name in ("whole", "holed"):
        trace = Trace(tmp_path / name)
        stage = Stage(trace, "app")
        for now in range(0, SECOND, 10 * MS):
            if name == "holed" and now == 100 * MS:
                trace.lost(now, 0, 800 * MS)
            if name == "whole" or not 100 * MS <= now < 900 * MS:
                stage.alarm(now, "app")
                stage.sleep(now + 5 * MS, "app", **stories.at(stories.NANOSLEEP, "rest"))
        paths.append(trace.write(SECOND))
    assert changes(*paths) == {}
