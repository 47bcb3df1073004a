"""What a tracer's file cannot tell is unknown time, and never a delay."""

import random

import pytest

from support.foreign import perf_data, trace_dat_6
from support.programs import rep, rep_json
from support.tables import delays, intervals, states
from support.trace import MS, US
from support.tracepoints import Machine, as_ftrace, switch, waking, with_letters

SEEDS = [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 300))]
SHIFTED = {"R": "S", "S": "D", "D": "T", "I": "R+", "R+": "R+"}


@pytest.fixture
def imported(tmp_path):
    def run_import(content):
        content = "\n".join([*content, ""]).encode() if isinstance(content, list) else content
        (tmp_path / "in").write_bytes(content)
        (tmp_path / "t.sched").unlink(missing_ok=True)
        run_import.log = rep("import", tmp_path / "in", "-o", tmp_path / "t.sched").stderr
        return tmp_path / "t.sched"

    return run_import


def false_waits(path, machine):
    """The stretches that are called waits for a CPU, and lie within no true one."""
    zero = rep_json("info", path)["start_monotonic_ns"]
    return [
        (tid, start, end)
        for (kind, tid), spans in intervals(path, 0)[1].items()
        for start, end, state, _ in spans
        if kind == "thread"
        and state == "runnable"
        and not any(
            first <= zero + start and zero + end <= last for first, last in machine.waits[tid]
        )
    ]


