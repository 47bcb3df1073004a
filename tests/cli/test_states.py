"""What a thread's and a CPU's time counts as, in the cases that tracers get wrong."""

import pytest

from support.programs import rep, rep_json, rep_lines
from support.tables import STATES, delays, states, table
from support.trace import MS, SECOND, US, Trace

A, B, C = 11, 12, 13


@pytest.fixture
def trace(trace):
    trace.cpus(0, 1)
    for tid, name in ((A, "a"), (B, "b"), (C, "c")):
        trace.thread(tid, name)
    return trace


def run_from(trace, time_ns, cpu, tid):
    trace.waking(time_ns, cpu, tid)
    trace.switch(time_ns, cpu, 0, tid)


def test_a_gap_is_unknown_time_and_not_a_delay(trace):
    trace.waking(1 * MS, 0, A)
    trace.lost(2 * MS, 0, 898 * MS)
    trace.switch(901 * MS, 0, 0, A)
    path = trace.write(SECOND)
    assert states(path)["a"] == {
        "sleeping": MS,
        "runnable": MS,
        "unknown": 899 * MS,
        "running": 99 * MS,
    }
    assert delays(path) == {}
    assert [cpu["unknown_ns"] for cpu in table("cpus", path)] == [899 * MS, 0]


def test_a_gap_spares_only_threads_that_run_on_other_cpus(trace):
    run_from(trace, 0, 1, B)
    trace.lost(10, 0, 20)
    trace.switch(50, 1, B, 0)
    found = states(trace.write(100))
    assert found["b"] == {"running": 50, "sleeping": 50}
    assert found["a"] == {"sleeping": 10, "unknown": 90}


def test_a_gap_of_any_cpu_spares_none(trace):
    run_from(trace, 0, 1, B)
    trace.lost(10, None, 20)
    trace.switch(50, 1, B, 0)
    assert states(trace.write(100))["b"] == {"running": 10, "unknown": 40, "sleeping": 50}


def test_losing_other_classes_leaves_states_known(trace):
    trace.lost(10, 0, 20, classes="lock|irq", cause="shed")
    assert states(trace.write(100))["a"] == {"sleeping": 100}


def test_a_switch_from_the_wrong_thread_is_one_anomaly(trace):
    run_from(trace, 10, 0, B)
    trace.switch(40, 0, C, 0)
    path = trace.write(100)
    assert rep_json("info", path)["anomalies"] == 1
    assert states(path)["b"] == {"sleeping": 10, "unknown": 90}
    assert states(path)["c"] == {"sleeping": 70, "unknown": 30}
    cpu = table("cpus", path)[0]
    assert (cpu["busy_ns"], cpu["idle_ns"], cpu["unknown_ns"]) == (0, 70, 30)


def test_a_thread_on_two_cpus_is_one_anomaly(trace):
    run_from(trace, 10, 0, A)
    trace.switch(20, 1, 0, A)
    trace.switch(21, 0, A, 0)
    trace.switch(50, 1, A, 0)
    path = trace.write(100)
    assert rep_json("info", path)["anomalies"] == 1
    assert states(path)["a"] == {"sleeping": 60, "unknown": 10, "running": 30}


def test_a_switch_in_before_its_waking_is_an_anomaly(trace):
    trace.switch(99 * US, 0, 0, A)
    trace.waking(100 * US, 1, A)
    trace.switch(200 * US, 0, A, 0)
    trace.switch(300 * US, 0, 0, A)
    path = trace.write(MS)
    assert rep_json("info", path)["anomalies"] == 1
    assert delays(path) == {}


def test_a_switch_in_at_the_instant_of_its_waking_is_no_anomaly(trace):
    trace.switch(100, 0, 0, A)
    trace.waking(100, 1, A)
    path = trace.write(MS)
    assert rep_json("info", path)["anomalies"] == 0
    assert delays(path) == {"a": (1, 0)}


def test_one_instant_can_hold_a_chain_across_cpus(trace):
    run_from(trace, 0, 1, B)
    trace.waking(10, 0, B)
    trace.switch(11, 1, B, 0)
    trace.switch(20, 0, 0, A)
    trace.switch(20, 1, 0, B)
    trace.waking(20, 1, A, B, target_cpu=0)
    assert delays(trace.write(100)) == {"a": (1, 0), "b": (2, 9)}


