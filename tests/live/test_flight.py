"""The flight recorder, on the real kernel. tests/unit/flight.c has its exact arithmetic."""

import os
import re
import signal
import stat
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.live import (
    PLANTED,
    WORKLOADS,
    Cgroup,
    Recorder,
    background,
    need_program,
    parse_truth,
    process_status,
    quota_cgroup,
    record,
    wait_until,
)
from support.programs import REC, rep, rep_json, rep_lines, run

QUICK = ("-e", "sched", "--no-stacks")


@pytest.fixture
def pattern(tmp_path):
    return tmp_path / "a.sched"


def saved(pattern, number=1):
    """Waits for a save. It appears atomically, so it must be whole at first sight."""
    path = pattern.with_name(f"a.{number}.sched")
    wait_until(path.exists, path.name)
    rep("check", path)
    return path


def triggers(path):
    return rep_lines("dump", path, "--type", "trigger")


@pytest.mark.timed
def test_sigusr1_saves_a_whole_trace_with_names_and_stacks_and_recording_goes_on(pattern):
    with Recorder(pattern, "--last", "60s", "--after", "100ms") as recorder:
        janitor = parse_truth(run(PLANTED, "chain").stdout)["janitor"]["tid"]
        assert not list(pattern.parent.iterdir())
        recorder.send(signal.SIGUSR1)
        first = saved(pattern)
        pong = parse_truth(run(PLANTED, "pingpong", 10).stdout)["pong"]["tid"]
        recorder.send(signal.SIGUSR1)
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    assert [trigger["kind"] for trigger in triggers(first)] == ["signal"]
    stacks = rep_json("stacks", first, "-t", janitor)["stacks"]
    assert any("compact_index" in stack["user"] for stack in stacks)
    assert rep_json("threads", saved(pattern, 2), "-t", pong)["threads"][0]["name"] == "pong"
    assert sorted(file.name for file in pattern.parent.iterdir()) == ["a.1.sched", "a.2.sched"]


def test_without_a_trigger_nothing_is_written(pattern):
    result = record(pattern, *QUICK, "--last", "1s", command=["sh", "-c", "exit 3"], status=3)
    assert "Saved 0 files" in result.stderr
    assert not list(pattern.parent.iterdir())


