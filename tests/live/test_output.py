"""Where the trace goes, and each way in which that can fail."""

import fcntl
import os
import signal
import stat
import subprocess
import time

import pytest

from support.live import (
    PLANTED,
    WORKLOADS,
    Recorder,
    background,
    leaves_nothing_in_kernel,
    need_program,
    need_root,
    record,
    wait_until,
)
from support.programs import REC, REP, rep, rep_json, rep_lines, run

QUICK = ("-e", "sched", "--no-stacks")
ENDLESS = (PLANTED, "pingpong", 10**12)


def names_in(folder):
    return sorted(file.name for file in folder.iterdir())


def thread_names(pid):
    return run("sh", "-c", f"cat /proc/{pid}/task/*/comm", status=None).stdout.split()


def assert_readable_but_unfinished(path):
    rep("check", path, status=3)
    assert rep_json("threads", path, "--name", "ping")["threads"]


def test_the_file_is_private_and_the_earlier_one_is_kept(tmp_path, path):
    path.write_text("earlier")
    path.chmod(0o666)
    result = run(REC, *QUICK, "--", "true", cwd=tmp_path, umask=0)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (tmp_path / "trace.sched.old").read_text() == "earlier"
    assert names_in(tmp_path) == ["trace.sched", "trace.sched.old"]
    assert not result.stdout
    run(need_program("zstd"), "-t", path)


@pytest.mark.parametrize("target", ["present", "absent"])
def test_a_link_at_the_output_path_is_refused(tmp_path, path, target):
    (tmp_path / "present").write_text("precious")
    path.symlink_to(target)
    assert "symbolic link" in record(path, command=["true"], status=1).stderr
    assert (tmp_path / "present").read_text() == "precious"
    assert names_in(tmp_path) == ["present", "trace.sched"]


def test_a_link_in_place_of_the_old_file_is_replaced_not_followed(tmp_path, path):
    (tmp_path / "present").write_text("precious")
    (tmp_path / "trace.sched.old").symlink_to("present")
    path.write_text("earlier")
    record(path, *QUICK, command=["true"])
    assert (tmp_path / "present").read_text() == "precious"
    assert (tmp_path / "trace.sched.old").read_text() == "earlier"


@pytest.mark.parametrize("mode", [(), ("--last", "1s")])
@pytest.mark.parametrize(
    ("name", "cause"), [("absent/a", "make its folder"), ("x" * 255, "too long"), ("./", "folder")]
)
def test_an_unwritable_output_is_refused_at_once(tmp_path, name, cause, mode):
    result = record(name, *mode, command=["touch", "ran"], status=None, cwd=tmp_path)
    assert result.returncode in (1, 2)
    assert cause in result.stderr
    assert not names_in(tmp_path)


def test_standard_output_holds_only_the_trace_and_rep_reads_it_from_a_pipe():
    result = record("-", *QUICK, command=[PLANTED, "pingpong", 10], binary=True)
    assert b'"thread":"pong"' in result.stderr
    rep("check", "-", input=result.stdout, binary=True)


def test_messages_are_never_mixed_into_the_trace(path):
    run("sh", "-c", '"$0" -o - -- true >"$1" 2>&1', REC, path, status=2)
    assert "standard error" in path.read_text()
    run("sh", "-c", '"$0" -o "$1" -d 10ms --no-stacks <&- >&- 2>&-', REC, path)
    rep("check", path)


