"""Pins what scripts rely on: commands, options, exit codes, JSON keys and CSV columns.

interface.txt lists them. Add to it freely; a name that leaves it breaks somebody's script.
"""

import json
import re
from pathlib import Path

import pytest

from support.incident import add_incident
from support.programs import REC, rep, run
from support.trace import MS, SECOND, Trace

LINES = (Path(__file__).parent / "interface.txt").read_text().replace("\n    ", " ").splitlines()
PINS = [line.split(": ") for line in LINES if line and not line.startswith("#")]


def pins(kind):
    cases = [(call.split()[1:], names.split()) for call, names in PINS if call.split()[0] == kind]
    return pytest.mark.parametrize(("words", "names"), cases, ids=[" ".join(c[0]) for c in cases])


def write_traces(folder):
    """An incident that puts a row in every list, and a quiet trace to compare it with."""
    trace, quiet = Trace(folder / "trace.sched", sample_hz="99"), Trace(folder / "quiet.sched")
    lock = {"tid": 104, "lock": 1}
    trace.event(5 * MS, 1, "sample", tid=104, user_stack=["main"])
    trace.event(6 * MS, 1, "softirq_raise", vector=1)
    trace.event(7 * MS, 1, "softirq_entry", vector=1)
    trace.event(8 * MS, 1, "softirq_exit", vector=1)
    trace.event(8 * MS, 1, "lock_begin", kernel_stack=["f"], **lock)
    trace.event(9 * MS, 1, "lock_end", **lock)
    trace.event(9 * MS, 1, "block", tid=104, device="vda", cgroup="/", op="read", bytes=512)
    for serial in 1, 2:
        trace.event(serial * MS, 1, "request_begin", tid=104, serial=serial, name="get")
        trace.event(serial * MS + 1000, 1, "request_end", tid=104, serial=serial)
    trace.lost(1900 * MS, 1, MS, classes="irq")
    trace.waking(1999 * MS, 0, 7)
    add_incident(trace).write(2 * SECOND)
    quiet.cpus(0, 1)
    quiet.thread(104, "batch", running=True)
    quiet.write(2 * SECOND)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_traces(tmp_path_factory.mktemp("interface"))


def options_in(help_text):
    return set(re.findall(r"(?m)(?:^ +|, )(--?\w[\w-]*)(?=[, ]|$)", help_text))


def key_paths(value, path=""):
    """Such as "threads.tid", for a key of an object in the list "threads"."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, path)} or {path}
    if isinstance(value, dict):
        return {found for k, v in value.items() for found in key_paths(v, f"{path}.{k}".strip("."))}
    return {path}


def json_keys(words, folder):
    return key_paths([*map(json.loads, rep(*words, "--json", cwd=folder).stdout.splitlines())])


def test_every_command_is_pinned():
    commands = set(re.findall(r"(?m)^  (\w+)  +[A-Z]", rep("--help").stdout))
    assert commands <= {call.split()[-1] for call, _ in PINS if call.startswith("options ")}


@pins("options")
def test_options_stay(words, names):
    if words == ["symbolize"] and "symbolize" not in rep("--help").stdout:
        pytest.skip("rep was built without libelf")
    assert set(names) <= options_in(rep(*words, "--help").stdout)


@pytest.mark.skipif(not REC.exists(), reason="rec was not built")
@pins("rec")
def test_recs_options_stay(words, names):
    assert set(names) <= options_in(run(REC, *words).stdout)


@pins("json")
def test_json_keys_stay(folder, words, names):
    assert set(names) <= json_keys(words, folder)


@pins("csv")
def test_csv_columns_keep_their_order(folder, words, names):
    columns = rep(*words, "--csv", cwd=folder).stdout.split("\n")[0].split(",")
    assert columns[: len(names)] == names


def test_exit_codes_and_streams(folder, tmp_path):
    (tmp_path / "cut").write_bytes((folder / "trace.sched").read_bytes()[:-1])
    (tmp_path / "junk").write_bytes(bytes(range(256)))
    assert rep(cwd=folder).stdout == rep("summary", cwd=folder).stdout != ""
    assert re.fullmatch(r"rep \(schedrec\) \d+\.\d+\.\d+\n", rep("--version").stdout)
    for command, unfinished in (("summary", 0), ("latency", 0), ("info", 0), ("check", 3)):
        assert rep(command, folder / "quiet.sched", "--json").stderr == ""
        assert json.loads(rep(command, tmp_path / "cut", "--json", status=unfinished).stdout)
        for argument, status in ((tmp_path / "junk", 1), (tmp_path / "absent", 1), ("--nope", 2)):
            result = rep(command, argument, status=status)
            assert (result.stdout, result.stderr[:5]) == ("", "rep: ")
