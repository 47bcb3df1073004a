"""Whatever a trace calls things, every command keeps it text."""

import csv
import io
import json
import re
import shlex
import unicodedata
from contextlib import closing

import pytest

from support.incident import FRONTEND, add_incident
from support.programs import rep, rep_lines, run
from support.readers import perfetto_packets, pprof_rows
from support.tables import delays, table
from support.terminal import on_terminal
from support.trace import MS, SECOND, Trace
from support.trace_processor import TraceProcessor

# Each printable part is a trap for one reader. "\udcff" is a byte that is not UTF-8.
PREFIX = "=1\x1b[2J\n\r\t\x7f\x9b\u202e\u2028\udcff\udcc0\udc80;,\"'`$(x)</script><b>|\\ "
CALLS = [
    *("summary", "why 1", "why 2", "why -t 101", "diff", "info", "check", "dump --stacks"),
    *("threads", "threads --by cgroup", "latency", "latency --by name", "cpus", "wakeups", "map"),
    *("stacks", "stacks --waker", "stacks --on-cpu", "kwork", "locks", "locks --by stack"),
    *("locks --by lock", "timehist --stacks", "requests", "why --request 1"),
]
NAMES = ["", " ", "a b", "a\nb", "a;b", '"', "\x1b[31m", "=1+1", " @x", "-x", "<i>", "\udcff", "é"]
NAMES += ["x prev_pid=1", "a-1 [0] 1.0: x:", "# a", "&gt;", "a:1 [1] S ==> b", "n" * 30000]


def hostile_incident(path, prefix):
    trace = Trace(path, host=prefix, kernel=prefix, missing=prefix, sample_hz="99")
    lock = {"tid": 104, "lock": 1}
    trace.event(5 * MS, 1, "sample", tid=104, user_stack=[prefix])
    trace.event(6 * MS, 1, "irq_entry", irq=9, name=prefix)
    trace.event(7 * MS, 1, "irq_exit", irq=9)
    trace.event(8 * MS, 1, "lock_begin", name=prefix, kernel_stack=[prefix], **lock)
    trace.event(9 * MS, 1, "lock_end", **lock)
    for serial in 1, 2:
        trace.event(serial * MS, 1, "request_begin", tid=104, serial=serial, name=prefix)
        trace.event(serial * (MS + 1000), 1, "request_end", tid=104, serial=serial)
    return add_incident(trace, prefix).write(2 * SECOND)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """The same incident with hostile names, in a file that has one too, and with plain ones."""
    folder = tmp_path_factory.mktemp("hostile")
    hostile = hostile_incident(folder / f"{PREFIX.replace('/', '')}.sched", PREFIX)
    return hostile, hostile_incident(folder / "plain.sched", "plain")


def assert_harmless(text):
    unsafe = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp")}
    assert unsafe <= {"\n"}


def call(words, path, paths, *options):
    files = [paths[1], path] if words == "diff" else [path]
    return [*words.split(), *files, *options]


def takes(words, option):
    return option in rep(words.split()[0], "--help").stdout


@pytest.mark.parametrize("words", CALLS)
def test_text_has_no_control_character_and_no_extra_line(paths, words):
    hostile, plain = (rep(*call(words, path, paths)) for path in paths)
    assert_harmless(hostile.stdout + hostile.stderr)
    assert_harmless(on_terminal(*call(words, paths[0], paths)))
    assert not re.search(r"(?m)^\s*\\r\\t", hostile.stdout)
    if words.split()[0] not in ("diff", "summary", "why", "map"):
        assert hostile.stdout.count("\n") == plain.stdout.count("\n")


@pytest.mark.parametrize("words", CALLS)
def test_json_is_valid(paths, words):
    output = rep(*call(words, paths[0], paths, "--json")).stdout
    assert_harmless(output)
    assert "<" not in output
    assert all(json.loads(line) for line in output.splitlines())


