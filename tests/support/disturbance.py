"""A live test shares the machine. If a check that other load can fail does fail, and the kernel's
own accounts show such load, the run is made again. The programs under test have no say in that,
or a fault that blames outsiders would excuse itself. No check is loosened.

This is also a pytest plugin, which counts the retries in the result."""

import functools
import inspect
import os
import resource
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ATTEMPTS = 4
# Of one CPU. An idle machine stays well below this, with the kernel's work for the test.
DISTURBING_SHARE = 0.1
# Of one CPU, too. A hypervisor's pauses are long, and no priority or affinity keeps them out.
STOLEN_SHARE = 0.04

retries = []


class LoadSensitiveError(AssertionError):
    """A check failed that other load can fail too."""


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


def until_undisturbed(test):
    @functools.wraps(test)
    def repeated(**fixtures):
        for attempt in range(1, ATTEMPTS + 1):
            start, before = time.monotonic(), others_cpu_seconds()
            try:
                return test(**fixtures)
            except LoadSensitiveError as failure:
                share = (others_cpu_seconds() - before) / (time.monotonic() - start)
                load = f"other work used {share:.0%} of a CPU in attempt {attempt}"
                if share < DISTURBING_SHARE or attempt == ATTEMPTS:
                    raise AssertionError(f"{load}: {failure}") from failure
                retries.append(f"{test.__name__}: {load}: {failure}".splitlines()[0])

    return pytest.mark.load_sensitive(repeated)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Steal can fail any check of a test that needs steady timing."""
    if not (pyfuncitem.get_closest_marker("timed") or pyfuncitem.get_closest_marker("native")):
        return None
    wanted = inspect.signature(pyfuncitem.obj).parameters
    fixtures = {name: value for name, value in pyfuncitem.funcargs.items() if name in wanted}
    for attempt in range(1, ATTEMPTS + 1):
        start, before = time.monotonic(), stolen_seconds()
        try:
            pyfuncitem.obj(**fixtures)
            break
        except AssertionError as failure:
            share = (stolen_seconds() - before) / (time.monotonic() - start)
            is_unsteady = isinstance(failure, UnsteadyError)
            if (share < STOLEN_SHARE and not is_unsteady) or attempt == ATTEMPTS:
                raise
            why = "speed varied" if is_unsteady else f"the hypervisor took {share:.0%} of a CPU"
            said = f"{pyfuncitem.name}: {why} in attempt {attempt}: {failure}"
            retries.append(said.splitlines()[0])
    return True


def pytest_configure(config):
    config.addinivalue_line("markers", "load_sensitive: a live test that other load can fail")


def pytest_terminal_summary(terminalreporter):
    for retry in retries:
        terminalreporter.write_line(f"RETRIED {retry[:300]}")
    if retries:
        terminalreporter.stats["retried"] = retries
