"""What recording costs real programs. turns.py has the method."""

import statistics
import time
from functools import partial

from bench import loads
from bench.measure import Estimate, Spread, figure, fraction, interleave, table
from bench.tracers import FLOOR, NOTHING, PERF_SCHED, REC_DEFAULT, REC_EXACT, REC_LEAN, Perf, Rec
from bench.turns import take_turns
from support.programs import rep_json, rep_lines, run

TURNS_A_ROUND = 3
FLIGHT = Rec("`rec --trigger 'delay>1s'`", ("--trigger", "delay>1s"))
PERF_SCHED_ZSTD = Perf("`perf sched record -z`", ("sched", "record", "-z"))


def measure_costs(load, tracers, rounds, **options):
    """Returns the costs in each tracer's runs that count, and a note on those."""
    with loads.Bench() as bench, load(bench) as turn:
        runs = take_turns(bench, turn, tracers, TURNS_A_ROUND * rounds, **options)
    return {tracer: ([cost for cost, _ in ran.trials], ran.note) for tracer, ran in runs.items()}


def _compare(workloads, tracers, rounds):
    rows = []
    for name, load in workloads:
        for tracer, (costs, note) in measure_costs(load, tracers, rounds).items():
            alone = figure(1e6 * statistics.median(cost.alone for cost in costs))
            own = figure(100 * statistics.median(cost.own for cost in costs))
            both = Estimate(100 * cost.both for cost in costs)
            rows.append([name, alone, tracer.name, both, own, note])
    header = ["Workload", "µs a unit", "Tracer", "Adds, %", "Its own threads", "Runs that count"]
    table("CPU time added to each unit of work, with 95% confidence", header, rows)


def _saturated(*servers):
    return [(server.name, server.saturated) for server in servers]


def servers(_folder, rounds):
    """Saturated Redis, nginx and PostgreSQL, beside perf."""
    workloads = _saturated(loads.REDIS, loads.LONE_REDIS, loads.NGINX, loads.POSTGRESQL)
    _compare(workloads, [REC_DEFAULT, PERF_SCHED], rounds)


def runtimes(_folder, rounds):
    """Saturated Python and Java servers, beside perf."""
    _compare(_saturated(loads.PYTHON, loads.JAVA), [REC_DEFAULT, PERF_SCHED], rounds)


def build(_folder, rounds):
    """A parallel build, beside perf."""
    _compare([("A build, four at a time", loads.building)], [REC_DEFAULT, PERF_SCHED], rounds)


def floors(_folder, rounds):
    """A tracer that does nothing, which must measure as zero; empty hooks; and the least trace."""
    workloads = _saturated(loads.REDIS, loads.NGINX, loads.POSTGRESQL)
    _compare(workloads, [NOTHING, FLOOR, REC_LEAN], rounds)


def flight(_folder, rounds):
    """The flight recorder, on servers at half load."""
    rows = []
    for server in (loads.REDIS, loads.NGINX, loads.POSTGRESQL):
        tracers = [FLIGHT, REC_LEAN, NOTHING]
        results = measure_costs(server.half_loaded, tracers, rounds, yardstick=False)
        for tracer, (costs, note) in results.items():
            share = Estimate(100 * cost.both * cost.busy for cost in costs)
            # A pause of the machine can only lengthen a turn's tail, so the best turn matters.
            p99 = Spread(1e6 * cost.p99_seconds for cost in costs)
            rows.append([server.name, tracer.name, share, p99, note])
    header = ["Server", "Tracer", "% of the CPU, with 95% confidence", "p99, µs", "Runs that count"]
    table("At half load", header, rows)


def files(_folder, rounds):
    """The file's size on saturated Redis, beside compressed perf."""
    results = measure_costs(loads.REDIS.saturated, [REC_DEFAULT, PERF_SCHED_ZSTD], min(rounds, 1))
    ours, peer = (Spread(cost.file_bytes for cost in costs) for costs, _ in results.values())
    header = [REC_DEFAULT.name, PERF_SCHED_ZSTD.name, "Ratio"]
    table("Bytes for each request", header, [[ours, peer, fraction(ours.median / peer.median)]])


def _shares(bench, turn, tracer):
    """Of the CPU's time, so that its speed drops out: that in NET_RX, and in each stack."""
    path = bench.folder / "trace"
    with tracer.recording(path):
        turn(5)
    window = [path, "--from", "1s", "--to", "5s"]
    (softirq,) = rep_json("kwork", *window, "--work", "NET_RX", "--by", "name")["work"]
    stacks = rep_json("stacks", *window, "--name", "postgres", "--by", "name")["stacks"]
    polling = sum(row["total_ns"] for row in stacks if "secure_read" in row["user"])
    return softirq["total_ns"] / 4e7, 100 * polling / sum(row["total_ns"] for row in stacks)


def estimates(_folder, rounds):
    """Totals that the budget leaves to estimate, beside those of an exact recording."""
    with loads.Bench() as bench, loads.POSTGRESQL.saturated(bench) as turn:
        trials = {t.name: partial(_shares, bench, turn, t) for t in (REC_DEFAULT, REC_EXACT)}
        results = interleave(rounds, trials)
    rows = [[name, *map(Spread, zip(*shares))] for name, shares in results.items()]
    header = ["", "NET_RX, % of the CPU", "Awaiting a query, % of time off CPU"]
    table("Saturated PostgreSQL", header, rows)


def delays(_folder, rounds):
    """How long rec's threads keep a thread from their CPU, while they read large programs."""
    longest = []
    with loads.Bench() as bench, bench.running("sh", "-c", "while :; do :; done") as spinner:
        for _ in range(rounds):
            with REC_DEFAULT.recording(bench.folder / "trace"):
                run(
                    "taskset",
                    "-c",
                    0,
                    "sh",
                    "-c",
                    "clang --help; gcc -xc++ -O2 -S -o - /dev/null; perf list",
                )
                time.sleep(1)
            stretches = _stretches_ms(bench.folder / "trace", spinner.pid)
            longest.append((len(stretches), max(stretches)))
    table(
        "Rec's turns ahead of a busy thread",
        ["Turns", "Longest, ms"],
        [list(map(Spread, zip(*longest)))],
    )


def _stretches_ms(path, tid):
    """For each time that the thread waited, how much of that was for rec's threads."""
    stretches, total_ns, since_ns, cpu = [], 0, None, None
    for event in rep_lines("dump", path):
        if event["type"] != "switch" or (cpu is not None and event["cpu"] != cpu):
            continue
        if since_ns is not None:
            total_ns += event["time_ns"] - since_ns
        is_recs = cpu is not None and (event["next_name"] or "").split("-")[0] == "rec"
        since_ns = event["time_ns"] if is_recs else None
        if event["next_tid"] == tid:
            stretches += [total_ns / 1e6] if total_ns else []
            total_ns, cpu = 0, event["cpu"]
    return stretches