def test_the_order_of_storing_does_not_matter(tmp_path):
    outputs = set()
    for order in (1, -1):
        trace = Trace(tmp_path / f"{order}.sched")
        trace.cpus(0, 1, 2)
        for cpu in (0, 1, 2)[::order]:
            trace.thread(A + cpu, "same", cpu=cpu)
            trace.switch(205, cpu, 0, A + cpu)
            trace.waking(200, cpu, A + cpu)
            trace.switch(300, cpu, A + cpu, 0)
        path = trace.write(1000)
        commands = ("threads", "latency", "cpus", "wakeups", "timehist", "map")
        outputs.add("".join(rep(command, path).stdout for command in commands))
        assert [row["max_ns"] for row in table("latency", path)] == [5, 5, 5]
    assert len(outputs) == 1


@pytest.mark.parametrize("declared_idle", [True, False])
def test_idle_is_no_thread(tmp_path, declared_idle):
    trace = Trace(tmp_path / "t.sched")
    trace.cpus(0, 1, 2, 3, idle=declared_idle)
    for cpu in range(4):
        trace.thread(A + cpu, f"t{cpu}")
        run_from(trace, (cpu + 1) * 100 * MS, cpu, A + cpu)
        trace.switch((cpu + 2) * 100 * MS, cpu, A + cpu, 0)
    path = trace.write(SECOND)
    assert [cpu["idle_ns"] for cpu in table("cpus", path)] == [900 * MS] * 4
    for command in ("threads", "latency"):
        assert {row["tid"] for row in table(command, path)} == {A, A + 1, A + 2, A + 3}


def test_a_cpus_first_switch_tells_nothing_of_the_time_before_a_gap(tmp_path):
    trace = Trace(tmp_path / "t.sched")
    trace.lost(10, 0, 5)
    trace.switch(50, 0, A, 0)
    trace.switch(50, 1, B, 0)
    rows = {row["tid"]: row["running_ns"] for row in table("threads", trace.write(100))}
    assert rows == {A: 0, B: 50}


def test_an_early_waking_ends_the_sleep_at_once(trace):
    run_from(trace, 0, 0, A)
    run_from(trace, 0, 1, B)
    trace.waking(100 * US, 1, A, B, target_cpu=0)
    trace.switch(102 * US, 0, A, 0)
    trace.switch(150 * US, 0, 0, A)
    path = trace.write(MS)
    assert delays(path)["a"] == (2, 48 * US)
    assert {row["waker_tid"] for row in table("wakeups", path, "-t", A)} == {None, B}


def test_a_waking_while_running_is_void_if_another_follows(trace):
    run_from(trace, 0, 0, A)
    trace.waking(100 * US, 1, A)
    trace.switch(500 * US, 0, A, 0)
    trace.waking(900 * US, 1, A)
    trace.switch(910 * US, 0, 0, A)
    assert delays(trace.write(MS))["a"] == (2, 10 * US)


def test_a_preempted_thread_is_runnable_whatever_its_state(trace):
    run_from(trace, 0, 0, A)
    trace.switch(10, 0, A, 0, "S", flags="preempt")
    trace.waking(15, 1, A)
    trace.switch(40, 0, 0, A)
    path = trace.write(100)
    assert states(path)["a"] == {"running": 70, "runnable": 30}
    row = table("threads", path, "-t", A)[0]
    assert (row["voluntary_switches"], row["involuntary_switches"]) == (0, 1)


def test_a_sleep_with_no_waking_has_no_waker(trace):
    run_from(trace, 0, 0, A)
    trace.switch(10, 0, A, 0)
    trace.switch(40, 0, 0, A)
    trace.switch(50, 0, A, 0)
    path = trace.write(100)
    assert sum(row["count"] for row in table("wakeups", path)) == 1
    last = rep_lines("timehist", path)[-1]
    assert (last["wait_ns"], last["delay_ns"], last["context"]) == (30, None, None)
    assert rep_json("info", path)["anomalies"] == 0


def test_a_wait_is_charged_to_each_cpu_in_turn(trace):
    trace.waking(10, 1, A, target_cpu=0)
    trace.event(30, 1, "migrate", tid=A, from_cpu=0, to_cpu=1)
    trace.switch(100, 1, 0, A)
    assert [cpu["queued_ns"] for cpu in table("cpus", trace.write(200))] == [20, 70]


