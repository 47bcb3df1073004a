"""Which thread a tid means."""

import csv
import io

import pytest

from support.programs import rep, rep_json
from support.tables import pick, states, table


@pytest.fixture
def trace(trace):
    trace.cpus(0, 1)
    return trace


def fork(trace, time_ns, tid, name, **facts):
    trace.event(time_ns, 1, "fork", tid=tid, name=name, **{"tgid": tid, **facts})
    trace.event(time_ns, 1, "wakeup_new", tid=tid, waker_tid=0, context="task", target_cpu=0)


def test_a_reused_tid_is_two_threads(trace):
    for start_ns in (10, 50):
        fork(trace, start_ns, 7, "same")
        trace.switch(start_ns + 5, 0, 0, 7)
        trace.event(start_ns + 10, 0, "exit", tid=7)
        trace.switch(start_ns + 20, 0, 7, 0, "X")
    path = trace.write(100)
    assert pick(table("threads", path), "tid", "lifetime_ns", "running_ns") == [(7, 20, 15)] * 2
    assert pick(table("latency", path), "count", "max_start_ns") == [(1, 10), (1, 50)]
    assert len(table("threads", path, "--by", "process")) == 2
    assert pick(table("threads", path, "--by", "name"), "tid", "threads") == [(None, 2)]


def test_a_tid_reused_inside_a_gap_is_two_threads(trace):
    trace.thread(7, "old", running=True, cpu=2)
    trace.switch(10, 2, 7, 0, "X")
    trace.lost(20, 1, 10)
    trace.event(40, 0, "thread", tid=7, tgid=7, name="new")
    trace.switch(40, 0, 0, 7)
    assert states(trace.write(100)) == {
        "old": {"running": 10},
        "new": {"unknown": 30, "running": 60},
    }


def test_a_tid_reused_with_no_exit_is_an_anomaly(trace):
    trace.thread(7, "old", running=True, cpu=2)
    trace.switch(10, 2, 7, 0)
    fork(trace, 50, 7, "new")
    path = trace.write(100)
    assert states(path)["old"] == {"running": 10, "unknown": 40}
    assert rep_json("info", path)["anomalies"] == 1


@pytest.mark.parametrize("exec_ns", [35, 70], ids=["announced_first", "switches_first"])
@pytest.mark.parametrize("leader_lingers", [False, True])
def test_exec_by_a_thread_that_is_not_the_leader(trace, exec_ns, leader_lingers):
    trace.thread(5, "leader", running=True, cpu=2)
    trace.thread(6, "worker", running=True, cpu=3, tgid=5)
    trace.event(10, 2, "exit", tid=5)
    # The tids are exchanged at 30.
    trace.switch(*((45, 2, 6) if leader_lingers else (20, 2, 5)), 0, "X")
    trace.switch(50, 3, 5, 0, "D")
    trace.waking(55, 3, 5)
    trace.switch(60, 3, 0, 5)
    trace.event(65, 3, "rename", tid=5, name="program")
    trace.event(exec_ns, 3, "exec", tid=5, old_tid=6)
    path = trace.write(100)
    assert states(path) == {
        "leader": {"running": 45 if leader_lingers else 20},
        "program": {"running": 90, "blocked": 5, "runnable": 5},
    }
    assert rep_json("info", path)["anomalies"] == 0
    assert pick(table("threads", path, "-t", 6), "tid", "name") == [(5, "program")]
    assert len(table("threads", path, "--by", "process")) == 1


def test_name_is_the_last_and_filters_match_any(trace):
    trace.thread(7, "first")
    trace.thread(8, "other")
    for step in range(10):
        trace.event(10 + step, 0, "rename", tid=7, name=f"name{step}")
    path = trace.write(100)
    for pattern in ("first", "name7", "n*9"):
        assert pick(table("threads", path, "--name", pattern, "--to", "5ns"), "name") == [
            ("name9",)
        ]


def test_parents_that_form_a_cycle_do_no_harm(trace):
    trace.thread(7, "a", parent_tid=8)
    trace.thread(8, "b", parent_tid=7)
    assert pick(table("threads", trace.write(100)), "tid", "parent_tid") == [(7, 8), (8, 7)]


def test_odd_names_stay_text(trace):
    names = ["a b", "new\nline", "semi;colon", '"q"', "\x1b[31m", "=1+1", "<b>", "\udcff", ""]
    for index, name in enumerate(names):
        trace.thread(index + 1, name)
        trace.waking(100 * index + 10, 0, index + 1)
        trace.switch(100 * index + 11, 0, 0, index + 1)
        trace.switch(100 * index + 99, 0, index + 1, 0, user_stack=[name or "f"])
    path = trace.write(1000)
    for command in ("threads", "latency", "wakeups"):
        assert len({row["name"] for row in table(command, path)}) == len(names)
        rows = list(csv.DictReader(io.StringIO(rep(command, path, "--csv").stdout)))
        assert len(rows) == len(names)
        assert not any(row["name"].startswith("=") for row in rows)
    for command in ("threads", "latency", "wakeups", "stacks", "timehist --stacks", "map"):
        assert rep(*command.split(), path).stdout.replace("\n", "").isprintable()
    folded = rep("stacks", path, "--folded").stdout.splitlines()
    assert sorted(line.count(";") for line in folded) == [0] * len(names) + [1] * len(names)