@pytest.mark.timed
@pytest.mark.parametrize("quiet_s", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_a_hog_after_a_quiet_spell_trips_a_delay_and_the_save_explains_it(pattern, quiet_s):
    options = ("--last", "1s", "--trigger", "delay>20ms")
    with Cgroup() as group, Recorder(pattern, *options, "--cgroup", group.name):
        time.sleep(quiet_s)
        assert not list(pattern.parent.iterdir())
        truth = parse_truth(run(*group.prefix, PLANTED, "hog").stdout)
    path = saved(pattern)
    trigger = triggers(path)[-1]
    assert trigger["kind"] == "delay"
    assert trigger["waited_ns"] >= 20e6
    assert trigger["time_ns"] >= 1e9
    assert rep_json("info", path)["duration_ns"] < 4e9
    assert "rep why" in rep(path).stdout
    why = rep_json("why", path)
    assert why["tid"] == trigger["tid"]
    causes = rep_json("why", path, "-t", truth["victim"]["tid"])["causes"]
    hogs = {truth["hog-a"]["tid"], truth["hog-b"]["tid"]}
    assert any(cause["kind"] == "cpu_taken" and cause["tid"] in hogs for cause in causes)


def test_throttled_time_counts_as_delay(pattern):
    with (
        quota_cgroup(10_000, 500_000) as group,
        Recorder(pattern, *QUICK, "--trigger", "delay>400ms", "--cgroup", group.name),
        background(*group.prefix, "sh", "-c", "while :; do :; done") as spinner,
    ):
        (trigger,) = triggers(saved(pattern))
    assert (trigger["kind"], trigger["tid"]) == ("delay", spinner.pid)


def test_a_thread_that_never_wakes_trips_blocked_and_only_inside_the_focus(pattern):
    def is_blocked(process):
        return process_status(process.pid)["State"][0] == "D"

    options = ("--trigger", "blocked>700ms", "--after", "0")
    with background(WORKLOADS / "never_woken") as outsider:
        wait_until(lambda: is_blocked(outsider), "the outsider to block")
        with (
            Cgroup() as group,
            Recorder(pattern, *options, "--cgroup", group.name),
            background(*group.prefix, WORKLOADS / "never_woken") as insider,
        ):
            path = saved(pattern)
    (trigger,) = triggers(path)
    assert (trigger["kind"], trigger["tid"]) == ("blocked", insider.pid)
    assert rep_json("threads", path, "-t", insider.pid)["threads"][0]["blocked_ns"] >= 700e6


def test_a_storm_stops_at_the_cap(pattern):
    options = ("--trigger", "delay>1us", "--cooldown", "0", "--after", "0", "--max-saves", "2")
    with Recorder(pattern, *QUICK, *options) as recorder, background(PLANTED, "pingpong", 10**12):
        recorder.wait_for("--max-saves")
    assert sorted(file.name for file in pattern.parent.iterdir()) == ["a.1.sched", "a.2.sched"]


def test_a_failed_save_is_told_and_the_next_one_works(tmp_path):
    pattern = tmp_path / "folder" / "a.sched"
    pattern.parent.mkdir()
    with Recorder(pattern, *QUICK, "--last", "1s", "--after", "0") as recorder:
        pattern.parent.rmdir()
        pattern.parent.touch()
        recorder.send(signal.SIGUSR1)
        recorder.wait_for("not saved")
        pattern.parent.unlink()
        pattern.parent.mkdir()
        recorder.send(signal.SIGUSR1)
        saved(pattern)
        recorder.stop(status=1)


@contextmanager
def hang(group):
    def is_hung(pid):
        """Before it has a child, it can block on reading its own pages."""
        has_child = Path(f"/proc/{pid}/task/{pid}/children").read_text()
        status = process_status(pid)
        return has_child and status["Name"] == "never_woken" and status["State"][0] == "D"

    with background(*group.prefix, WORKLOADS / "never_woken") as process:
        wait_until(lambda: is_hung(process.pid), "it to block")
        yield process


@pytest.mark.parametrize(
    ("cooldown", "first_s", "signals"),
    [
        pytest.param("2200ms", 1, [], id="cool-down ends"),
        pytest.param("1h", 0.2, [], id="much worse"),
        pytest.param("1h", 1, [signal.SIGTERM], id="recording ends", marks=pytest.mark.slow),
    ],
)
def test_a_small_stall_does_not_hide_the_hang_after_it(pattern, cooldown, first_s, signals):
    options = ("--trigger", f"blocked>{first_s}s", "--after", "0", "--cooldown", cooldown)
    with Cgroup() as group, Recorder(pattern, *QUICK, *options, "--cgroup", group.name) as recorder:
        with hang(group) as small:
            first = saved(pattern)
        with hang(group) as outage:
            for number in signals:
                time.sleep(first_s + 0.1)
                recorder.stop(number)
            recorder.wait_for(f"thread {outage.pid} blocked")
    assert triggers(first)[0]["tid"] == small.pid
    (name,) = re.findall(rf"Saved (\S+) \(thread {outage.pid} ", recorder.stderr)[:1]
    assert triggers(name)[-1]["tid"] == outage.pid
    assert rep_json("threads", name, "-t", outage.pid)["threads"][0]["blocked_ns"] >= first_s * 1e9


def test_of_waits_that_end_on_one_cpu_before_rec_looks_the_longest_counts(pattern):
    options = ("--trigger", "blocked>10ms", "--after", "0")
    allowed = os.sched_getaffinity(0)
    with Cgroup() as group, Recorder(pattern, *QUICK, *options, "--cgroup", group.name) as recorder:
        recorder.send(signal.SIGSTOP)
        os.sched_setaffinity(0, {min(allowed)})
        try:
            for seconds in (0.02, 0.4):
                with hang(group) as last:
                    time.sleep(seconds)
        finally:
            os.sched_setaffinity(0, allowed)
        recorder.send(signal.SIGCONT)
        saved(pattern)
    # A wait for the program's pages can end on another CPU, and get the first save.
    found = [each for path in pattern.parent.glob("a.*.sched") for each in triggers(path)]
    assert max(each["waited_ns"] for each in found if each["tid"] == last.pid) >= 0.39e9


@pytest.mark.parametrize(
    ("number", "stops"),
    [
        (signal.SIGUSR2, False),
        (signal.SIGHUP, True),
        (signal.SIGQUIT, True),
        (signal.SIGINT, True),
        (signal.SIGTERM, True),
        pytest.param(signal.SIGALRM, True, marks=pytest.mark.slow),
        pytest.param(signal.SIGRTMIN + 1, True, marks=pytest.mark.slow),
    ],
)
def test_a_signal_that_might_mean_save_does(pattern, number, stops):
    with Recorder(pattern, *QUICK, "--last", "1m", "--after", "0") as recorder:
        pong = parse_truth(run(PLANTED, "pingpong", 10).stdout)["pong"]["tid"]
        recorder.send(number)
        path = saved(pattern)
        if stops:
            recorder.wait()
        else:
            recorder.send(number)
            saved(pattern, 2)
    assert rep_json("threads", path, "-t", pong)["threads"][0]["name"] == "pong"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_plain_stop_saves_nothing_where_a_trigger_decides(pattern, number):
    with Recorder(pattern, *QUICK, "--trigger", "blocked>1h") as recorder:
        recorder.stop(number)
    assert not list(pattern.parent.iterdir())


@pytest.mark.slow
def test_a_failure_of_the_recording_saves_the_history(pattern):
    failing = ("-o", "/dev/null", "-e", "trace=ppoll", "-e", "inject=ppoll:error=EIO:when=8")
    # The leak checker cannot run under a tracer.
    environment = {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}
    command = (REC, "-o", pattern, *QUICK, "--last", "1m")
    with background(PLANTED, "pingpong", 10**12):
        result = run(need_program("strace"), *failing, *command, status=1, env=environment)
    assert "cannot wait for the rings" in result.stderr
    assert rep_json("threads", saved(pattern), "--name", "pong")["threads"]


def test_a_burst_of_signals_makes_one_file_and_one_line(pattern):
    with Recorder(pattern, *QUICK, "--last", "1s", "--after", "1m") as recorder:
        for _ in range(30):
            recorder.send(signal.SIGUSR1)
            time.sleep(0.002)
    assert [file.name for file in pattern.parent.iterdir()] == ["a.1.sched"]
    assert recorder.stderr.count("SIGUSR1") == 1


@pytest.mark.timed
def test_a_save_is_as_long_as_was_asked_and_at_most_an_eighth_more(pattern):
    with Recorder(pattern, *QUICK, "--last", "1s", "--after", "1ms") as recorder:
        time.sleep(1.2)
        for number in (1, 2, 3):
            recorder.send(signal.SIGUSR1)
            assert 1.001e9 <= rep_json("info", saved(pattern, number))["duration_ns"] <= 1.126e9


@pytest.mark.timed
def test_memory_bounds_the_history_and_says_so(pattern):
    options = ("--last", "1h", "--memory", "512k", "--after", "0", "--threads", os.cpu_count())
    with Recorder(pattern, *options) as recorder, background(PLANTED, "pingpong", 10**12) as load:
        recorder.wait_for("raise --memory")
        recorder.send(signal.SIGUSR1)
        path = saved(pattern)
    assert path.stat().st_size < 1.5 * (512 << 10)
    assert {"ping", "pong"} < {
        row["name"] for row in rep_json("threads", path, "-p", load.pid)["threads"]
    }
