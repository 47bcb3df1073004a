"""A live test shares the machine. If a check that other load can fail does fail, and the kernel's
own accounts show such load, the run is made again. The programs under test have no say in that,
or a fault that blames outsiders would excuse itself. No check is loosened.

This is a pytest plugin, which counts the retries in the result."""

import os
import resource
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

ATTEMPTS = 5
# Of one CPU. An idle machine stays well below this, with the kernel's work for the test.
DISTURBING_SHARE = 0.1
# Of one CPU, too. A hypervisor's pauses are long, and no priority or affinity keeps them out.
STOLEN_SHARE = 0.04
# Steal comes in spells that can outlast all attempts, so a retry first waits for the spell to end.
PROBE_SECONDS = 1
PROBES_FOR_A_RETRY = 20
PROBES_FOR_A_RUN = 120
FAILURE = pytest.StashKey()

retries = []
probes = iter(range(PROBES_FOR_A_RUN))


class LoadSensitiveError(AssertionError):
    """A check failed that other load, or a single pause by the hypervisor, can fail too."""


class UnsteadyError(AssertionError):
    """A check failed, and the peer that it compares with shows that the host changed speed."""


@contextmanager
def needs_quiet():
    try:
        yield
    except AssertionError as failure:
        raise LoadSensitiveError(*failure.args) from failure


def others_cpu_seconds():
    """A clock that advances while a CPU is neither idle nor running this process or the children
    that it has waited for. So it counts what a hypervisor steals, and other containers too."""
    lines = Path("/proc/stat").read_text().splitlines()
    cpus = [line.split() for line in lines if line.startswith("cpu") and line[3].isdigit()]
    # Idle and I/O wait are timed exactly; the other columns are sampled.
    idle = sum(int(cpu[4]) + int(cpu[5]) for cpu in cpus) / os.sysconf("SC_CLK_TCK")
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    ours = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return len(cpus) * time.monotonic() - idle - ours


def stolen_seconds():
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def clocks():
    return time.monotonic(), others_cpu_seconds(), stolen_seconds()


def await_calm():
    for _ in zip(range(PROBES_FOR_A_RETRY), probes):
        before, end = stolen_seconds(), time.monotonic() + PROBE_SECONDS
        while time.monotonic() < end:  # Nothing is stolen from an idle CPU.
            pass
        if stolen_seconds() == before:
            return


def disturbance_behind(item, elapsed, others, stolen):
    """What may have failed this attempt, if anything."""
    failure = item.stash[FAILURE]
    needs_timing = item.get_closest_marker("timed") or item.get_closest_marker("native")
    is_sensitive = isinstance(failure, LoadSensitiveError)
    if isinstance(failure, UnsteadyError):
        return "speed varied"
    if (is_sensitive and stolen) or (needs_timing and stolen >= STOLEN_SHARE * elapsed):
        return f"the hypervisor took {stolen * 1000:.0f} ms"
    if is_sensitive and others >= DISTURBING_SHARE * elapsed:
        return f"other work used {others / elapsed:.0%} of a CPU"
    return None


def pytest_runtest_makereport(item, call):
    if call.excinfo and call.excinfo.errisinstance(AssertionError) and call.when == "call":
        item.stash[FAILURE] = call.excinfo.value


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """Each attempt has new fixtures, since the one before has left its files and counts in them."""
    if not any(map(item.get_closest_marker, ("timed", "native", "load_sensitive"))):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for attempt in range(1, ATTEMPTS + 1):
        item.stash[FAILURE], before = None, clocks()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        elapsed, others, stolen = (now - then for now, then in zip(clocks(), before))
        failure = item.stash[FAILURE]
        why = failure and reports[-1].passed and disturbance_behind(item, elapsed, others, stolen)
        if not why or attempt == ATTEMPTS:
            break
        retries.append(f"{item.name}: {why} in attempt {attempt}: {failure}".splitlines()[0])
        if stolen:
            await_calm()
    for report in reports:
        if report.failed:
            load = f"In {elapsed:.1f} s, others took {others:.2f} s, of which {stolen:.2f} s steal."
            report.sections.append((f"load in attempt {attempt}", load))
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_configure(config):
    config.addinivalue_line("markers", "load_sensitive: a live test that other load can fail")


def pytest_terminal_summary(terminalreporter):
    for retry in retries:
        terminalreporter.write_line(f"RETRIED {retry[:300]}")
    if retries:
        terminalreporter.stats["retried"] = retries
