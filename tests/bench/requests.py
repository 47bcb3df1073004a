"""What the probes of --request cost, by a workload's clock and by rec's own account."""

import json
import shutil

from bench.measure import Spread, interleave, table
from support.live import WORKLOADS, record
from support.programs import rep_json


def requests(folder, rounds):
    """Time that probes add to a request."""
    program, trace = shutil.copy(WORKLOADS / "requests", folder), folder / "trace.sched"
    probes = {"marks": f"marks:{program}", "func": f"func:{program}:nothing"}

    def trial(kind):
        options = ["--request", probes[kind]] if kind else []
        result = record(trace, "-e", "sched", "--no-stacks", *options, command=[program, "empty"])
        times = json.loads(result.stdout)
        times["stated"] = rep_json("info", trace)["recorder"]["hook_ns"]
        return {key: ns / times["count"] / 1000 for key, ns in times.items()}

    results = interleave(rounds, {kind: lambda kind=kind: trial(kind) for kind in (*probes, None)})
    rows = []
    for kind in probes:
        pairs = list(zip(results[kind], results[None]))
        added = [probed[kind] - plain[kind] for probed, plain in pairs]
        stated = [probed["stated"] - plain["stated"] for probed, plain in pairs]
        ratios = [each / true for each, true in zip(stated, added)]
        rows.append(
            (kind, Spread(plain[kind] for _, plain in pairs), Spread(added), Spread(ratios))
        )
    table("Microseconds for an empty request", ["By", "Unprobed", "Added", "Stated / added"], rows)
