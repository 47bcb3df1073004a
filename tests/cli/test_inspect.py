"""rep info, rep check and rep dump."""

import csv
import io
import re

import pytest

from support.assembler import Assembler, definition, text, varints
from support.conformance import tick
from support.programs import SOURCE, rep, rep_json, rep_lines
from support.tables import pick
from support.trace import MS, Trace


@pytest.fixture
def trace(trace):
    trace.cpus(0, 5)
    trace.thread(10, "a")
    trace.thread(11, "b")
    trace.waking(1 * MS, 0, 10)
    trace.switch(2 * MS, 0, 0, 10)
    return trace


def test_info_counts_what_the_file_holds(trace):
    trace.lost(3 * MS, 5, MS, count=7, classes="irq")
    trace.event(4 * MS, None, "counter", kind="recorder_cpu_ns", of_cpu=None, value=123)
    info = rep_json("info", trace.write(10 * MS))
    assert pick([info], "complete", "duration_ns", "cpus", "events", "lost", "anomalies") == [
        (True, 10 * MS, [0, 5], 4, 7, 0)
    ]
    counts = {kind: count for kind, count in info["events_by_type"].items() if count}
    assert counts == {"switch": 1, "waking": 1, "lost": 1, "counter": 1}
    assert (info["recorder"]["cpu_ns"], info["recorder"]["max_rss_bytes"]) == (123, None)
    assert "at 0.003000 s for 1.00 ms on CPU 5: 7 (irq)" in rep("info", trace.path).stdout


def test_info_says_how_much_has_a_stack_and_why_the_rest_has_none(trace):
    trace.thread(12, "kworker", flags="kernel")
    stacks = [["read", "main"], ["#truncated", "f"], ["#rate_limited"], []]
    for turn, stack in enumerate(stacks, 1):
        trace.switch(turn * 10 * MS, 0, 10, 0, **({"user_stack": stack} if stack else {}))
        trace.switch(turn * 11 * MS, 0, 0, 10)
    found = rep_json("info", trace.write(50 * MS))["stacks"]
    missing = {why: ns for why, ns in found["coverage"]["missing_ns"].items() if ns}
    assert (found["captured"], found["skipped"], found["coverage"]["complete_ns"]) == (2, 1, MS)
    assert missing == {
        "truncated": 2 * MS,
        "rate_limited": 3 * MS,
        "none": 4 * MS,
        "before_trace": 52 * MS,
    }
    assert found["coverage"]["off_cpu_ns"] == 62 * MS
    assert "4.84% (3.00 ms): over the rate limit" in rep("info", trace.path).stdout


def test_info_lists_identifying_data(trace):
    trace.thread(12, "kworker", flags="kernel")
    trace.event(-1, None, "attributes", tid=10, cgroup="/secret")
    trace.switch(3 * MS, 0, 10, 0, kernel_stack=["schedule"], user_stack=["f@/a", "g@/b", "h@/b"])
    held = rep_json("info", trace.write(4 * MS))["identifying"]
    assert pick([held], "host", "thread_names", "cgroups", "paths", "user_symbols") == [
        (True, 2, 1, 2, 3)
    ]
    assert "the host name, 2 thread names, 1 cgroup, 2 file paths" in rep("info", trace.path).stdout


def test_info_counts_the_names_of_requests_and_resources(trace):
    trace.event(-1, None, "attributes", tid=10, cgroup="/web")
    trace.event(-1, 0, "request_begin", tid=11, serial=9, name="GET /earlier")
    for serial, name in enumerate(["GET /a", "GET /b", "GET /a"], 1):
        trace.event(3 * MS, 0, "request_begin", tid=10, serial=serial, name=name)
    trace.event(3 * MS, 0, "block", tid=10, device="vda", cgroup="/web", op="read")
    trace.event(3 * MS, 0, "block", tid=10, device="vda", cgroup="/backup", op="read")
    trace.event(3 * MS, 0, "io_limit", tid=10, device="vdb", cgroup="/slow", op="read")
    trace.event(3 * MS, 0, "reclaim", tid=10, kind="limit", cgroup="/small")
    trace.event(3 * MS, 0, "reclaim", tid=10, kind="host", cgroup="/")
    held = rep_json("info", trace.write(4 * MS))["identifying"]
    assert pick([held], "request_names", "device_names", "cgroups") == [(3, 2, 4)]
    assert "3 request names" in " ".join(rep("info", trace.path).stdout.split())


def test_info_counts_the_paths_of_source_files(tmp_path):
    source_file = [definition(0, 1, b"/srv/app.py"), definition(1, 1, varints(1, 4) + text(b""))]
    file = Assembler().segment().round(MS, tick(0, 5, 300), definitions=source_file)
    (tmp_path / "t").write_bytes(file.close().data())
    assert rep_json("info", tmp_path / "t")["identifying"]["paths"] == 1


def test_loss_and_anomalies_do_not_fail_the_check(trace):
    trace.switch(3 * MS, 0, 11, 0)
    trace.lost(4 * MS, 0, MS)
    verdict = rep_json("check", trace.write(10 * MS))
    assert pick([verdict], "ok", "lost", "anomalies") == [(True, 1, 1)]