def test_a_wait_longer_than_32_bits(trace):
    trace.waking(1, 0, A)
    trace.switch(2**33 + 2, 0, 0, A)
    row = table("latency", trace.write(2**34))[0]
    assert (row["count"], row["max_ns"], row["p99_ns"]) == (1, 2**33 + 1, 2**33 + 1)


def test_offline_time_is_not_idle(trace):
    trace.event(-2, None, "cpu", id=4095, state="offline")
    trace.event(30, 4095, "cpu", id=4095, state="online")
    run_from(trace, 50, 4095, A)
    trace.switch(60, 4095, A, 0)
    trace.event(90, 0, "cpu", id=4095, state="offline")
    cpu = table("cpus", trace.write(100))[-1]
    figures = [cpu[key] for key in ("cpu", "busy_ns", "idle_ns", "unknown_ns", "offline_ns")]
    assert figures == [4095, 10, 50, 40, 40]


def test_time_on_cpus_left_out_is_unknown(trace):
    trace.event(-2, None, "cpu", id=2, state="unrecorded")
    trace.waking(10, 0, A)
    trace.switch(15, 0, 0, A)
    trace.switch(20, 0, A, 0)
    trace.waking(50, 0, A, target_cpu=2)  # So it has run there since.
    trace.event(51, 0, "migrate", tid=A, from_cpu=2, to_cpu=0)
    trace.switch(55, 0, 0, A)
    trace.switch(60, 0, A, 0, "R")
    trace.switch(90, 1, 0, A)  # It got here by a migration that was not seen.
    path = trace.write(100)
    assert states(path)["a"] == {"sleeping": 10, "runnable": 10, "running": 20, "unknown": 60}
    assert states(path)["b"] == {"unknown": 100}
    assert delays(path) == {"a": (2, 10)}
    assert table("cpus", path)[2]["unknown_ns"] == 100


def test_a_snapshot_counts_only_while_the_state_is_unknown(trace):
    trace.thread(20, "late", state=None)
    trace.event(10, None, "snapshot", tid=20, state="D", flags="iowait", task_cpu=0)
    trace.event(10, None, "snapshot", tid=A, state="D", task_cpu=0)
    path = trace.write(100)
    assert states(path)["late"] == {"unknown": 10, "blocked": 90}
    assert states(path)["a"] == {"sleeping": 100}
    assert table("threads", path, "-t", 20)[0]["iowait_ns"] == 90


def test_unfinished_delays_are_listed_apart(trace):
    trace.thread(20, "found", state="R")
    trace.switch(30, 0, 0, 20)
    trace.waking(60, 0, A)
    path = trace.write(100)
    report = rep_json("latency", path)
    assert report["threads"] == []
    assert [(r["tid"], r["start_ns"], r["waited_ns"]) for r in report["unfinished"]] == [
        (A, 60, 40)
    ]
    assert "Still waiting" in rep("latency", path).stdout


def test_an_absent_fact_is_null(tmp_path):
    trace = Trace(tmp_path / "t.sched", classes="sched", facts="wakings")
    trace.switch(10, 0, A, 0)
    path = trace.write(100)
    thread, cpu = table("threads", path)[0], table("cpus", path)[0]
    assert {thread[key] for key in ("throttled_ns", "irq_ns", "iowait_ns", "migrations")} == {None}
    assert {cpu[key] for key in ("irq_ns", "softirq_ns", "steal_ns")} == {None}
    assert sum(thread[f"{state}_ns"] or 0 for state in STATES) == 100


def test_a_wait_that_is_marked_unseen_is_unknown_for_that_thread_alone(trace):
    run_from(trace, 0, 0, A)
    trace.waking(1 * MS, 0, B, A, flags="unseen")
    trace.waking(2 * MS, 0, C, A)
    trace.switch(3 * MS, 0, A, C, state="R", flags="preempt|unseen")
    trace.switch(50 * MS, 0, C, B)
    trace.switch(60 * MS, 0, B, A)
    path = trace.write(70 * MS)
    assert delays(path) == {"a": (1, 0), "c": (1, MS)}
    assert states(path)["a"] == {"running": 13 * MS, "unknown": 57 * MS}
    assert states(path)["b"] == {"sleeping": 11 * MS, "unknown": 49 * MS, "running": 10 * MS}
    assert "out of sight for up to 57.0 ms" in rep(path).stdout
