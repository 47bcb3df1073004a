"""A thread stays one thread, whatever it is called."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from support.captured import LIVES, events, record_lives, threads_by_tid
from support.live import need_program, record, truth_rows
from support.programs import rep, rep_json, run
from support.trace import MS

ODD_NAMES = [
    b"two words",
    b"line\nbreak",
    b"a;b",
    b"\"q'",
    b"\x1b[31m",
    b"k=v",
    b"<b>",
    b"\xff\xfe",
    b"",
]


def test_a_thread_that_is_not_the_leader_stays_itself_through_exec(path):
    truth = record_lives(path, "exec", "--no-stacks")
    leader, caller = truth["leader"]["tid"], truth["caller"]["tid"]
    assert truth["successor"]["tid"] == leader
    execs = [each["old_tid"] for each in events(path, "exec") if each["tid"] == leader]
    assert execs == [leader, caller]

    rows = [row for row in rep_json("threads", path)["threads"] if row["tgid"] == leader]
    assert sorted(row["name"] for row in rows) == ["leader", "successor"]
    (successor,) = (row for row in rows if row["name"] == "successor")
    assert successor["tid"] == leader
    assert successor["sleeping_ns"] >= 65 * MS
    assert successor["voluntary_switches"] >= truth["successor"]["voluntary"] + 10
    # The switches themselves never show a thread leaving a CPU under another tid unannounced.
    on_cpu = {}
    for event in events(path, "switch,exec"):
        if event["type"] == "switch":
            was = on_cpu.get(event["cpu"])
            assert was not in (leader, caller) or event["prev_tid"] == was
            on_cpu[event["cpu"]] = event["next_tid"]
        elif event["old_tid"] == caller:
            swapped = {leader: caller, caller: leader}
            on_cpu = {cpu: swapped.get(tid, tid) for cpu, tid in on_cpu.items()}


def test_odd_names_arrive_whole_and_stay_text(path):
    names = [os.fsdecode(name) for name in ODD_NAMES]
    output = record(path, "--no-stacks", command=[LIVES, "names", *names]).stdout
    tids = [row["tid"] for row in truth_rows(output)]
    threads = threads_by_tid(path)
    for tid, name in zip(tids, ODD_NAMES, strict=True):
        assert threads[tid]["name"] == name.decode() if name.isascii() else threads[tid]["name"]

    text = rep("threads", path, "-t", ",".join(map(str, tids)), binary=True).stdout
    assert len(text.splitlines()) == 1 + len(tids)
    assert all(byte >= 0x20 or byte == ord("\n") for byte in text)
    text.decode()


def test_no_byte_of_a_long_name_follows_a_short_one(path, tmp_path):
    zstd = need_program("zstd")
    program = shutil.copy(LIVES, tmp_path / "x")
    record(path, "--no-stacks", command=[program, "names", "ab"])
    stored = run(zstd, "-dc", path, binary=True).stdout
    assert stored.count(b"secret-nam") == stored.count(b"long-secret-nam") > 0


def test_a_kernel_thread_has_the_name_that_proc_gives(path):
    record(path, "--no-stacks", "-d", "10ms")
    recorded = {tid: row["name"] for tid, row in threads_by_tid(path).items()}
    long_names = {}
    for comm in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            name = comm.read_text(errors="replace").rstrip("\n")
            # To an ordinary worker's name, /proc adds what it last worked for.
            if len(name) > 15 and not re.match(r"kworker/u?\d", name):
                long_names[int(comm.parent.name)] = name
    both = long_names.keys() & recorded.keys()
    if not long_names:
        pytest.skip("no kernel thread here has a long name")
    assert both
    assert {tid: recorded[tid] for tid in both} == {tid: long_names[tid] for tid in both}