def test_a_fifo_is_written_not_replaced(tmp_path, path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with path.open("wb") as copy, background("cat", fifo, stdout=copy) as reader:
        record(fifo, *QUICK, command=["true"])
        assert reader.wait(60) == 0
    assert fifo.is_fifo()
    rep("check", path)


@pytest.mark.parametrize("limit", [64 << 10, 500 << 10])
def test_max_size_ends_cleanly_within_the_limit(path, limit):
    result = record(path, *QUICK, "--max-size", limit, command=ENDLESS)
    assert "reached --max-size" in result.stderr
    assert limit / 4 < path.stat().st_size <= limit
    rep("check", path)


def test_a_file_size_limit_leaves_a_readable_file(path):
    with Recorder(path, *QUICK) as recorder, leaves_nothing_in_kernel(recorder):
        run(PLANTED, "pingpong", 100)
        wait_until(
            lambda: path.exists() and rep_json("threads", path, "--name", "ping")["threads"],
            "the workload to reach the file",
        )
        run(
            need_program("prlimit"), f"--pid={recorder.pid}", f"--fsize={path.stat().st_size + 999}"
        )
        recorder.wait(1)
    assert "ulimit -f" in recorder.stderr
    assert "still readable" in recorder.stderr
    assert_readable_but_unfinished(path)


def on_small_disk(tmp_path, size, script):
    """Runs a script in a folder of that size, then copies what it left to tmp_path."""
    need_root()
    script = f"""mkdir disk && mount -t tmpfs -o size={size} none disk && cd disk || exit 77
        {script}; status=$?; cp -a . .. && exit $status"""
    result = run(need_program("unshare"), "-m", "sh", "-c", script, status=None, cwd=tmp_path)
    if result.returncode == 77:
        pytest.skip(f"cannot mount a tmpfs: {result.stderr}")
    (tmp_path / "disk").rmdir()
    return result


def test_a_disk_that_fills_leaves_a_readable_file(tmp_path, path):
    (tmp_path / "fill").write_text(f"""
        '{PLANTED}' pingpong 100
        until '{REP}' threads --name ping --csv | grep -q ping; do sleep 0.1; done
        cat /dev/zero >ballast
        exec '{PLANTED}' pingpong {10**12}""")
    result = on_small_disk(tmp_path, "16m", f"'{REC}' --no-stacks -- sh ../fill")
    assert result.returncode == 1
    assert "trace.sched: No space left" in result.stderr
    assert_readable_but_unfinished(path)


def test_a_disk_that_is_full_already_leaves_the_earlier_file_alone(tmp_path, path):
    script = f"echo earlier >trace.sched; cat /dev/zero >ballast; '{REC}' --no-stacks -d 1h"
    result = on_small_disk(tmp_path, "256k", script)
    assert result.returncode == 1
    assert "free some space" in result.stderr
    assert path.read_text() == "earlier\n"
    assert names_in(tmp_path) == ["ballast", "trace.sched"]


def test_a_failing_fsync_is_a_failure(path):
    result = run(WORKLOADS / "failing_fsync", REC, "-o", path, *QUICK, "--", "true", status=1)
    assert "cannot flush" in result.stderr
    assert "Input/output error" in result.stderr
    assert rep_json("info", path)["events"]


def test_a_closed_pipe_ends_it_with_a_message():
    with Recorder("-", *QUICK, stdout=subprocess.PIPE) as recorder:
        with leaves_nothing_in_kernel(recorder):
            recorder.process.stdout.close()
            recorder.wait(1)
        assert "Broken pipe" in recorder.stderr


def stall(recorder):
    """Makes events until rec says that its output, a pipe which nobody reads, is too slow."""
    fcntl.fcntl(recorder.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    with background(*ENDLESS):
        recorder.wait_for("too slow")


@pytest.mark.timed
def test_a_stalled_output_is_told_counted_and_recovered_from(path):
    with Recorder("-", *QUICK, "--queue-size", "4k", stdout=subprocess.PIPE) as recorder:
        stall(recorder)
        run(PLANTED, "shortlived")
        with path.open("wb") as file, background("cat", stdin=recorder.process.stdout, stdout=file):
            recorder.process.stdout.close()
            wait_until(lambda: path.stat().st_size > 8192, "the queue to empty")
            run(PLANTED, "chain")
            recorder.stop()
            wait_until(lambda: rep_json("info", path)["complete"], "the rest to arrive")
    assert "the output was too slow" in recorder.stderr
    assert "slow_output" in {loss["cause"] for loss in rep_lines("dump", path, "--type", "lost")}
    (frontend,) = rep_json("threads", path, "--name", "frontend", "--top", "1")["threads"]
    assert frontend["voluntary_switches"] > 50


def test_a_second_signal_gives_up_on_an_output_that_never_moves():
    with Recorder("-", *QUICK, "--queue-size", "4k", stdout=subprocess.PIPE) as recorder:
        stall(recorder)
        with leaves_nothing_in_kernel(recorder):
            recorder.send(signal.SIGINT)
            recorder.wait_for("waiting for the output")
            recorder.stop(status=1)
        recorder.process.stdout.close()
    assert "gave up" in recorder.stderr


def test_that_second_signal_need_not_wait_for_the_notice():
    with Recorder("-", *QUICK, "--queue-size", "4k", stdout=subprocess.PIPE) as recorder:
        stall(recorder)
        recorder.send(signal.SIGINT)
        wait_until(lambda: "rec-signals" in thread_names(recorder.pid), "the first to be taken")
        time.sleep(0.1)
        recorder.stop(status=1)
        recorder.process.stdout.close()
    assert "gave up" in recorder.stderr


def test_two_signals_lose_nothing_of_an_output_that_moves():
    with Recorder("/dev/null", *QUICK) as recorder:
        recorder.send(signal.SIGINT)
        time.sleep(0.06)
        recorder.stop()


@pytest.mark.slow
def test_it_gives_up_even_if_its_messages_are_stuck_too():
    reader, writer = os.pipe()
    os.write(writer, b"x" * (fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    with background(REC, "-q", "-o", "-", *QUICK, stdout=subprocess.PIPE, stderr=writer) as process:
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
        wait_until(lambda: "rec-output" in thread_names(process.pid), "it to start")
        run(PLANTED, "pingpong", 10000)
        for _ in range(2):
            process.send_signal(signal.SIGINT)
            time.sleep(0.5)
        assert process.wait(60) == 1
    os.close(reader)
    os.close(writer)


def test_two_recorders_both_see_everything_but_cannot_share_a_file(tmp_path, path):
    other = tmp_path / "other.sched"
    with Recorder(path):
        wait_until(path.exists, "the first round")
        assert "another" in record(path, command=["true"], status=1).stderr
        record(other, command=[PLANTED, "pingpong", 300])
    assert names_in(tmp_path) == ["other.sched", "trace.sched"]
    switches = [
        {
            row["tid"]: row["voluntary_switches"] + row["involuntary_switches"]
            for row in rep_json("threads", trace, "--name", "pong")["threads"]
        }
        for trace in (path, other)
    ]
    assert any(count >= 300 and switches[0].get(tid) == count for tid, count in switches[1].items())
