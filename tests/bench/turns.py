"""A measure that can see 1% on a machine whose speed drifts by much more.

The workload and the tracer share one CPU. Short traced turns alternate with untraced ones, and
each is compared with its two neighbours. What is compared is CPU time for each unit of work, the
tracer's included, so time that the hypervisor takes drops out. So does most of the change in the
CPU's speed, which yardstick.c follows. A turn starts once the tracer has settled, so neither its
start nor its work at exit counts."""

import math
import statistics
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

from bench.measure import cpu_seconds
from bench.tracers import Runs
from support.live import background
from support.programs import BUILD

SETTLING_SECONDS = 1.2
TRACED_SECONDS = 2  # Rec's chores come round in this time.
UNTRACED_SECONDS = 1


@dataclass(frozen=True)
class Cost:
    alone: float  # Seconds of CPU time for each unit of work.
    added: float  # As a share of that: to the workload's own time.
    own: float  # And the tracer's threads.
    busy: float  # The share of the CPU that the workload takes alone.
    p99_seconds: float
    file_bytes: float  # For each unit.

    @property
    def both(self):
        return self.added + self.own


@contextmanager
def _yardstick(is_wanted):
    """Yields a function that gives the logarithm of the CPU's slowness since its last call."""
    if not is_wanted:
        yield lambda: 0
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with background(BUILD / "tests/bench/yardstick", **pipes) as process:

        def read():
            process.stdin.write(b"\n")
            return math.log(float(process.stdout.readline()) or 1)

        yield read


@dataclass(frozen=True)
class _Reading:
    turn: object
    slowness: float

    @property
    def cost(self):
        return self.turn.cpu_seconds / self.turn.units


def _sensitivity(untraced):
    """By how much the workload slows when the yardstick does."""
    slowness = [reading.slowness for reading in untraced]
    if len(set(slowness)) < 3:
        return 0
    return statistics.linear_regression(slowness, [math.log(each.cost) for each in untraced]).slope


def _cost(traced, neighbours, sensitivity, own_seconds, file_bytes_a_second):
    alone = statistics.mean(
        each.cost * math.exp(sensitivity * (traced.slowness - each.slowness)) for each in neighbours
    )
    turn = traced.turn
    return Cost(
        alone=alone,
        added=traced.cost / alone - 1,
        own=own_seconds / turn.units / alone,
        busy=statistics.mean(each.turn.cpu_seconds / each.turn.seconds for each in neighbours),
        p99_seconds=turn.p99_seconds,
        file_bytes=file_bytes_a_second * turn.seconds / turn.units,
    )


def take_turns(bench, turn, tracers, count, yardstick=True):
    """Returns each tracer's Runs, of (Cost, Recording). The yardstick would spoil latencies."""
    path, trials = bench.folder / "trace", []
    with _yardstick(yardstick) as slowness:

        def read(seconds):
            slowness()
            return _Reading(turn(seconds), slowness())

        untraced = [read(UNTRACED_SECONDS)]
        for tracer in list(tracers) * count:
            with tracer.recording(path) as recording:
                start = time.monotonic()
                turn(SETTLING_SECONDS if tracer.settles else 0.02)
                own = cpu_seconds(recording.pid)
                traced = read(TRACED_SECONDS)
                own, seconds = cpu_seconds(recording.pid) - own, time.monotonic() - start
            path.unlink(missing_ok=True)  # Or the kernel would write it out.
            untraced.append(read(UNTRACED_SECONDS))
            trials.append((tracer, recording, traced, own, recording.size / seconds))
    sensitivity = _sensitivity(untraced)
    results = {tracer: [] for tracer in tracers}
    for index, (tracer, recording, traced, *totals) in enumerate(trials):
        cost = _cost(traced, untraced[index : index + 2], sensitivity, *totals)
        results[tracer].append((cost, recording))
    return {tracer: Runs(each) for tracer, each in results.items()}
