"""What reading costs: speed beside perf, memory, and growth with events and CPUs."""

import math
import os
from functools import partial

from bench.measure import Spread, figure, interleave, measure, table, verdict
from bench.recording import messaging_workload, pipe_workload
from bench.tracers import PERF_SCHED, REC_LEAN, Perf, perf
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


def _report(name, path):
    command, *options = name.split()
    if command == "diff":
        options.append(path)
    elif name in MAKERS:
        options += ["-o", path.with_name("made") if command == "html" else os.devnull]
    return measure(REP, command, path, *options)


def read(folder, rounds):
    """`rep latency` beside `perf sched latency`, on one workload that both recorded."""
    ours, theirs = folder / "trace", folder / "perf.data"
    peer = Perf(PERF_SCHED.name, (*PERF_SCHED.arguments, "-m", "128M"))
    with REC_LEAN.recording(ours) as our, peer.recording(theirs) as their:
        messaging_workload(500)
        pipe_workload(400_000)
    commands = {
        "`rep latency`": (our, [REP, "latency", ours]),
        "`perf sched latency`": (their, perf("sched", "latency", "-i", theirs)),
        "`zstd -d`, our file": (our, ["zstd", "-dc", ours]),
    }
    trials = {name: partial(measure, *command) for name, (_, command) in commands.items()}
    rows, ns_an_event = [], []
    for name, usages in interleave(rounds, trials).items():
        recording, seconds = commands[name][0], Spread(usage.seconds for usage in usages)
        ns_an_event.append(1e9 * seconds.median / recording.events)
        cpu = Spread(usage.cpu_seconds for usage in usages).median
        figures = (cpu, ns_an_event[-1], max(usage.peak_mib for usage in usages))
        events = ", ".join([f"{recording.events:,}", *recording.faults])
        rows.append([name, events, seconds, *map(figure, figures)])
    table("Reading", ["", "Events", "Seconds", "CPU seconds", "ns an event", "Peak MiB"], rows)
    ratio = ns_an_event[0] / ns_an_event[1]
    print(
        f"\nFor each event rep is {figure(1 / ratio)} times as fast (must 6, aim 20):"
        f" {verdict(ratio, 1 / 6, 1 / 20, not our.faults and not their.faults)}. For the whole"
        f" workload, of which perf stores more events, {figure(their.events / our.events / ratio)}."
    )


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
    events, trials = 4_000_000, {}
    for count in (2, 8, 64, 256, 1024):
        path = generate(folder / f"{count}", events=events, cpus=count, threads=4096, stacks=0)
        trials[count] = partial(_report, "latency", path)
    results = interleave(min(rounds, 3), trials)
    costs = {n: Spread(1e9 * usage.cpu_seconds / events for usage in results[n]) for n in results}
    rows = []
    for count, cost in costs.items():
        ratio, bound = cost.median / costs[2].median, math.log2(count)
        peak = max(usage.peak_mib for usage in results[count])
        rows.append([count, cost, figure(ratio), f"{bound:g}", figure(peak), verdict(ratio, bound)])
    header = ["CPUs", "ns an event", "Times that of 2", "log2 of CPUs", "Peak MiB", ""]
    table("`rep latency` on 4 million events and 4,096 threads", header, rows)
