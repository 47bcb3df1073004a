"""rep redact on a real recording."""

import re
import shutil
import socket

import pytest

from support.incident import unpacked
from support.live import PLANTED, need_program, parse_truth, record
from support.programs import rep, rep_json, run


def build_id(program):
    notes = run(need_program("readelf"), "-n", program).stdout
    return bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])


@pytest.mark.timed
def test_nothing_private_is_left_and_the_figures_hold(path, tmp_path):
    program = tmp_path / "SECRET-folder" / "SECRET-app"
    program.parent.mkdir()
    shutil.copy(PLANTED, program)
    truth = parse_truth(record(path, command=[program, "chain"], cwd=tmp_path).stdout)
    private = [b"SECRET-folder", b"SECRET-app", b"janitor", b"compact_index", build_id(program)]
    public, names = tmp_path / "public.sched", tmp_path / "names.txt"
    rep("redact", path, "-o", public, "--map", names)

    before, after = unpacked(path), unpacked(public)
    assert [word for word in private if word not in before] == []
    assert [word for word in private if word in after] == []
    assert f"host-1\t{socket.gethostname()}\n" in names.read_text()
    assert rep_json("info", public)["host"] == "host-1"

    for command in ("threads", "latency"):
        original, redacted = (
            [{**row, "name": None} for row in rep_json(command, file, "--sort", "tid")["threads"]]
            for file in (path, public)
        )
        assert original == redacted
    answer = rep("stacks", public, "-t", truth["janitor"]["tid"]).stdout
    assert "compact_index" in rep("redact", "--reveal", names, input=answer).stdout
