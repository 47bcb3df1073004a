"""A stack that is recognised, and not unwound again, is still the right one."""

import os
import re
from collections import Counter
from itertools import groupby

import pytest

from support.binaries import build, events_of, make_command, sleeps_of
from support.disturbance import needs_quiet
from support.live import WORKLOADS, Recorder, kernel_objects, need_program, record
from support.programs import rep, rep_json, rep_lines, run

CALL_PATHS = WORKLOADS / "call_paths"
TURNS = {"turn_left": 0, "turn_right": 1}


def path_number(stack):
    """The leaf's turn is the highest bit."""
    return int("".join(str(TURNS[name]) for name in stack if name in TURNS), 2)


def on_one_cpu(*command):
    return ["taskset", "-c", max(os.sched_getaffinity(0)), *command]


def counters(path):
    return {e["kind"]: e["value"] for e in rep_lines("dump", path, "--type", "counter")}


@pytest.mark.timed
@pytest.mark.load_sensitive
def test_thousands_of_paths_that_look_alike_are_as_many_stacks(path):
    record(path, command=[CALL_PATHS, "maze", 12, 1, 200])
    sleeps = sleeps_of(path, "call_paths")
    # All processes share the ring of copies, and the thread that unwinds them.
    with needs_quiet():
        assert {event["user_stack_status"] for event in sleeps} == {"complete"}
    numbers = [path_number(event["user_stack"]) for event in sleeps]
    assert numbers == sorted(set(numbers))
    assert len(numbers) > 4000  # A nap can end before it begins.


@pytest.mark.timed
@pytest.mark.parametrize("turns", [2, 5], ids=["within_the_ways", "beyond_them"])
def test_a_hot_thread_has_the_right_stack_every_time(path, turns):
    """On one CPU, each exchange makes the thread leave it."""
    exchanges = 4000
    record(path, command=on_one_cpu(CALL_PATHS, "hot_maze", turns, exchanges))
    events = [e for e in events_of(path, "switch", "call_paths") if e["prev_name"] == "call_paths"]
    numbers = [
        path_number(e["user_stack"]) for e in events if "exchange" in (e["user_stack"] or [])
    ]
    assert [number for number, _ in groupby(numbers)] == [i % 2**turns for i in range(exchanges)]


@pytest.mark.timed
def test_most_stacks_are_recognised(path):
    record(path, command=on_one_cpu(CALL_PATHS, "hot_maze", 2, 100_000))
    found = counters(path)
    assert found["stack_hits"] > 4 * found["stack_misses"]


# What each waking's kernel stack must hold, and must not.
SIGNS = {
    ("echo", "task"): ("pipe_write", "udp|hrtimer"),
    ("by_softirq", "softirq"): ("udp.*_rcv|udp_queue", "hrtimer_wakeup|pipe_write"),
    ("by_hardirq", "hardirq"): ("hrtimer_wakeup", "^$"),
}


@pytest.mark.native
def test_stacks_taken_in_three_contexts_at_once_are_not_mixed(path):
    record(path, "--verify-stacks", command=on_one_cpu(CALL_PATHS, "nested", 2, 3000))
    seen = Counter()
    for event in events_of(path, "waking", "call_paths"):
        key = event["thread_name"], event["context"]
        stack = event["kernel_stack"]
        if key not in SIGNS or not stack:
            continue
        wanted, foreign = SIGNS[key]
        seen[key] += bool(re.search(wanted, " ".join(stack)))
        assert stack[0] == "try_to_wake_up", stack
        assert not re.search(foreign, " ".join(stack[:6])), stack
        assert event["kernel_stack_status"] == "complete"
        assert (event["user_stack"] is None) == (event["context"] != "task")
    assert all(seen[key] > 50 for key in SIGNS), seen
    stacks = rep_json("info", path)["stacks"]
    assert (stacks["mismatched"], stacks["verified"] > 1000) == (0, True)


def test_recognised_stacks_equal_unwound_ones(path):
    record(path, "--verify-stacks", command=[CALL_PATHS, "maze", 2, 100, 2000])
    stacks = rep_json("info", path)["stacks"]
    assert (stacks["mismatched"], stacks["verified"] > 100) == (0, True)


def test_the_tracers_own_frames_and_kernel_addresses_stay_out(path):
    record(path, "--sample", "200", command=[CALL_PATHS, "maze", 2, 20, 1000])
    for event in events_of(path, "switch,waking", "*"):
        assert not re.match("bpf_|__bpf_|__traceiter", (event["kernel_stack"] or [""])[0])
    assert not re.search(r"0xffff[0-9a-f]{12}", rep("dump", path, "--stacks").stdout)


def test_without_stacks_nothing_is_allocated_for_them(path):
    bpftool = need_program("bpftool")

    def names(*options):
        with Recorder(path, *options) as recorder:
            held = kernel_objects(recorder.pid)
            return "".join(run(bpftool, kind, "show", "id", number).stdout for kind, number in held)

    assert "name stack_" in names()
    assert "name stack_" not in names("--no-stacks")


@pytest.mark.native
def test_a_library_in_the_place_of_another_never_gets_its_names(path, tmp_path):
    """The two differ only in names, so their stacks are the same word for word."""
    for prefix in "ab":
        build(tmp_path / f"{prefix}.so", "-shared", "-fPIC", f"-DP={prefix}_", "-DLIBRARY_US=30000")
    # A stale entry goes at the next drain, so b comes last for longer than one takes.
    order = "ab" * 4 + "b" * 24
    arguments = [word for prefix in order for word in (tmp_path / f"{prefix}.so", "enter")]
    addresses = record(path, command=[CALL_PATHS, "libraries", *arguments]).stdout.split()
    assert len(set(addresses)) == 1
    sleeps = sleeps_of(path, "call_paths")
    assert len(sleeps) == len(order)
    for prefix, event in zip(order, sleeps):
        assert f"{prefix}_inner" in event["user_stack"] or not event["user_stack"]
    assert "a_inner" in sleeps[0]["user_stack"]
    assert any("b_inner" in event["user_stack"] for event in sleeps)


def messaging(_):
    return [need_program("perf"), "bench", "sched", "messaging", "-g", "4", "-l", "3000"]


WORKLOADS_TO_VERIFY = {
    "pipe": lambda _: on_one_cpu(need_program("perf"), "bench", "sched", "pipe", "-l", "300000"),
    "messaging": messaging,
    "compile": lambda folder: make_command(folder, 200),
    "look_alike": lambda _: on_one_cpu(CALL_PATHS, "hot_maze", 3, 300_000),
}


@pytest.mark.slow
@pytest.mark.native
def test_a_million_recognised_stacks_have_no_mismatch(path, tmp_path):
    verified = {}
    for name, command in WORKLOADS_TO_VERIFY.items():
        record(path, "--verify-stacks", command=command(tmp_path), timeout=900)
        stacks = rep_json("info", path)["stacks"]
        assert stacks["mismatched"] == 0, name
        verified[name] = stacks["verified"]
    print(verified)
    assert min(verified.values()) > 10_000
    assert sum(verified.values()) > 1_000_000
