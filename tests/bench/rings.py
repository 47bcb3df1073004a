"""The recorder's side of a big host, without one."""

import json

from bench.measure import Spread, interleave, table, verdict
from support.programs import BUILD, run

TOOLS = BUILD / "tests" / "bench"
TARGET_MILLIONS = 10


def rings(folder, rounds):
    """Drain, sort, encode and write, from 256 simulated rings."""
    source = folder / "source.sched"
    run(TOOLS / "gentrace", source, "cpus=256", "threads=5000", "events=10000000", "stacks=0")

    def trial(threads):
        report = run(TOOLS / "rings", source, folder / "copy.sched", threads).stdout
        return json.loads(report)["events_per_cpu_second"] / 1e6

    results = interleave(rounds, {n: lambda n=n: trial(n) for n in (1, 16)})
    rows = [
        (threads, spread := Spread(rates), verdict(TARGET_MILLIONS / spread.median, 1))
        for threads, rates in results.items()
    ]
    title = f"Million events for each second of CPU time, 256 rings (must {TARGET_MILLIONS})"
    table(title, ["Threads (rec's default is 16)", "Rate", "Verdict"], rows)
