"""Interleaved runs, their spread, and Markdown."""

import math
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from itertools import combinations_with_replacement

from guest.packages import require


def interleave(rounds, trials):
    """Calls each trial once a round, and returns each one's results by its name. The order
    rotates, so that neither drift nor the trial before favours any."""
    results = {name: [] for name in trials}
    names = list(trials)
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(trials[name]())
    return results


def figure(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


class Spread:
    """Shown as the median, then the least and the most."""

    def __init__(self, values):
        self.values = list(values)
        self.median = statistics.median(self.values)

    def __str__(self):
        return f"{figure(self.median)} ({figure(min(self.values))} to {figure(max(self.values))})"


class Estimate(Spread):
    """Shown as a median, then the range that holds the true one 19 times in 20. It is Hodges and
    Lehmann's, of the means of all pairs: nearly as sharp as a mean, and as deaf to outliers."""

    def __init__(self, values):
        values = list(values)
        count = len(values)
        means = sorted((a + b) / 2 for a, b in combinations_with_replacement(values, 2))
        deviation = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
        outside = max(int(len(means) / 2 - 1.96 * deviation), 0)
        super().__init__(means[outside : len(means) - outside])


def fraction(ratio):
    if ratio <= 0:
        return "below the noise"
    return f"1/{1 / ratio:.3g}" if 0.001 < ratio < 1 else figure(ratio)


def verdict(value, must, aim=None, counts=True):
    """Lower is better."""
    if not counts:
        return "does not count"
    if value < 0:
        return "too noisy to judge"
    if aim is not None and value <= aim:
        return "aim met"
    return "met" if value <= must else "MISSED"


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def cpu_seconds(pid):
    """Of a live process, through its CPU-time clock."""
    return time.clock_gettime(~pid << 3 | 2)


def reap(process):
    """Waits, and returns the CPU seconds that the process and its children used."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(*command):
    """Runs a command, dropping its output. A child of Python would start with Python's own peak
    memory, so the figure comes from GNU time."""
    with tempfile.NamedTemporaryFile("r") as report, tempfile.TemporaryFile() as log:
        timed = [require("time", "time"), "-f", "%M", "-o", report.name, *map(str, command)]
        start = time.perf_counter()
        process = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=log)
        cpu = reap(process)
        seconds = time.perf_counter() - start
        log.seek(0)
        assert process.returncode == 0, (command, log.read()[-2000:])
        return Usage(seconds, cpu, int(report.read()) / 1024)
