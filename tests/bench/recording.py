"""What recording costs: time added to workloads, bytes, start and stop, idling and memory."""

import re
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

from bench import tracers
from bench.loads import compile_all, piping
from bench.measure import (
    Estimate,
    Spread,
    cpu_seconds,
    figure,
    fraction,
    interleave,
    table,
    verdict,
)
from bench.real import measure_costs
from bench.tracers import PERF_SCHED, REC_DEFAULT, REC_LEAN, Runs
from guest.machine import run_guest
from guest.packages import require
from support.live import background
from support.programs import REC, run

ROUND_TRIPS = 100_000


def pipe_workload(round_trips=ROUND_TRIPS):
    """Microseconds for a round trip."""
    output = run("taskset", "-c", 1, "perf", "bench", "sched", "pipe", "-l", round_trips).stdout
    return float(re.search(r"([\d.]+) usecs/op", output)[1])


def messaging_workload(loops=100):
    run("perf", "bench", "sched", "messaging", "-l", loops)


def compare(folder, rounds, workload, contenders):
    trials = {tracer: partial(tracer.trial, folder / "trace", workload) for tracer in contenders}
    return {tracer: Runs(results) for tracer, results in interleave(rounds, trials).items()}


def _pipe_costs(contenders, rounds):
    """Prints them, and returns each tracer's microseconds for a round trip."""
    added, rows = {}, []
    for tracer, (costs, note) in measure_costs(piping, contenders, rounds).items():
        added[tracer] = Estimate(1e6 * cost.both * cost.alone for cost in costs)
        own = Spread(1e6 * cost.own * cost.alone for cost in costs)
        rows.append([tracer.name, added[tracer], figure(own.median), note])
    alone = Spread(1e6 * cost.alone for cost in costs)
    table(
        f"Pipe: µs added to each round trip of {figure(alone.median)}, with 95% confidence",
        ["Tracer", "Adds", "Its own threads", "Runs that count"],
        rows,
    )
    return {tracer: each.median for tracer, each in added.items()}


def pipe(_folder, rounds):
    """Time added to a ping-pong on one CPU, beside perf and empty programs."""
    pairs = [
        (REC_LEAN, PERF_SCHED),
        (tracers.FLOOR, PERF_SCHED),
        (REC_DEFAULT, tracers.PERF_STACKS),
    ]
    added = _pipe_costs(dict.fromkeys(tracer for pair in pairs for tracer in pair), rounds)
    rows = [[ours.name, peer.name, fraction(added[ours] / added[peer])] for ours, peer in pairs]
    table("Ratios of time added", ["Ours", "Peer", "Ratio"], rows)


def peers(_folder, rounds):
    """The same with all detail, beside offcputime."""
    _pipe_costs([tracers.REC_EXACT, tracers.OFFCPUTIME], min(rounds, 2))


def size(folder, rounds):
    """Bytes for each event, beside compressed perf."""
    pairs = [(REC_LEAN, tracers.PERF_ZSTD), (REC_DEFAULT, tracers.PERF_ZSTD_STACKS)]
    rows = []
    for name, workload in (
        ("messaging", partial(messaging_workload, 200)),
        ("pipe", pipe_workload),
    ):
        for pair in pairs:
            runs = compare(folder, min(rounds, 3), workload, pair).values()
            ours, peer = (Spread(made.size / made.events for _, made in r.trials) for r in runs)
            ratio = ours.median / peer.median
            judged = verdict(ratio, 1 / 2.5, 1 / 4, all(ran.counts for ran in runs))
            notes = " / ".join(ran.note for ran in runs)
            rows.append(
                [
                    name,
                    pair[0].name,
                    ours,
                    pair[1].name,
                    peer,
                    f"{fraction(ratio)}: {judged}",
                    notes,
                ]
            )
    header = ["Workload", "Ours", "Bytes", "Peer", "Bytes", "Ratio", "Runs that count"]
    table("Bytes for each event (must 1/2.5, aim 1/4)", header, rows)


