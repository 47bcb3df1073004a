"""Time held by a CPU quota."""

import pytest

from support.tables import delays, intervals, pick, states, table
from support.trace import MS, Trace

BEFORE_6_18 = "throttling|attributes|wakings"
SINCE_6_18 = f"{BEFORE_6_18}|task_throttling"


def limited(tmp_path, facts):
    """`first` runs on CPU 0, and `second` and `outsider` queue behind it from 5."""
    trace = Trace(tmp_path / "t.sched", facts=facts)
    trace.event(-2, None, "cgroup", path="/pod", quota_ns=20, period_ns=100)
    trace.thread(1, "first", running=True)
    trace.thread(2, "second")
    trace.thread(3, "outsider")
    for tid, cgroup in ((1, "/pod/a"), (2, "/pod/b"), (3, "/podium")):
        trace.event(-1, None, "attributes", tid=tid, cgroup=cgroup)
    trace.waking(5, 0, 2, 1)
    trace.waking(5, 0, 3, 1)
    return trace


def test_queued_siblings_are_throttled_by_inference(tmp_path):
    trace = limited(tmp_path, BEFORE_6_18)
    trace.switch(20, 0, 1, 0, "R", flags="throttled")
    trace.event(100, 0, "refill", cgroup="/pod")
    trace.switch(103, 0, 0, 2, flags="next_throttled")
    trace.switch(110, 0, 2, 1, flags="next_throttled")
    trace.switch(115, 0, 1, 3)
    path = trace.write(120)
    assert delays(path) == {"first": (1, 10), "second": (1, 18), "outsider": (1, 110)}
    rows = table("threads", path, "--sort", "tid")
    assert pick(rows, "throttled_ns", "throttled_inferred_ns") == [(80, 0), (80, 80), (0, 0)]


def test_throttling_survives_a_seek(tmp_path):
    trace = limited(tmp_path, BEFORE_6_18)
    trace.switch(20, 0, 1, 0, "R", flags="throttled")
    trace.end_round(50, new_segment=True)
    trace.event(100, 0, "refill", cgroup="/pod")
    trace.switch(103, 0, 0, 2, flags="next_throttled")
    _, found = intervals(trace.write(120), 60)
    assert found["thread", 2] == [
        (50, 100, "throttled", 0),
        (100, 103, "runnable", 0),
        (103, 120, "running", 0),
    ]


def test_from_6_18_each_thread_shows_its_own(tmp_path):
    trace = limited(tmp_path, SINCE_6_18)
    trace.switch(20, 0, 1, 2, "R", flags="throttled")
    trace.switch(22, 0, 2, 0, "R", flags="throttled")
    trace.event(100, 0, "refill", cgroup="/pod")
    trace.switch(103, 0, 0, 2)
    trace.switch(110, 0, 2, 1)
    rows = table("threads", trace.write(120), "--sort", "tid")
    assert pick(rows, "throttled_ns", "throttled_inferred_ns") == [(80, 0), (78, 0), (0, 0)]


@pytest.mark.parametrize("facts", [BEFORE_6_18, SINCE_6_18])
@pytest.mark.parametrize(("refills", "throttled_ns"), [([100, 200], 180), ([], 185)])
def test_the_last_refill_frees_a_thread(tmp_path, facts, refills, throttled_ns):
    trace = limited(tmp_path, facts)
    trace.switch(20, 0, 1, 0, "R", flags="throttled")
    for time_ns in refills:
        trace.event(time_ns, 1, "refill", cgroup="/pod")
    trace.event(202, 1, "refill", cgroup="/podium")
    trace.switch(205, 0, 0, 1)
    assert states(trace.write(210))["first"]["throttled"] == throttled_ns


def test_a_queue_throttled_unseen_is_inferred_from_the_switch_in(tmp_path):
    trace = limited(tmp_path, BEFORE_6_18)
    trace.event(100, 1, "refill", cgroup="/pod")
    trace.switch(103, 0, 1, 2, flags="next_throttled")
    row = table("threads", trace.write(120), "-t", 2)[0]
    assert (row["throttled_ns"], row["throttled_inferred_ns"], row["runnable_ns"]) == (95, 95, 3)


def test_a_real_time_thread_neither_is_held_nor_frees_its_cgroup(tmp_path):
    trace = Trace(tmp_path / "trace.sched", facts="wakings|migrations|throttling|timers")
    trace.cpus(0, idle=False)
    trace.thread(10, "fair", running=True)
    trace.thread(11, "audio")
    trace.event(-1, None, "cgroup", path="/app", quota_ns=10 * MS, period_ns=100 * MS)
    trace.event(-1, None, "attributes", tid=10, priority=120, policy=0, cgroup="/app")
    trace.event(-1, None, "attributes", tid=11, priority=49, policy=1, cgroup="/app")
    trace.switch(10 * MS, 0, 10, 0, state="R", flags="throttled")
    trace.waking(12 * MS, 0, 11, flags="timer")
    trace.switch(13 * MS, 0, 0, 11)
    trace.switch(14 * MS, 0, 11, 0)
    trace.event(100 * MS, 0, "refill", cgroup="/app")
    trace.switch(101 * MS, 0, 0, 10, flags="next_throttled")
    rows = table("threads", trace.write(110 * MS))
    assert sorted(pick(rows, "name", "throttled_ns")) == [("audio", 0), ("fair", 90 * MS)]
