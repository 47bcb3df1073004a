"""Neither the live tests' retries nor their skips may hide a failure."""

import os
import subprocess
import sys
import time

import pytest

from support import disturbance
from support.disturbance import ATTEMPTS, PROBES_FOR_A_RETRY
from support.programs import SOURCE, run

# Each attempt takes 100 s, in which others and the hypervisor take what its outcome says.
PLANTED_TEST = """
import contextlib, pytest
from support import disturbance

outcomes, now = %r, [0, 0, 0]
disturbance.clocks = now.copy
disturbance.await_calm = lambda: print("AWAITED")

@pytest.mark.%s
def test_planted(tmp_path):
    holds, *taken = outcomes.pop(0)
    now[:] = map(sum, zip(now, [100, *taken]))
    (tmp_path / "left behind").mkdir()
    with %s():
        assert holds, "the check"
"""
QUIET, ANY = "disturbance.needs_quiet", "contextlib.nullcontext"
HOLDS, FAILS = (True, 50, 50), (False, 9, 0)
LOADED, PAUSED, ROBBED = (False, 10, 0), (False, 0.01, 0.01), (False, 4, 4)


def run_pytest(folder, text, counts, *options):
    (folder / "test_planted.py").write_text(text)
    plugins = ["-p", "support.disturbance", "-p", "support.skips", *options]
    variables = {"PYTHONPATH": str(SOURCE / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status = int("failed" in counts)
    result = run(sys.executable, "-m", "pytest", *plugins, cwd=folder, env=variables, status=status)
    assert f"= {counts} in " in result.stdout.splitlines()[-1]
    return result.stdout


@pytest.mark.parametrize(
    ("mark", "check", "outcomes", "counts"),
    [
        ("load_sensitive", QUIET, [HOLDS], "1 passed"),
        ("load_sensitive", QUIET, [FAILS, HOLDS], "1 failed"),
        ("load_sensitive", QUIET, [LOADED, PAUSED, HOLDS], "1 passed, 2 retried"),
        ("load_sensitive", QUIET, [LOADED, FAILS, HOLDS], "1 failed, 1 retried"),
        ("load_sensitive", QUIET, [LOADED] * ATTEMPTS + [HOLDS], "1 failed, 4 retried"),
        ("load_sensitive", ANY, [(False, 50, 50), HOLDS], "1 failed"),
        ("timed", ANY, [ROBBED, HOLDS], "1 passed, 1 retried"),
        ("timed", ANY, [(False, 50, 3), HOLDS], "1 failed"),
        ("other", QUIET, [(False, 50, 50), HOLDS], "1 failed"),
    ],
)
def test_only_a_disturbed_failure_is_repeated(tmp_path, mark, check, outcomes, counts):
    text = PLANTED_TEST % (outcomes, mark, check)
    printed = run_pytest(tmp_path, text, counts, "-W", "ignore")
    assert ("the check" in printed) == (counts != "1 passed")
    assert printed.count("AWAITED\n") == ("passed, " in counts)


def test_a_retry_waits_until_steal_stops_but_not_for_ever(monkeypatch):
    readings = [0, 1, 1, 2, 2, 2, *range(4 * PROBES_FOR_A_RETRY)]
    monkeypatch.setattr(disturbance, "PROBE_SECONDS", 0)
    monkeypatch.setattr(disturbance, "probes", iter(range(PROBES_FOR_A_RETRY + 4)))
    monkeypatch.setattr(disturbance, "stolen_seconds", lambda: readings.pop(0))
    for probes in (3, PROBES_FOR_A_RETRY, 1, 0):
        before = len(readings)
        disturbance.await_calm()
        assert before - len(readings) == 2 * probes


@pytest.mark.skipif(sys.platform != "linux", reason="this kernel has no /proc/stat")
def test_a_process_that_was_not_waited_for_counts_as_other_load():
    burn = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"
    before = disturbance.others_cpu_seconds()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", burn], **pipes) as burner:
        burner.stdout.readline()
        start, during = time.monotonic(), disturbance.others_cpu_seconds()
        burner.communicate(b"\n")
    after = disturbance.others_cpu_seconds()
    tick = 0.01 * 2 * os.cpu_count()
    assert during - before >= 0.3 - tick
    # Once it has been waited for it is ours, whatever else runs meanwhile.
    assert after - during <= (time.monotonic() - start) * os.cpu_count() - 0.3 + tick


SKIPPING_TESTS = """
import pytest

def test_excused():
    pytest.skip("this kernel has no lock tracepoints")

@pytest.mark.load_sensitive
def test_not_excused():
    pytest.skip("no right to trace")
"""


def test_skips_can_be_refused(tmp_path):
    run_pytest(tmp_path, SKIPPING_TESTS, "2 skipped")
    run_pytest(tmp_path, SKIPPING_TESTS, "1 failed, 1 skipped", "--strict-skips")