def runnable_ns(path):
    return {name: times.get("runnable", 0) for name, times in states(path).items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_delay_exceeds_the_true_one_when_a_cpu_or_its_start_is_dropped(imported, seed):
    machine, chance = Machine(seed, pinned=seed % 3 == 0), random.Random(seed)
    events, count = machine.events, len(machine.cpus)
    if seed % 4 == 3:
        events = [x for x in events if x.name != "sched_migrate_task"]
    cpu, start_ns = chance.choice(machine.cpus), chance.choice(events[20:-40]).ns
    header = chance.choice([[], [f"cpus={count}"]])
    without = [x for x in events if x.cpu != cpu]
    late = [x for x in events if x.cpu != cpu or x.ns >= start_ns]
    binary = chance.choice([perf_data, trace_dat_6])(without, cpus=count)
    for content in (header + as_ftrace(without), binary, header + as_ftrace(late)):
        assert false_waits(imported(content), machine) == []
    assert sum(runnable_ns(imported(header + as_ftrace(late))).values()) > 0


@pytest.mark.parametrize("seed", range(4))
def test_a_whole_file_keeps_every_delay(imported, seed):
    machine = Machine(seed)
    count = len(machine.events)
    header = f"# entries-in-buffer/entries-written: {count}/{count}   #P:{len(machine.cpus)}"
    assert runnable_ns(imported([header, *as_ftrace(machine.events)])) == machine.runnable_ns()


def test_threads_that_keep_to_the_recorded_cpus_keep_their_delays(imported):
    events = [switch(0, 0, 0, "R", 10), waking(MS, 0, 10, 11, 0), switch(40 * MS, 0, 10, "S", 11)]
    path = imported(perf_data(events, cpus=4))
    assert delays(path) == {"job 11": (1, 39 * MS)}
    assert "leaves out some CPUs" in imported.log


def test_a_thread_that_leaves_for_a_cpu_that_was_not_printed_is_not_waiting(imported):
    events = [
        switch(0, 1, 0, "R", 10),
        switch(MS, 1, 10, "R", 17),
        switch(MS + 20 * US, 1, 17, "S", 0),
    ]
    events += [switch(900 * MS, 1, 0, "R", 10)]
    path = imported(["cpus=4", *as_ftrace(events)])
    assert states(path)["job 10"] == {"running": MS, "unknown": 899 * MS}
    assert rep_json(path)["findings"] == []


def test_the_same_wait_counts_if_every_cpu_is_there(imported):
    events = [switch(0, 0, 0, "R", 10), switch(0, 1, 0, "R", 11), switch(MS, 1, 11, "R", 0)]
    assert delays(imported(["cpus=2", *as_ftrace([*events, switch(90 * MS, 1, 0, "R", 11)])])) == {
        "job 11": (1, 89 * MS)
    }


@pytest.mark.parametrize(
    "header",
    [
        [],
        ["# event : name = sched:sched_switch, , type = 2, write_backward = 1"],
        ["# entries-in-buffer/entries-written: 5/5000   #P:2"],
    ],
)
def test_a_cpu_is_unknown_before_its_first_event(imported, header):
    events = [switch(0, 0, 0, "R", 10), waking(MS, 0, 10, 11, 1), switch(900 * MS, 1, 12, "R", 11)]
    path = imported(header + as_ftrace([*events, switch(902 * MS, 1, 11, "S", 12)]))
    assert delays(path) == {"job 12": (1, 2 * MS)}
    assert not rep_json(path)["trusted"]


@pytest.mark.parametrize("form", [perf_data, as_ftrace])
def test_a_cpu_that_perf_reached_late_hides_waits_and_is_no_loss(imported, form):
    events = [
        switch(MS, 0, 0, "R", 10),
        waking(2 * MS, 0, 10, 11, 1),
        switch(40 * MS, 1, 12, "R", 11),
    ]
    path = imported(form([*events, switch(42 * MS, 1, 11, "S", 12)]))
    assert delays(path) == {"job 12": (1, 2 * MS)}
    assert rep_json("info", path)["gaps"] == []


@pytest.mark.parametrize("seed", range(3))
def test_a_filter_by_thread_keeps_that_threads_delays_and_invents_none(imported, seed):
    machine = Machine(seed)
    keys = ("pid", "prev_pid", "next_pid")
    events = [x for x in machine.events if 10 in (x.tid, *map(x.fields.get, keys))]
    path = imported(trace_dat_6(events))
    assert false_waits(path, machine) == []
    assert runnable_ns(path)["job 10"] > machine.runnable_ns()["job 10"] * 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_loss_with_no_mark_invents_no_delay(imported, seed):
    machine = Machine(seed, pinned=True)
    events = [x for at, x in enumerate(machine.events) if x.cpu or not 80 < at < 160]
    assert false_waits(imported(as_ftrace(events)), machine) == []


@pytest.mark.parametrize("seed", range(3))
def test_shifted_letters_are_put_back(imported, seed):
    machine = Machine(seed)
    lines = as_ftrace(machine.events)
    expected = states(imported(lines))
    found = states(path := imported(as_ftrace(with_letters(machine.events, SHIFTED))))
    assert "4.14" in imported.log
    assert false_waits(path, machine) == []
    for name, times in expected.items():
        # A last R+ may be either.
        doubt_ns = found[name].get("unknown", 0) - times.get("unknown", 0)
        assert [found[name].get(x) for x in ("running", "blocked")] == [
            times.get(x) for x in ("running", "blocked")
        ]
        assert times["runnable"] - doubt_ns <= found[name]["runnable"] <= times["runnable"]


def test_shifted_letters_show_even_if_no_cpu_idles(imported):
    events = []
    for at in range(0, 40 * MS, 4 * MS):
        events += [
            waking(at, 0, 10, 11, 0),
            switch(at + MS, 0, 10, "R", 11),
            switch(at + 3 * MS, 0, 11, "S", 10),
        ]
    expected = states(imported(["cpus=1", *as_ftrace(events)]))
    assert states(imported(["cpus=1", *as_ftrace(with_letters(events, SHIFTED))])) == expected


def test_without_wakings_a_shifted_r_is_unknown(imported):
    events = [switch(0, 0, 0, "S", 10), switch(MS, 0, 10, "R", 11), switch(90 * MS, 0, 11, "S", 10)]
    found = states(imported(["cpus=1", *as_ftrace([*events, switch(91 * MS, 0, 10, "D", 11)])]))
    assert found["job 10"] == {"running": 2 * MS, "unknown": 89 * MS}
    assert found["job 11"]["runnable"] == MS


@pytest.mark.parametrize(
    ("letters", "state"),
    [
        ("x", None),
        ("64", None),
        ("D|K", "blocked"),
        ("D|N", "sleeping"),
        ("1026", "sleeping"),
        ("W", "sleeping"),
    ],
)
def test_the_letters_of_linux_before_4_14(imported, letters, state):
    events = [
        switch(0, 0, 0, "R", 10),
        switch(MS, 0, 10, letters, 0),
        switch(5 * MS, 0, 0, "R", 11),
    ]
    assert states(imported(as_ftrace(events)))["job 10"] == {"running": MS} | (
        {state: 4 * MS} if state else {}
    )
