"""What it costs to open perf's own file, beside perf."""

from functools import partial

from bench.measure import Spread, figure, interleave, measure, table, verdict
from bench.recording import messaging_workload, pipe_workload
from bench.tracers import PERF_SCHED, Perf, perf
from support.programs import REP

MAX_MIB = 64


def opening(folder, rounds):
    """`rep latency` beside `perf sched latency`, on one perf.data and on ten times as much."""
    path, rows = folder / "perf.data", []
    recorder = Perf(PERF_SCHED.name, (*PERF_SCHED.arguments, "-m", "128M"))
    commands = {"rep": [REP, "latency", path], "perf": perf("sched", "latency", "-i", path)}
    for scale in (1, 10):
        path.unlink(missing_ok=True)
        with recorder.recording(path) as recording:
            messaging_workload(200 * scale)
            pipe_workload(100_000 * scale)
        trials = {name: partial(measure, *command) for name, command in commands.items()}
        usages = interleave(rounds if scale == 1 else min(rounds, 3), trials)
        seconds = {name: Spread(usage.seconds for usage in usages[name]) for name in usages}
        peaks = {name: max(usage.peak_mib for usage in usages[name]) for name in usages}
        ratio = seconds["rep"].median / seconds["perf"].median
        sizes = [f"{recording.events:,}", figure(path.stat().st_size / 2**20)]
        times = [*seconds.values(), f"{figure(ratio)}, {verdict(ratio, 1)}"]
        memory = [
            f"{figure(peaks['rep'])}, {verdict(peaks['rep'], MAX_MIB)}",
            figure(peaks["perf"]),
        ]
        rows.append([*sizes, *times, *memory])
    header = ["Samples", "MiB", "rep, s", "perf, s", "Ratio (must 1)"]
    table("Opening perf.data", [*header, f"rep, MiB (must {MAX_MIB})", "perf, MiB"], rows)
