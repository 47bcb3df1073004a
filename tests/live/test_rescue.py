"""Someone moves or changes the file while rec writes it. tests/unit/rescue.c has every way."""

import os
import shutil
import signal

import pytest

from support.live import PLANTED, Recorder, parse_truth, record, wait_until
from support.programs import rep, rep_json, run

QUICK = ("-e", "sched", "--no-stacks")


def plant():
    return parse_truth(run(PLANTED, "pingpong", 10).stdout)["pong"]["tid"]


def has_thread(path, tid):
    return [row["name"] for row in rep_json("threads", path, "-t", tid)["threads"]] == ["pong"]


@pytest.mark.parametrize(
    ("strike", "said", "found_at"),
    [
        (lambda path: shutil.rmtree(path.parent), "removed", "a.sched.rescued"),
        (lambda path: path.write_text("theirs"), "truncated", "d/a.sched.rescued"),
        (lambda path: path.rename(path.with_name("b.sched")), "renamed", "d/b.sched"),
    ],
    ids=["folder", "truncated", "renamed"],
)
def test_it_says_so_at_once_keeps_all_and_fails(tmp_path, strike, said, found_at):
    path = tmp_path / "d" / "a.sched"
    path.parent.mkdir()
    with Recorder(path, *QUICK, cwd=tmp_path) as recorder:
        before = plant()
        wait_until(path.exists, "the first round")
        # A name that goes before rec has opened it counts as removed.
        size = path.stat().st_size
        wait_until(lambda: path.stat().st_size > size, "the second round")
        strike(path)
        recorder.wait_for(f"was {said}; recording goes on")
        after = plant()
        recorder.stop(status=1)
    assert "nothing lost" not in recorder.stderr
    named = tmp_path / recorder.stderr.split()[-1]
    assert named.samefile(tmp_path / found_at)
    rep("check", named)
    assert has_thread(named, before)
    assert has_thread(named, after)
    assert not path.exists() or path.read_text() == "theirs"


def test_a_command_that_cleans_up_as_its_last_act_does_not_take_the_trace(tmp_path, path):
    script = "until rm trace.sched; do sleep 0.05; done"
    result = record(path, *QUICK, "-q", command=["sh", "-c", script], status=1, cwd=tmp_path)
    assert f"It is in {path}.rescued" in result.stderr
    rep("check", f"{path}.rescued")


@pytest.mark.slow
def test_a_folder_that_is_cleared_again_and_again_is_left_in_the_end(tmp_path):
    folder = tmp_path / "build"
    folder.mkdir()
    script = "until [ -e ../a.sched.rescued ]; do rm -f ./*; sleep 0.05; done"
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    record("a.sched", *QUICK, command=["sh", "-c", script], status=1, cwd=folder, env=environment)
    rep("check", tmp_path / "a.sched.rescued")


def test_a_save_whose_folder_has_gone_is_kept_elsewhere_and_the_next_one_works(tmp_path):
    pattern = tmp_path / "folder" / "a.sched"
    pattern.parent.mkdir()
    gone = tmp_path / "gone"
    gone.mkdir()
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    options = ("--last", "30s", "--after", "0")
    with Recorder(pattern, *QUICK, *options, cwd=gone, env=environment) as recorder:
        tid = plant()
        pattern.parent.rmdir()
        gone.rmdir()
        recorder.send(signal.SIGUSR1)
        recorder.wait_for(f"Saved {tmp_path}/a.sched.rescued")
        pattern.parent.mkdir()
        recorder.send(signal.SIGUSR1)
        recorder.stop(status=1)
    assert "not saved as asked" in recorder.stderr
    for path in (tmp_path / "a.sched.rescued", pattern.with_name("a.1.sched")):
        rep("check", path)
        assert has_thread(path, tid)
