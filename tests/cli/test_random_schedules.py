"""Random legal schedules, written and read back, equal their model to the nanosecond."""

import random
from collections import Counter, defaultdict
from itertools import takewhile

import pytest

from support.programs import rep_json
from support.schedule import ON_A_QUEUE, Schedule, spans
from support.tables import STATES, intervals
from support.trace import Trace

WHOLE_QUEUE_THROTTLING = "context|iowait|throttling|snapshot|attributes|migrations|wakings"
CPU_COUNTS = [1, 2, 3, 4, 8, 64, 1024]
KINDS = ["plain", "gaps", "quota"]
SEEDS = [*range(21), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(21, 126))]


@pytest.fixture(scope="module", params=SEEDS, ids=lambda seed: f"{KINDS[seed % 3]}-{seed}")
def schedule(request, tmp_path_factory):
    seed = request.param
    trace = Trace(tmp_path_factory.mktemp("random") / "t.sched", facts=WHOLE_QUEUE_THROTTLING)
    kind = KINDS[seed % 3]
    made = Schedule(trace, seed, CPU_COUNTS[seed % 7], gaps=kind == "gaps", quota=kind == "quota")
    trace.write(made.end_ns)
    return made


def windows(schedule):
    """The whole trace, and a stretch whose edges are at events."""
    times = sorted({entry[0] for thread in schedule.threads for entry in thread.history})
    return [(0, schedule.end_ns), sorted(random.Random(len(times)).sample(times, 2))]


def report(schedule, command, from_ns, to_ns):
    return rep_json(command, schedule.trace.path, "--from", f"{from_ns}ns", "--to", f"{to_ns}ns")


def thread_row(schedule, thread, from_ns, to_ns):
    times = {f"{state}_ns": schedule.time_in(thread, state, from_ns, to_ns) for state in STATES}
    switches = Counter(kind for time, kind in thread.switches if from_ns <= time < to_ns)
    return times | {
        "lifetime_ns": sum(times.values()),
        "voluntary_switches": switches[True],
        "involuntary_switches": switches[False],
        "migrations": sum(from_ns <= time < to_ns for time in thread.migrations),
    }


def test_threads(schedule):
    for window in windows(schedule):
        rows = {row["name"]: row for row in report(schedule, "threads", *window)["threads"]}
        for thread in schedule.threads:
            expected = thread_row(schedule, thread, *window)
            row = rows.pop(thread.name, dict.fromkeys(expected, 0))
            assert {key: row[key] for key in expected} == expected, thread.name
        assert not rows


def test_latency(schedule):
    for from_ns, to_ns in windows(schedule):
        expected = {}
        for thread in schedule.threads:
            delays = {
                (start, end): end - start - schedule.time_in(thread, "throttled", start, end)
                for start, end in thread.delays
                if from_ns <= start < to_ns
            }
            if values := sorted(delays.values()):
                expected[thread.name] = {
                    "count": len(values),
                    "total_ns": sum(values),
                    "max_ns": values[-1],
                    "max_start_ns": max(delays, key=delays.get)[0],
                    "p50_ns": values[(len(values) - 1) // 2],
                }
        rows = report(schedule, "latency", from_ns, to_ns)["threads"]
        assert {
            row["name"]: {key: row[key] for key in expected.get(row["name"], ())} for row in rows
        } == expected


def test_cpus(schedule):
    for window in windows(schedule):
        expected = Counter()
        for cpu, history in schedule.cpu_history.items():
            for start, end, use, _ in spans(history, *window):
                expected[cpu, use] += end - start
        for thread in schedule.threads:
            for start, end, state, cpu in schedule.thread_spans(thread, *window):
                expected[cpu, "queued"] += (end - start) * (state == "runnable")
        rows = report(schedule, "cpus", *window)["cpus"]
        uses = ("busy", "idle", "unknown", "queued")
        assert [row["cpu"] for row in rows] == schedule.cpus
        assert Counter({(r["cpu"], u): r[f"{u}_ns"] for r in rows for u in uses}) == expected


def test_wakeups(schedule):
    for from_ns, to_ns in windows(schedule):
        found = Counter()
        for row in report(schedule, "wakeups", from_ns, to_ns)["wakeups"]:
            found[row["name"], row["waker_tid"]] += row["count"]
        assert found == Counter(
            (thread.name, waker)
            for thread in schedule.threads
            for time, waker in thread.wakers
            if from_ns <= time < to_ns
        )


def test_no_anomaly(schedule):
    assert rep_json("info", schedule.trace.path)["anomalies"] == 0


def joined(stretches):
    result = []
    for start, end, *what in stretches:
        if result and result[-1][1:] == [start, *what]:
            result[-1][1] = end
        elif end > start:
            result.append([start, end, *what])
    return result


def with_cpu_if_known(start, end, state, cpu):
    return start, end, state, cpu if state in ("running", *ON_A_QUEUE) else None


def without_the_first_waits_split(stretches):
    """A checkpoint keeps a cgroup's last refill, not all that a long wait has been through."""
    wait = list(takewhile(lambda stretch: stretch[2] in ON_A_QUEUE, stretches))
    return [(start, end, "queued", cpu) for start, end, _, cpu in wait] + stretches[len(wait) :]


@pytest.mark.parametrize("part", [0, 0.4, 0.9])
def test_a_pass_from_any_checkpoint_gives_the_same_intervals(schedule, part):
    times = sorted(entry[0] for thread in schedule.threads for entry in thread.history)
    window, found = intervals(schedule.trace.path, times[int(part * len(times))])
    expected = defaultdict(list)
    for key in found:
        if key[0] == "thread":
            found[key] = [with_cpu_if_known(*stretch) for stretch in found[key]]
    for thread in schedule.threads:
        stretches = schedule.thread_spans(thread, *window)
        expected["thread", thread.tid] += [with_cpu_if_known(*stretch) for stretch in stretches]
    for cpu, history in schedule.cpu_history.items():
        expected["cpu", cpu] = spans(history, *window)
    assert part < 0.9 or window[0] > 0
    for key in found | expected:
        both = [joined(side[key]) for side in (found, expected)]
        if schedule.quota and window[0]:
            both = [without_the_first_waits_split(side) for side in both]
        assert joined(both[0]) == joined(both[1]), key
