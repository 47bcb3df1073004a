"""What the class `object` adds to the cost of recording, and to the file."""

from functools import partial

from bench.measure import Spread, interleave, table, verdict
from bench.real import redis_workload
from bench.recording import pipe_workload
from bench.tracers import REC_DEFAULT, Rec

WITHOUT = Rec("rec without objects", ("-e", "sched,irq,softirq,workqueue,lock,block,memory"))


def _row(name, folder, rounds, workload):
    """A cost is the time in hooks, and the recorder's own. The workload's time is too unsteady to
    show a few percent of that."""
    tracers = (WITHOUT, REC_DEFAULT)
    trials = {tracer: partial(tracer.trial, folder / "trace", workload) for tracer in tracers}
    traced = interleave(rounds, trials).values()
    costs = [Spread(1e3 * (m.hook_seconds + m.cpu_seconds) for _, m in runs) for runs in traced]
    sizes = [Spread(made.size / 1024 for _, made in runs) for runs in traced]
    row = [name]
    for before, after in (costs, sizes):
        growth = after.median / before.median - 1
        row += [before, after, f"{growth:+.0%}: {verdict(max(growth, 0), 0.15)}"]
    return row


def objects(folder, rounds):
    """What objects add to rec's cost and file, on the pipe and Redis benchmarks."""
    rows = [_row("pipe", folder, rounds, pipe_workload)]
    with redis_workload(folder) as workload:
        rows.append(_row("redis", folder, rounds, workload))
    header = ["Workload", "Cost without, ms", "With", "", "File without, KiB", "With", ""]
    table("What objects add (must 15%)", header, rows)