@pytest.mark.parametrize("words", CALLS)
def test_csv_has_whole_rows_and_no_formula(paths, words):
    if not takes(words, "--csv"):
        assert "--csv" in rep(*call(words, paths[0], paths, "--csv"), status=2).stderr
        return
    output = rep(*call(words, paths[0], paths, "--csv")).stdout
    rows = list(csv.reader(io.StringIO(output), strict=True))
    assert_harmless(output)
    assert len(rows) == output.count("\n") > 1
    assert len({len(row) for row in rows}) == 1
    assert not [c for row in rows for c in row if re.match(r" *(?!-[\d.]+$)[-=+@]", c)]


def test_markdown_holds_no_markup_from_a_name(paths):
    output = rep("summary", paths[0], "--markdown").stdout
    assert_harmless(output)
    assert not re.search(r"(?<!\\)<(b|/script)", re.sub(r"(?s)```.*?```", "", output))


def test_folded_stacks_keep_their_frames(paths):
    hostile, plain = (rep("stacks", path, "--folded").stdout for path in paths)
    assert_harmless(hostile)
    assert [line.count(";") for line in hostile.splitlines()] == [
        line.count(";") for line in plain.splitlines()
    ]


def test_a_suggested_command_runs_as_printed(paths):
    findings = json.loads(rep("summary", paths[0], "--json").stdout)["findings"]
    assert findings
    for finding in findings:
        script = (
            f'rep() {{ {shlex.quote(str(rep("--version").args[0]))} "$@"; }}; {finding["command"]}'
        )
        assert run("bash", "-c", script).stdout


def test_messages_are_escaped_too(paths):
    for arguments in ([PREFIX + "/"], ["why", paths[0], "--name", PREFIX], ["cpus", "-C", PREFIX]):
        result = rep(*arguments, status=None)
        assert result.returncode in (1, 2)
        assert_harmless(result.stderr)
        assert result.stderr.count("\n") == 1


def test_other_readers_accept_the_exports(paths, tmp_path):
    for kind in ("perfetto", "pprof", "ftrace"):
        rep("export", paths[0], "--format", kind, "-o", tmp_path / kind)
    assert_harmless((tmp_path / "ftrace").read_text())
    assert perfetto_packets(tmp_path / "perfetto")
    with closing(TraceProcessor()) as processor:
        processor.load(tmp_path / "perfetto")
        ((name,),) = processor.select("name", f"thread WHERE tid = {FRONTEND}")
    assert_harmless(name)
    assert name.endswith("frontend")
    assert any(name.endswith("compact_index") for name in pprof_rows(tmp_path / "pprof"))


@pytest.fixture
def named(trace):
    trace.cpus(0)
    for tid, name in enumerate(NAMES, 10):
        trace.thread(tid, name)
        trace.waking(tid * MS, 0, tid)
        trace.switch(tid * MS + tid, 0, 0, tid)
        trace.switch(tid * MS + 1000, 0, tid, 0)
    return trace.write(SECOND)


def test_each_name_is_one_row_and_comes_back_from_json(named):
    expected = [name.replace("\udcff", "\\xff") for name in NAMES]
    assert [row["name"] for row in table("threads", named, "--sort", "tid")] == expected
    assert [row["next_name"] for row in rep_lines("dump", named, "--type", "switch")][
        ::2
    ] == expected
    for option in ("--top=all", "--csv"):
        assert rep("threads", named, option).stdout.count("\n") == 1 + len(NAMES)


def test_names_survive_ftrace_text(named, tmp_path):
    text = rep("export", named, "--format", "ftrace", "-o", "-").stdout
    rep("import", "-", "-o", tmp_path / "whole", input=text)
    assert delays(tmp_path / "whole") == delays(named)
    rep("import", "-", "-o", tmp_path / "bare", input=re.sub(r"(?m)^# schedrec.*\n", "", text))
    rows = table("latency", tmp_path / "bare")
    assert {row["tid"]: row["total_ns"] for row in rows} == {
        t: t for t in range(10, 10 + len(NAMES))
    }
