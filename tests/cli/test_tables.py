"""Stacks, listings, grouping, and several files read as one."""

import random

import pytest

from support.programs import rep, rep_json, rep_lines
from support.tables import pick, table
from support.trace import MS, US, Trace

PIPE = {"kernel_stack": ["schedule", "pipe_read"], "user_stack": ["read", "main"]}
FUTEX = {"kernel_stack": ["schedule", "futex_wait"], "user_stack": ["lock", "main"]}
WAKER = {"kernel_stack": ["pipe_write"], "user_stack": ["write", "produce"]}


def two_waits(path):
    """`reader` waits on a pipe from 10 to 45, and on a futex from 50 to 72."""
    trace = Trace(path, sample_hz=1000)
    trace.thread(1, "reader", running=True, cpu=0)
    trace.thread(2, "writer", running=True, cpu=1, tgid=1)
    trace.switch(10, 0, 1, 0, **PIPE)
    trace.waking(40, 1, 1, 2, target_cpu=0, **WAKER)
    trace.switch(45, 0, 0, 1)
    trace.switch(50, 0, 1, 0, "D", **FUTEX)
    trace.waking(70, 1, 1, 2, target_cpu=0, context="hardirq", flags="timer", **WAKER)
    trace.switch(72, 0, 0, 1)
    trace.switch(80, 0, 1, 0, "X")
    for time_ns in (20, 30, 60):
        trace.event(time_ns, 1, "sample", tid=2, user_stack=["produce"])
    trace.event(20, 0, "sample", tid=0, kernel_stack=["idle"])
    return trace.write(100)


@pytest.fixture
def path(tmp_path):
    return two_waits(tmp_path / "a.sched")


def test_each_wait_has_its_own_stack(path):
    assert pick(table("stacks", path), "tid", "count", "total_ns", "user", "kernel") == [
        (1, 1, 35, PIPE["user_stack"], PIPE["kernel_stack"]),
        (1, 1, 22, FUTEX["user_stack"], FUTEX["kernel_stack"]),
    ]
    assert pick(table("stacks", path, "--state", "blocked"), "total_ns") == [(20,)]
    assert pick(table("stacks", path, "--from", "42ns", "--to", "51ns"), "total_ns") == [(3,), (1,)]


def test_a_wakers_stack_is_never_a_bystanders(path):
    assert pick(table("stacks", path, "--waker"), "total_ns", "waker_tid", "user") == [
        (30, 2, WAKER["user_stack"]),
        (20, None, []),
    ]


def test_samples(path):
    assert pick(table("stacks", path, "--on-cpu"), "tid", "count", "total_ns") == [(2, 3, 3 * MS)]


def test_folded(path):
    assert rep("stacks", path, "--folded").stdout.splitlines() == [
        "reader;main;read;pipe_read_[k];schedule_[k] 35",
        "reader;main;lock;futex_wait_[k];schedule_[k] 22",
    ]
    assert rep("stacks", path, "--folded", "--on-cpu").stdout == "writer;produce 3\n"


def test_a_stack_read_later_belongs_to_the_wait_in_progress(trace):
    trace.thread(1, "stuck", stacks={"kernel_stack": ["schedule"]})
    trace.event(50, None, "stack", tid=1, user_stack=["pause"])
    rows = table("stacks", trace.write(100))
    assert pick(rows, "total_ns", "kernel", "user") == [(100, ["schedule"], ["pause"])]


def test_timehist_shows_each_stack_beside_the_wait_that_it_began(path):
    keys = ("time_ns", "wait_ns", "delay_ns", "run_ns", "state", "waker_tid", "user")
    assert pick(rep_lines("timehist", path, "--stacks"), *keys) == [
        (10, None, None, None, "S", None, []),
        (50, 35, 5, 5, "D", 2, PIPE["user_stack"]),
        (80, 22, 2, 8, "X", None, FUTEX["user_stack"]),
    ]


@pytest.mark.parametrize(
    ("options", "times"),
    [
        (["--from", "50ns", "--to", "80ns"], [50]),
        (["--min-delay", "3ns"], [50]),
        (["--min-wait", "22ns"], [50, 80]),
        (["--idle"], [10, 45, 50, 72, 80]),
        (["--top", "2"], [10, 50]),
        (["--name", "writer"], []),
        (["-C", "1"], []),
    ],
)
def test_timehist_selects_rows(path, options, times):
    assert [row["time_ns"] for row in rep_lines("timehist", path, *options)] == times


def test_map(path):
    lines = rep("map", path, "--slots", 10).stdout.splitlines()
    assert lines[1:3] == ["   0  B...:..B..", "   1  AAAAAAAAAA"]
    assert lines[-2:] == ["   A  writer (2)", "   B  reader (1)"]
    slots = table("map", path, "--slots", 3, "-C", 0)
    assert pick(slots, "start_ns", "end_ns", "busy_ns") == [(0, 34, 10), (34, 68, 5), (68, 100, 8)]


