"""What recording costs real programs. That is a few percent, and the machine's speed drifts by
more, so each traced run is compared with the untraced ones just before and after it."""

import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from bench.measure import Estimate, Spread, table, verdict
from bench.tracers import CLOCK_FLOOR, PERF_SCHED, REC_DEFAULT, Runs
from guest.packages import require
from support.live import background, wait_until
from support.programs import SOURCE, run

REDIS_REQUESTS = 100_000
PAIRS_A_ROUND = 5


@dataclass(frozen=True)
class Cost:
    """In percent of the time that the workload takes alone."""

    slower: float
    own_cpu: float


def _bracket(folder, pairs, workload):
    """Returns the seconds of the untraced runs, and each tracer's trials."""
    trials = {REC_DEFAULT: [], PERF_SCHED: [], CLOCK_FLOOR: []}
    alone = [workload()]
    for tracer in list(trials) * pairs:
        seconds, recording = tracer.trial(folder / "trace", workload)
        alone.append(workload())
        usual = (alone[-2] + alone[-1]) / 2
        cost = Cost(100 * (seconds / usual - 1), 100 * recording.cpu_seconds / usual)
        trials[tracer].append((cost, recording))
    return Spread(alone), {tracer: Runs(results) for tracer, results in trials.items()}


def _rows(name, alone, runs):
    figures = {
        tracer: [
            Estimate(cost.slower for cost, _ in ran.trials),
            Estimate(cost.own_cpu for cost, _ in ran.trials),
            Estimate(cost.slower + cost.own_cpu for cost, _ in ran.trials),
        ]
        for tracer, ran in runs.items()
    }
    counts = all(ran.counts for ran in runs.values())
    verdicts = [
        verdict(ours.median, peer.median, min(1, peer.median), counts)
        for ours, peer in zip(figures[REC_DEFAULT], figures[PERF_SCHED])
    ]
    rows = [["", tracer.name, *figures[tracer], ran.note] for tracer, ran in runs.items()]
    return [[f"{name}, {alone} s", *rows[0][1:]], *rows[1:], ["", "", *verdicts, ""]]


@contextmanager
def redis_workload(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = [require("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", port]
    with background(*server, "--save", "", cwd=folder, stdout=subprocess.DEVNULL):
        wait_until(
            lambda: not run("redis-cli", "-p", port, "ping", status=None).returncode, "redis"
        )
        # redis-benchmark ends on a 250 ms tick, but times its requests exactly.
        command = ["redis-benchmark", "-p", port, "-t", "get", "-n", REDIS_REQUESTS, "--csv"]
        yield lambda: REDIS_REQUESTS / float(run(*command).stdout.splitlines()[-1].split('"')[3])


def compile_all(folder, sources, *flags):
    """Returns the seconds that it took."""
    compiler = ["xargs", "-n1", "-P", run("nproc").stdout.strip(), "gcc", "-c", *flags]
    begin = time.perf_counter()
    run(*compiler, input="\n".join(map(str, sources)), cwd=folder)
    return time.perf_counter() - begin


def _table(name, folder, rounds, workload):
    table(
        "Real work, in % (must lose less than under perf; aim 1%), with 95% confidence",
        ["Workload", "Tracer", "Slower by", "Tracer's own CPU", "Both", "Runs that count"],
        _rows(name, *_bracket(folder, PAIRS_A_ROUND * rounds, workload)),
    )


def redis(folder, rounds):
    """redis-benchmark on loopback, beside perf."""
    with redis_workload(folder) as workload:
        _table("redis", folder, rounds, workload)


def build(folder, rounds):
    """A parallel build, beside perf."""
    sources = sorted([*SOURCE.glob("format/**/*.c"), *SOURCE.glob("report/why/*.c")])
    flags = ["-O2", f"-I{SOURCE}", "-D_GNU_SOURCE"]
    flags += ['-DSR_REC_NAME=""', '-DSR_REP_NAME=""', '-DSR_VERSION=""']
    _table("build", folder, rounds, partial(compile_all, folder, sources, *flags))