def test_an_unfinished_or_damaged_file_fails_the_check(trace, tmp_path):
    trace.end_round(3 * MS)
    assert "unfinished" in rep("check", trace.write(), status=3).stdout
    content = bytearray(trace.write(4 * MS).read_bytes())
    content[offset := len(content) // 2] ^= 1
    (tmp_path / "bad").write_bytes(content)
    sound, damaged = rep_lines("check", trace.path, tmp_path / "bad", status=3)
    ((start, size),) = pick(damaged["damage"], "offset", "size_bytes")
    assert (sound["ok"], damaged["ok"]) == (True, False)
    assert start <= offset < start + size


def test_a_record_that_rec_dropped_fails_the_check(trace):
    trace.lost(3 * MS, 0, 0, count=2, cause="ownership")
    assert rep_json("check", trace.write(4 * MS), status=3)["ownership_violations"] == 2


def test_a_switch_in_another_cpus_stream_fails_the_check(trace):
    trace.switch(2 * MS, 5, 0, 11)
    trace.switch(3 * MS, 5, 10, 0)
    assert rep_json("check", trace.write(4 * MS), status=3)["ownership_violations"] == 1
    trace.lost(2 * MS + 1, None, 1)
    assert rep_json("check", trace.write(4 * MS))["ownership_violations"] == 0


def documented_columns():
    page = (SOURCE / "docs/exports.md").read_text().split("| Type | Its columns |")[1]
    rows = [line.split("|")[1:3] for line in page.split("\n\n")[0].splitlines()[2:]]
    words = re.compile(r"`(\w+)`").findall
    return {kind: words(columns) for kinds, columns in rows for kind in words(kinds)}


def test_dump_follows_its_documented_schema(trace):
    documented = documented_columns()
    for kind in documented:
        trace.event(3 * MS, 0, kind)
    events = rep_lines("dump", trace.write(4 * MS), "--stacks", "--from", "3ms")
    assert set(rep_json("info", trace.path)["events_by_type"]) == set(documented)
    assert {
        event["type"]: [key for key in list(event)[5:] if not key.endswith(("_name", "_status"))]
        for event in events
    } == documented


def test_dump_gives_the_same_rows_as_json_and_as_csv(trace, tmp_path):
    trace.switch(3 * MS, 0, 10, 0, flags="preempt|iowait", user_stack=["f", "main"])
    other = Trace(tmp_path / "other.sched", host="other")
    other.event(0, None, "cpu", id=3, state="online", core=-1)
    arguments = ["dump", trace.write(4 * MS), other.write(MS), "--stacks"]
    rows = list(csv.DictReader(io.StringIO(rep(*arguments, "--csv").stdout)))
    for row, event in zip(rows, rep_lines(*arguments), strict=True):
        cells = {k: ";".join(v) if isinstance(v, list) else v for k, v in event.items()}
        assert {k: v for k, v in row.items() if v} == {
            k: str(v) for k, v in cells.items() if v not in (None, "")
        }
    assert pick(rows[2:], "host", "user_stack", "core") == [
        ("test-host", "f;main", ""),
        ("other", "", "-1"),
    ]


def test_dump_filters_on_any_name_and_prints_the_name_of_the_time(trace):
    trace.event(3 * MS, 0, "rename", tid=10, name="later")
    trace.waking(4 * MS, 5, 11)
    path = trace.write(4 * MS)
    events = rep_lines("dump", path, "--name", "later")
    assert [event.get("thread_name") or event["next_name"] for event in events] == [
        "a",
        "a",
        "later",
    ]
    assert pick(rep_lines("dump", path, "-C", 5), "time_ns", "tid") == [(4 * MS, 11)]
    assert len(rep_lines("dump", path, "--type", "waking,rename", "--top", 2)) == 2
    assert [event["time_ns"] for event in rep_lines("dump", path, "--checkpoint", "-t", 11)] == [
        *(-1, -1, 4 * MS)
    ]


SAMPLE = SOURCE / "tests/golden/v1-chain.sched"


@pytest.mark.parametrize("command", ["check", "info"])
def test_an_unreadable_file_is_named_and_the_rest_are_still_read(command):
    bad = SOURCE / "spec/conformance/refused-tid.sched"
    result = rep(command, SAMPLE, bad, SAMPLE, "--json", status=1)
    assert bad.name in result.stderr
    assert len(result.stdout.splitlines()) == 2


def test_each_missing_stretch_counts_as_damage(tmp_path):
    file = Assembler().segment()
    for number in range(10):
        file.round((number + 1) * MS, tick(0, number * MS + 5, 300))
    chunks = file.close().chunks
    (tmp_path / "holes").write_bytes(b"".join(chunks[:6] + chunks[8:14] + chunks[16:-2]))
    assert len(rep_json("info", tmp_path / "holes")["damage"]) == 2


def test_the_checkpoint_is_filtered_like_the_events_and_leads_up_to_the_window():
    by_tid = rep("dump", SAMPLE, "--checkpoint", "-t", 1).stdout
    assert rep("dump", SAMPLE, "--checkpoint", "-p", 1).stdout == by_tid != ""
    whole = rep("dump", SAMPLE, "--checkpoint").stdout
    assert rep("dump", SAMPLE, "--checkpoint", "--from", "1s").stdout == whole


@pytest.mark.parametrize("folder", ["/sys/fs/cgroup", "/sys/fs/cgroup/", "/sys/fs/cgroup/*"])
def test_a_cgroup_may_be_given_by_its_folder(folder):
    expected = rep_json("threads", SAMPLE, "--cgroup", "/")
    assert rep_json("threads", SAMPLE, "--cgroup", folder) == expected
    assert expected["threads"]


def test_a_size_may_be_pasted_as_it_is_printed(tmp_path):
    rep("cut", SAMPLE, "--max-size", "1.25", "MiB", "-o", tmp_path / "cut.sched")
    assert rep("dump", tmp_path / "cut.sched").stdout == rep("dump", SAMPLE).stdout