def test_wakeups(path):
    assert pick(table("wakeups", path), "context", "waker_name", "timer", "slept_ns") == [
        ("task", "writer", False, 30),
        ("hardirq", None, True, 20),
    ]
    assert pick(table("wakeups", path, "--waker", "--name", "writer"), "name") == [("reader",)]


def test_grouping_and_filters(trace):
    for tid, tgid, name, cgroup in (
        (1, 1, "app", "/a"),
        (2, 1, "pool", "/a/b"),
        (3, 3, "pool", "/ab"),
    ):
        trace.thread(tid, name, tgid=tgid, running=True, cpu=tid)
        trace.event(-1, None, "attributes", tid=tid, cgroup=cgroup, priority=120, affinity="0-3")
    path = trace.write(100)
    keys = ("tgid", "name", "running_ns")
    assert pick(table("threads", path, "--by", "process"), *keys) == [
        (1, "app", 200),
        (3, "pool", 100),
    ]
    assert pick(table("threads", path, "--by", "name"), *keys)[0] == (None, "pool", 200)
    assert pick(table("threads", path, "--by", "cgroup"), "name") == [("/a",), ("/a/b",), ("/ab",)]
    for options in (["--cgroup", "/a", "--name", "pool"], ["-p", 1, "-C", "2-3"]):
        rows = table("threads", path, *options)
        assert pick(rows, "tid", "priority", "policy", "affinity") == [(2, 120, "other", "0-3")]
    assert pick(table("cpus", path, "--name", "pool"), "cpu") == [(2,), (3,)]


def test_steal_is_what_the_window_added(trace):
    trace.cpus(0)
    for time_ns, value in ((-1, 1000), (10, 1003), (60, 1010)):
        trace.event(time_ns, None, "counter", kind="steal_ns", of_cpu=0, value=value)
    path = trace.write(100)
    assert table("cpus", path)[0]["steal_ns"] == 10
    assert table("cpus", path, "--from", "50ns")[0]["steal_ns"] == 7


def with_delays(path, tid, values):
    trace = Trace(path)
    trace.cpus(0)
    trace.thread(tid, "server")
    for index, delay_ns in enumerate(values):
        trace.waking(index * MS, 0, tid)
        trace.switch(index * MS + delay_ns, 0, 0, tid)
        trace.switch(index * MS + delay_ns + 1, 0, tid, 0)
    return trace.write(len(values) * MS)


def test_percentiles_of_several_files_are_those_of_all_their_delays(tmp_path):
    rng = random.Random(1)
    fast = [rng.randrange(US, 20 * US) for _ in range(2000)]
    slow = [rng.randrange(100 * US, 900 * US) for _ in range(60)]
    paths = [with_delays(tmp_path / "a.sched", 1, fast), with_delays(tmp_path / "b.sched", 2, slow)]
    report, every = rep_json("latency", *paths), sorted(fast + slow)
    (row,) = report["threads"]
    assert (row["tid"], row["count"], row["total_ns"]) == (None, 2060, sum(every))
    assert (row["max_ns"], row["max_file"]) == (every[-1], str(paths[1]))
    assert row["p50_ns"] == pytest.approx(every[1029], rel=1 / 64)
    assert row["p99_ns"] == pytest.approx(every[2039], rel=1 / 64)
    assert sum(bar["count"] for bar in report["histogram"]) == len(every)
    for bar in report["histogram"]:
        assert bar["count"] == sum(bar["from_ns"] <= ns < bar["below_ns"] for ns in every)
    assert "#" * 40 in rep("latency", *paths, "--histogram").stdout


def test_files_merge_by_name_whatever_their_ids(tmp_path):
    paths = []
    for host in (1, 2):
        trace = Trace(tmp_path / f"{host}.sched")
        for other in range(host * 3):
            trace.event(-1, None, "stack", tid=99, user_stack=[f"shift_ids_{other}"])
        trace.thread(host, "server", running=True, cpu=host)
        trace.event(1, host, "irq_entry", irq=host, name="eth0")
        trace.event(3, host, "irq_exit", irq=host)
        lock = {"tid": host, "lock": host}
        trace.event(4, host, "lock_begin", flags="read", name="mmap_lock", **lock, **PIPE)
        trace.event(7, host, "lock_end", **lock)
        trace.switch(10, host, host, 0, **PIPE)
        paths.append(trace.write(100))
    assert pick(table("threads", *paths), "name", "threads", "running_ns") == [("server", 2, 20)]
    assert pick(table("stacks", *paths), "count", "total_ns") == [(2, 180)]
    assert pick(table("kwork", *paths), "cpu", "count", "total_ns") == [(None, 2, 4)]
    for by in ("caller", "thread", "lock", "stack"):
        assert pick(table("locks", *paths, "--by", by), "count", "total_ns") == [(2, 6)]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("latency FILE FILE --by thread", "--by name"),
        ("kwork FILE FILE --events", "one file"),
        ("stacks FILE --folded --json", "--folded"),
        ("stacks FILE --on-cpu --waker", "--on-cpu"),
    ],
)
def test_options_that_clash(path, words, complaint):
    arguments = [path if word == "FILE" else word for word in words.split()]
    assert complaint in rep(*arguments, status=2).stderr
