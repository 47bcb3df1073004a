"""The command after --, and what ends a recording."""

import os
import signal
import subprocess
import sys
import time

import pytest

from support.live import (
    PLANTED,
    Recorder,
    background,
    leaves_nothing_in_kernel,
    process_status,
    record,
    wait_until,
)
from support.programs import REC, rep, rep_json, run

QUICK = ("-e", "sched", "--no-stacks")


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -TERM $$", 128 + 15)])
def test_it_exits_with_the_commands_status(path, script, status):
    record(path, *QUICK, command=["sh", "-c", script], status=status)
    rep("check", path)


def test_the_command_inherits_what_rec_did_and_nothing_of_recs(path):
    script = "cat; nice; ulimit -Sn; grep -E '^(Sig[BI]|THP)' /proc/self/status; ls /proc/self/fd"
    limited = ["sh", "-c", 'ulimit -Sn 500; exec "$@"', "sh"]
    alone = run(*limited, "sh", "-c", script, input="typed\n").stdout
    under = run(*limited, REC, "-o", path, "--", "sh", "-c", script, input="typed\n").stdout
    assert under == alone


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no-such-command", "command not found"),
        ("./absent", "No such file"),
        ("./plain", "Permission denied"),
        ("./orphan", "interpreter"),
    ],
)
def test_a_command_that_cannot_run_leaves_earlier_files_alone(tmp_path, path, name, cause):
    files = {path.name: "new", f"{path.name}.old": "old", "plain": "", "orphan": "#!/absent\n"}
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    (tmp_path / "orphan").chmod(0o755)
    message = record(path, *QUICK, command=[name], status=1, cwd=tmp_path).stderr
    assert name in message
    assert cause in message
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


def test_the_command_does_not_run_if_recording_cannot_start(tmp_path, path):
    record(path, "-C", "8000", command=["touch", tmp_path / "ran"], status=None)
    assert not list(tmp_path.iterdir())


def test_the_duration_ends_the_command_too(path):
    result = record(path, *QUICK, "-d", "300ms", command=["sh", "-c", "echo $$; exec sleep 600"])
    assert not os.path.exists(f"/proc/{int(result.stdout)}")
    assert 300e6 <= rep_json("info", path)["duration_ns"] < 5e9


@pytest.mark.native
def test_a_command_that_ignores_sigterm_is_left_and_named(path):
    script = "trap '' TERM; echo $$; exec sleep 600 >&- 2>&-"
    result = record(path, *QUICK, "-d", "300ms", command=["sh", "-c", script])
    os.kill(int(result.stdout), signal.SIGKILL)
    assert f"process {int(result.stdout)}" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_with_a_whole_file(path, number):
    # As in a script's background job, SIGINT comes ignored.
    prefix = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    with Recorder(path, *QUICK, prefix=prefix) as recorder, leaves_nothing_in_kernel(recorder):
        recorder.stop(number)
    rep("check", path)


def test_it_outlives_a_hangup_under_nohup_and_a_stray_sigusr1(path):
    with Recorder(path, *QUICK, prefix=["nohup"], stdout=subprocess.DEVNULL) as recorder:
        recorder.send(signal.SIGHUP)
        recorder.send(signal.SIGUSR1)
        recorder.wait_for("--last")
        wait_until(path.exists, "the first round")
        assert recorder.process.poll() is None


def test_it_finishes_the_file_when_its_terminal_has_gone(path):
    with background(REC, "-o", path, *QUICK, stderr=subprocess.PIPE) as process:
        wait_until(path.exists, "the first round")
        process.stderr.close()
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    rep("check", path)


def test_it_can_be_suspended_and_continued(path):
    # In a group of its own, with a parent outside it: otherwise the kernel may ignore SIGTSTP.
    with Recorder(path, *QUICK, preexec_fn=os.setpgrp) as recorder:
        recorder.send(signal.SIGTSTP)
        wait_until(lambda: process_status(recorder.pid)["State"][0] == "T", "rec to stop")
        run(PLANTED, "pingpong", 100)
        recorder.send(signal.SIGCONT)
    rep("check", path)
    assert rep_json("threads", path, "--name", "pong")["threads"]


@pytest.mark.timed
def test_kill_9_costs_the_last_second_at_most_and_leaves_nothing_in_the_kernel(path):
    with Recorder(path) as recorder, leaves_nothing_in_kernel(recorder):
        started = time.monotonic()
        run(PLANTED, "chain")
        time.sleep(1)
        recorded_ns = (time.monotonic() - started) * 1e9
        recorder.kill()
    info = rep_json("info", path)
    assert not info["complete"]
    assert info["duration_ns"] >= recorded_ns - 1e9
    assert "compact_index" in rep("stacks", path, "--name", "janitor", "--json").stdout
    assert [file.name for file in path.parent.iterdir()] == [path.name]


@pytest.mark.inside_guest
def test_a_jump_of_the_wall_clock_changes_no_duration(path):
    jump = "import time; time.clock_settime(time.CLOCK_REALTIME, time.time() + {})"
    with Recorder(path, *QUICK, "-d", "8s") as recorder:
        run(sys.executable, "-c", jump.format(-3600))
        try:
            recorder.wait()
        finally:
            run(sys.executable, "-c", jump.format(3600))
    rep("check", path)
    assert 8e9 <= rep_json("info", path)["duration_ns"] < 20e9
