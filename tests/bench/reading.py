"""What reading costs: speed beside perf, memory, and growth with events and CPUs."""

import fcntl
import math
import os
import subprocess
from functools import partial

from bench.measure import Spread, figure, interleave, measure, table, verdict
from bench.recording import messaging_workload, pipe_workload
from bench.tracers import PERF_PLAIN, REC_DEFAULT, REC_LEAN, perf
from support.incident import generate
from support.programs import REP

REPORTS = [
    *(
        "summary",
        "waits",
        "info",
        "check",
        "threads",
        "latency",
        "cpus",
        "wakeups",
        "stacks",
        "kwork",
    ),
    *("locks", "why -t 1001", "diff"),
]
# These write something for each event. They take seconds, and vary little.
LISTINGS = ["timehist", "map", "dump"]
MAKERS = [
    "html",
    "cut",
    "redact",
    *(f"export --format {to}" for to in ("perfetto", "pprof", "ftrace")),
]
ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]


def _report(name, path):
    command, *options = name.split()
    if command == "diff":
        options.append(path)
    elif name in MAKERS:
        options += ["-o", path.with_name("made") if command == "html" else os.devnull]
    return measure(REP, command, path, *options)


def _ratios(usages, others):
    """Of wall time, round by round, so that the machine's drift cancels."""
    return Spread(one.seconds / other.seconds for one, other in zip(usages, others, strict=True))


def read(folder, rounds):
    """`rep latency` beside `perf sched latency`, on the same two tracepoints of one workload."""
    ours, theirs = folder / "trace", folder / "perf.data"
    with REC_LEAN.recording(ours) as our, PERF_PLAIN.recording(theirs) as their:
        messaging_workload(500)
        pipe_workload(400_000)
    commands = {
        "`rep latency`": (our, [REP, "latency", ours]),
        "`perf sched latency`": (their, perf("sched", "latency", "-i", theirs)),
        "`rep latency`, on one CPU": (our, [*ONE_CPU, REP, "latency", ours]),
        "`zstd -d`, our file": (our, ["zstd", "-dc", ours]),
        "`rep`": (our, [REP, ours]),
    }
    trials = {name: partial(measure, *command) for name, (_, command) in commands.items()}
    results, rows = interleave(rounds, trials), []
    for name, usages in results.items():
        recording, seconds = commands[name][0], Spread(usage.seconds for usage in usages)
        cpu = Spread(usage.cpu_seconds for usage in usages).median
        peak = max(usage.peak_mib for usage in usages)
        figures = (cpu, 1e9 * seconds.median / recording.events, peak)
        events = ", ".join([f"{recording.events:,}", *recording.faults])
        rows.append([name, events, seconds, *map(figure, figures)])
    table("Reading", ["", "Events", "Seconds", "CPU seconds", "ns an event", "Peak MiB"], rows)
    speed = _ratios(results["`perf sched latency`"], results["`rep latency`"])
    judged = verdict(1 / speed.median, 1 / 12, 1 / 20, not our.faults and not their.faults)
    print(f"\nIn wall time rep is {speed} times as fast (must 12, aim 20): {judged}.")


def why(folder, rounds):
    """`rep why 1` beside plain `rep`, whose findings it must find again."""
    recorded = folder / "recorded"
    with REC_DEFAULT.recording(recorded):
        messaging_workload(200)
    long_stall, lock = folder / "long", folder / "lock"
    with REC_DEFAULT.recording(long_stall), lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with subprocess.Popen(["flock", lock, "true"]):
            pipe_workload(400_000)
            fcntl.flock(held, fcntl.LOCK_UN)
    paths = {
        "The messaging benchmark": recorded,
        "A wait for a lock, through all of the pipe benchmark": long_stall,
        "Synthetic, 1 million events": generate(folder / "synthetic", events=1_000_000),
    }
    rows = []
    for name, path in paths.items():
        trials = {call: partial(_report, call, path) for call in ("summary", "why 1")}
        plain, explained = interleave(rounds, trials).values()
        ratio = _ratios(explained, plain)
        rows.append(
            [name, Spread(usage.seconds for usage in plain), ratio, verdict(ratio.median, 3)]
        )
    table("`rep why 1` (must 3 times `rep`)", ["", "`rep`, seconds", "Times that", ""], rows)


def memory(folder, _rounds):
    """The reader's memory on 100 million events, 64 CPUs and 10,000 threads."""
    path = generate(folder / "trace", events=100_000_000, cpus=64, threads=10_000)
    rows = []
    for name in (*REPORTS, "wakeups --json", "stacks --json", *LISTINGS, *MAKERS):
        usage = _report(name, path)
        judged = verdict(usage.peak_mib, 64, 32)
        rows.append([f"`rep {name}`", figure(usage.seconds), figure(usage.peak_mib), judged])
    table(
        "100 million events, 64 CPUs, 10,000 threads (must 64 MiB, aim 32)",
        ["", "Seconds", "Peak MiB", ""],
        rows,
    )


def growth(folder, rounds):
    """Every report, on ten times the events."""
    paths = [generate(folder / f"{events}", events=events) for events in (500_000, 5_000_000)]
    rows = []
    for name in (*REPORTS, *LISTINGS, *MAKERS):
        repeats = 1 if name in LISTINGS else min(rounds, 3)
        usages = interleave(repeats, {path: partial(_report, name, path) for path in paths})
        seconds = [Spread(usage.cpu_seconds for usage in usages[path]).median for path in paths]
        peaks = [max(usage.peak_mib for usage in usages[path]) for path in paths]
        figures = (*seconds, seconds[1] / seconds[0], *peaks, peaks[1] / peaks[0])
        rows.append([f"`rep {name}`", *map(figure, figures)])
    header = ["", "CPU s, 0.5 M", "CPU s, 5 M", "Ratio", "MiB, 0.5 M", "MiB, 5 M", "Ratio"]
    table("Ten times the events", header, rows)


def cpus(folder, rounds):
    """The cost of an event, from 2 to 1,024 CPUs."""
    events, counts, trials = 4_000_000, (2, 8, 64, 256, 1024), {}
    for count in counts:
        path = generate(folder / f"{count}", events=events, cpus=count, threads=4096, stacks=0)
        trials[count, "all"] = partial(_report, "latency", path)
        trials[count, "one"] = partial(measure, *ONE_CPU, REP, "latency", path)
    results = interleave(min(rounds, 3), trials)
    costs = {key: Spread(1e9 * run.seconds / events for run in results[key]) for key in results}
    rows = []
    for count in counts:
        ratio, bound = costs[count, "one"].median / costs[2, "one"].median, math.log2(count)
        peak = max(usage.peak_mib for usage in results[count, "all"])
        figures = (figure(ratio), f"{bound:g}", figure(peak), verdict(ratio, bound))
        rows.append([count, costs[count, "all"], costs[count, "one"], *figures])
    header = [
        "CPUs",
        "ns an event",
        "On one CPU",
        "Times that of 2",
        "log2 of CPUs",
        "Peak MiB",
        "",
    ]
    table("`rep latency` on 4 million events and 4,096 threads, in wall time", header, rows)