def _start_and_stop(path, tracer):
    """rec says "Recording" once its hooks are on."""
    path.unlink(missing_ok=True)
    start = time.perf_counter()
    with background(REC, "-o", path, *tracer.arguments, stderr=subprocess.PIPE) as process:
        assert any(b"Recording" in line for line in process.stderr), "rec did not start"
        started = time.perf_counter() - start
        time.sleep(0.7)
        stop = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.communicate()
        assert process.returncode == 0
        return started, time.perf_counter() - stop


def start(folder, rounds):
    """From start to the first event, and from SIGINT to exit."""
    trials = {t: partial(_start_and_stop, folder / "trace", t) for t in (REC_DEFAULT, REC_LEAN)}
    rows = []
    for tracer, results in interleave(rounds, trials).items():
        spreads = map(Spread, zip(*results))
        rows.append([tracer.name, *(f"{s}: {verdict(s.median, 0.5, 0.1)}" for s in spreads)])
    table("Seconds to start and stop (must 0.5, aim 0.1)", ["", "Start", "SIGINT to exit"], rows)


def idle(folder, rounds):
    """rec's own CPU time on an idle machine."""
    shares, seconds = [], 4
    with REC_DEFAULT.recording(folder / "trace") as recording:
        time.sleep(2 * seconds)
        for _ in range(rounds):
            before = cpu_seconds(recording.pid)
            time.sleep(seconds)
            shares.append(100 * (cpu_seconds(recording.pid) - before) / seconds)
    share, rate = Spread(shares), recording.events / (seconds * (rounds + 2))
    judged = verdict(share.median, 0.3, 0.1, not recording.faults)
    table(
        "Idle machine (must 0.3%, aim 0.1%)",
        ["rec's threads, % of one CPU", "Events a second", ""],
        [[share, figure(rate), ", ".join([judged, *recording.faults])]],
    )


def _resident_mib_but_for_rings(pid):
    mappings = re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text())
    own = (text for text in mappings if "anon_inode:" not in text)
    return sum(int(re.search(r"\nRss: +(\d+)", text)[1]) for text in own) / 1024


def churn(folder, _rounds):
    """rec's memory through a build that starts 5,000 processes."""
    source, peak = folder / "tiny.c", 0
    source.write_text("int tiny(void) { return 1; }\n")
    with REC_DEFAULT.recording(folder / "trace") as recording:
        for _ in range(17):  # Each compile is gcc, cc1 and as.
            compile_all(folder, [source] * 100, "-o", "/dev/null")
            peak = max(peak, _resident_mib_but_for_rings(recording.pid))
    table(
        "rec's memory through 5,100 processes (must 100 MiB)",
        ["Peak MiB, rings aside", ""],
        [[figure(peak), ", ".join([verdict(peak, 100), *recording.faults])]],
    )


GUEST_SCRIPT = """
work="taskset -c 1 perf bench sched pipe -l 5000"
events="-b 16384 -e sched_switch -e sched_waking"
us() { sed -n 's/ *\\([0-9.]*\\) usecs.op/\\1/p'; }
cat /sys/devices/system/clocksource/clocksource0/current_clocksource
$work >/dev/null
for round in $(seq %d); do
    echo "alone:$($work | us):0"
    echo "rec:$(rec -o t -e sched --no-stacks -- $work | us):$(stat -c %%s t)"
    echo "trace-cmd:$(trace-cmd record -o t $events $work | us):$(stat -c %%s t)"
    echo "trace-cmd -C mono:$(trace-cmd record -C mono -o t $events $work | us):$(stat -c %%s t)"
done
"""


def ftrace(_folder, rounds):
    """Beside trace-cmd, which changes machine-wide state and so runs in a guest."""
    require("trace-cmd", "trace-cmd")
    clock, *output = run_guest(GUEST_SCRIPT % (2 * rounds), programs=[REC]).stdout.splitlines()
    lines = [line.split(":") for line in output]
    rows = []
    for name in dict.fromkeys(tracer for tracer, _, _ in lines):
        results = [(float(us), int(size) / 1024) for tracer, us, size in lines if tracer == name]
        rows.append([name, *map(Spread, zip(*results))])
    table(
        f"In an emulated guest, by its {clock} clock, 5,000 round trips, no stacks: only a hint",
        ["Tracer", "µs a round trip", "File, KiB"],
        rows,
    )
