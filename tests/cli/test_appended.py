"""One recording after another in a file: rep says so, and gives each whole."""

import pytest

from support.programs import SOURCE, rep, rep_json

FIRST, SECOND = SOURCE / "tests/golden/v1-chain.sched", SOURCE / "tests/golden/v1-x86_64.sched"


def dump(path):
    return rep("dump", path, "--stacks").stdout


@pytest.mark.parametrize("kept", [None, -1, -300, 20000])
def test_each_can_be_had_whole(tmp_path, kept):
    first, both, part = (tmp_path / name for name in ("first", "both", "part"))
    first.write_bytes(FIRST.read_bytes()[:kept])
    both.write_bytes(first.read_bytes() + SECOND.read_bytes())
    assert dump(both) == dump(first)
    for number, alone in enumerate((first, SECOND), 1):
        rep("cut", both, "--recording", number, "-o", part)
        assert dump(part) == dump(alone)
        rep("check", part)


def test_every_command_says_that_there_are_two(tmp_path):
    (both := tmp_path / "both").write_bytes(FIRST.read_bytes() + SECOND.read_bytes())
    for words in (["summary"], ["threads"], ["cut", "-o", "x"], ["redact", "-o", "y"]):
        warning = rep(*words, both, cwd=tmp_path).stderr
        assert "holds 2 recordings" in warning and "--recording 2" in warning
    assert "number 1 of the file's 2 recordings" in rep_json("summary", both)["trust"]
    assert f"at offset {FIRST.stat().st_size}" in rep("info", both).stdout
    assert "2 recordings" in rep("check", both, status=3).stdout.splitlines()[0]
    assert "holds 2" in rep("cut", both, "--recording", 3, "-o", tmp_path / "z", status=2).stderr


@pytest.mark.parametrize("kept", [1, 30, 200])
def test_a_recording_that_was_cut_before_its_first_round_hides_nothing(tmp_path, kept):
    (both := tmp_path / "both").write_bytes(FIRST.read_bytes()[:kept] + SECOND.read_bytes())
    assert dump(both) == dump(SECOND)
