"""Neither the live tests' retries nor their skips may hide a failure."""

import itertools
import os
import subprocess
import sys
import time

import pytest

from support import disturbance
from support.disturbance import ATTEMPTS, needs_quiet, until_undisturbed
from support.programs import SOURCE, run


def attempts_made(monkeypatch, outcomes):
    """Each outcome is whether the check holds, and whether other load was at work."""
    left, used = list(outcomes), []
    monkeypatch.setattr(disturbance, "others_cpu_seconds", lambda: sum(used))
    monkeypatch.setattr(disturbance, "retries", [])

    @until_undisturbed
    def test():
        holds, disturbed = left.pop(0)
        used.append(1000 * disturbed)
        with needs_quiet():
            assert holds, "the check"

    test()
    assert len(disturbance.retries) == len(used) - 1
    return len(used)


def test_only_a_disturbed_failure_is_repeated(monkeypatch):
    assert attempts_made(monkeypatch, [(True, True), (True, False)]) == 1
    assert attempts_made(monkeypatch, [(False, True), (True, False)]) == 2
    with pytest.raises(AssertionError, match="the check"):
        attempts_made(monkeypatch, [(False, False), (True, False)])


def test_a_check_that_never_holds_fails(monkeypatch):
    with pytest.raises(AssertionError, match="the check"):
        attempts_made(monkeypatch, [(False, True)] * ATTEMPTS + [(True, False)])


def test_load_excuses_only_the_checks_that_it_can_fail(monkeypatch):
    monkeypatch.setattr(disturbance, "others_cpu_seconds", itertools.count(step=1000).__next__)
    outcomes = [False, True]

    @until_undisturbed
    def test():
        assert outcomes.pop(0), "the check"

    with pytest.raises(AssertionError, match="the check"):
        test()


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


PLANTED_TESTS = """
import itertools, pytest
from support import disturbance

disturbance.others_cpu_seconds = itertools.count(step=1000).__next__
outcomes = [False, False, True]

@disturbance.until_undisturbed
def test_third_time():
    with disturbance.needs_quiet():
        assert outcomes.pop(0)

def test_excused():
    pytest.skip("this kernel has no lock tracepoints")

def test_not_excused():
    pytest.skip("no right to trace")
"""


@pytest.mark.parametrize(
    ("options", "status", "counts"),
    [
        ([], 0, "1 passed, 2 skipped, 2 retried"),
        (["--strict-skips"], 1, "1 failed, 1 passed, 1 skipped, 2 retried"),
    ],
)
def test_the_result_counts_retries_and_can_refuse_skips(tmp_path, options, status, counts):
    (tmp_path / "test_planted.py").write_text(PLANTED_TESTS)
    plugins = ["-p", "support.disturbance", "-p", "support.skips", *options]
    variables = {"PYTHONPATH": str(SOURCE / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = run(
        sys.executable, "-m", "pytest", *plugins, cwd=tmp_path, env=variables, status=status
    )
    assert f" {counts} in " in result.stdout.splitlines()[-1]


ROBBED_TEST = """
import itertools, pytest
from support import disturbance

disturbance.stolen_seconds = itertools.count(step=%d).__next__
outcomes = [False, True]

@pytest.mark.%s
def test_second_time(tmp_path):
    assert outcomes.pop(0)
"""


@pytest.mark.parametrize(
    ("stolen", "mark", "counts"),
    [(1000, "timed", "1 passed"), (0, "timed", "1 failed"), (1000, "other", "1 failed")],
)
def test_only_steal_repeats_a_whole_timed_test(tmp_path, stolen, mark, counts):
    (tmp_path / "test_robbed.py").write_text(ROBBED_TEST % (stolen, mark))
    variables = {"PYTHONPATH": str(SOURCE / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = (sys.executable, "-m", "pytest", "-p", "support.disturbance")
    result = run(*command, cwd=tmp_path, env=variables, status=int("failed" in counts))
    assert f" {counts}" in result.stdout.splitlines()[-1]
    assert ("1 retried" in result.stdout) == ("passed" in counts)
