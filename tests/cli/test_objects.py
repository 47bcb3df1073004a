"""What each sleep waited on: through the replay, checkpoints, cut, dump, info and redact."""

import random

import pytest

from support import spec_reader
from support.incident import unpacked
from support.objects import sleeps
from support.programs import rep, rep_json, rep_lines
from support.readers import pprof_rows
from support.trace import MS, an_object

MUTEX = an_object("futex", 1, holder=3)


@pytest.fixture
def three(trace):
    trace.cpus(0, 1, 2, idle=False)
    for tid in (1, 2, 3):
        trace.thread(tid, f"t{tid}", cpu=tid - 1, running=True)
    return trace


def wake(trace, ms, tid, **fields):
    trace.waking(ms * MS, 2, tid, 3, target_cpu=tid - 1, **fields)
    trace.switch(ms * MS + 1, tid - 1, 0, tid)


def spans(path, from_ns=0):
    return [(s.start_ns // MS, s.end_ns // MS, s.tid, s.holder) for s in sleeps(path, from_ns)]


def test_a_wait_stands_only_for_flagged_sleeps(three):
    three.switch(1 * MS, 0, 1, 0, on=MUTEX)
    wake(three, 2, 1)
    three.switch(3 * MS, 0, 1, 0)
    wake(three, 4, 1)
    three.switch(5 * MS, 0, 1, 0, flags="object")
    wake(three, 6, 1)
    three.switch(7 * MS, 0, 1, 0, flags="object|preempt")
    three.switch(7 * MS, 1, 2, 0, flags="object")
    assert spans(three.write(9 * MS)) == [(1, 2, 1, 3), (5, 6, 1, 3)]


@pytest.mark.parametrize("classes, count", [("object", 1), ("sched", 1), ("irq", 2)])
def test_a_gap_may_hide_a_newer_wait(three, classes, count):
    three.switch(1 * MS, 0, 1, 0, on=MUTEX)
    wake(three, 2, 1)
    three.lost(3 * MS, 1, 10, classes=classes)
    three.switch(5 * MS, 0, 1, 0, flags="object")
    assert len(spans(three.write(9 * MS))) == count


def test_a_holder_has_the_lock_only_until_it_wakes_any_waiter(three):
    three.switch(1 * MS, 0, 1, 0, on=MUTEX)
    three.switch(2 * MS, 1, 2, 0, on=MUTEX)
    wake(three, 3, 1)
    three.switch(4 * MS, 0, 1, 0, flags="object")
    wake(three, 5, 1, flags="released")
    found = [(s.tid, s.released_ns, s.released) for s in sleeps(three.write(9 * MS))]
    assert found == [(1, -1, False), (2, 5 * MS, False), (1, 5 * MS, True)]


def test_a_new_owner_shows_that_the_old_one_let_go(three):
    three.switch(1 * MS, 0, 1, 0, on=MUTEX)
    three.switch(2 * MS, 2, 3, 0, on=an_object("futex", 1, holder=2))
    assert [s.released_ns for s in sleeps(three.write(9 * MS))] == [2 * MS, -1]


def test_a_file_has_many_holders_at_once(three):
    three.switch(1 * MS, 0, 1, 0, on=an_object("posix_lock", 1, holder=3))
    three.switch(2 * MS, 2, 3, 0, on=an_object("posix_lock", 1, holder=2))
    assert [s.released_ns for s in sleeps(three.write(9 * MS))] == [-1, -1]


def test_a_thread_that_has_exited_holds_nothing(three):
    three.switch(1 * MS, 2, 3, 0, state="X")
    three.switch(2 * MS, 0, 1, 0, on=MUTEX)
    assert spans(three.write(9 * MS)) == [(2, 9, 1, 0)]


def test_a_read_that_faults_does_not_wait_for_its_file(three):
    fault = ["io_schedule", "do_swap_page", "handle_mm_fault", "vfs_read"]
    three.switch(MS, 0, 1, 0, state="D", kernel_stack=fault, on=an_object("file", 1, flags="read"))
    three.switch(MS, 1, 2, 0, state="D", kernel_stack=fault, on=an_object("file", 2, flags="page"))
    assert [s.tid for s in sleeps(three.write(9 * MS))] == [2]


def test_objects_survive_a_seek_and_a_cut(three, tmp_path):
    three.thread(4, "old", on=an_object("flock", 5, holder=3, name="/run/x.lock"))
    three.switch(1 * MS, 0, 1, 0, on=an_object("pipe", 2))
    three.event(2 * MS, None, "object", tid=1, object=2, holder_tid=3)
    three.event(2 * MS, None, "object", tid=4, object=2, holder_tid=1)
    three.switch(1 * MS, 1, 2, 0)
    wake(three, 3, 2, ready=an_object("eventfd", 7))
    three.switch(4 * MS, 1, 2, 0)
    three.end_round(10 * MS, new_segment=True)
    wake(three, 12, 1)
    wake(three, 13, 2, flags="ready")
    three.switch(14 * MS, 0, 1, 0, flags="object")
    path, cut = three.write(20 * MS), tmp_path / "cut.sched"
    expected = [(10, 12, 1, 3), (10, 13, 2, 0), (10, 20, 4, 3), (14, 20, 1, 3)]
    assert spans(path, 11 * MS) == expected
    rep("cut", path, "--from", "10ms", "-o", cut)
    assert [(a + 10, b + 10, *rest) for a, b, *rest in spans(cut)] == expected
    assert sleeps(cut)[2].words == "a lock on /run/x.lock"


@pytest.mark.parametrize("released, holder", [(1, 0), (2, 3)])
def test_a_checkpoint_does_not_keep_a_holder_that_let_go(three, tmp_path, released, holder):
    three.switch(1 * MS, 0, 1, 0, on=MUTEX)
    three.switch(2 * MS, 1, 2, 0, on={**MUTEX, "object": released})
    wake(three, 3, 2, flags="released", object=released)
    three.switch(4 * MS, 1, 2, 0, on=an_object("futex", 9, holder=3))
    for ms in (10, 20):
        three.end_round(ms * MS, new_segment=True)
    path, cut = three.write(30 * MS), tmp_path / "cut.sched"
    rep("cut", path, "--from", "25ms", "-o", cut)
    assert spans(path, 25 * MS) == [(20, 30, 1, holder), (20, 30, 2, 3)]
    assert spans(cut) == [(0, 5, 1, holder), (0, 5, 2, 3)]


@pytest.mark.parametrize(
    "kind, fields, words",
    [
        ("futex", {}, "futex #7"),
        ("futex", {"name": "table_lock"}, "futex table_lock"),
        ("pipe", {}, "pipe #7"),
        ("unix", {"name": "/run/db.sock"}, "Unix socket /run/db.sock"),
        ("tcp", {"name": "[::1]:80", "port": 5, "flags": "opened"}, "TCP [::1]:80"),
        ("tcp", {"port": 80, "flags": "accepted"}, "TCP connection #7 to this host's port 80"),
        ("tcp", {"port": 80, "flags": "accept"}, "TCP port 80"),
        ("file", {"name": "/data/wal", "device": "vda"}, "/data/wal on vda"),
        ("file", {"device": "vda"}, "file #7 on vda"),
    ],
)
def test_words(three, kind, fields, words):
    three.switch(MS, 0, 1, 0, on=an_object(kind, 7, **fields))
    assert [s.words for s in sleeps(three.write(2 * MS))] == [words]


def test_dump_agrees_with_the_second_reader_and_info_lists_the_names(three):
    three.switch(MS, 0, 1, 0, on=an_object("file", 1, name="/a", device="vda", flags="sync"))
    three.switch(MS, 1, 2, 0)
    wake(three, 2, 2, ready=an_object("tcp", 2, holder=3, name="10.1.1.1:80", port=4))
    three.switch(3 * MS, 1, 2, 0, on=MUTEX)
    three.event(4 * MS, None, "object", tid=2, object=1, holder_tid=None, name="big_lock")
    path = three.write(9 * MS)
    second = list(spec_reader.Reader(path.read_bytes()).events())
    dumped = rep_lines("dump", path, "--stacks")
    assert len(second) == len(dumped)
    for row, event in zip(dumped, second):
        assert event.items() <= row.items()
    assert [row["holder_name"] for row in dumped if row["type"] == "ready"] == ["t3"]
    held = rep_json("info", path)["identifying"]
    for sort in ("waited_paths", "peer_addresses", "variable_names", "device_names"):
        assert held[sort] == 1


def test_no_name_survives_redaction_and_each_translates_back(three, tmp_path):
    rng = random.Random(15)
    shapes = "/{0}/{0} {0} @{0} @{0}:80 {0}/{0} .../{0} 10.{1}:443 [{2}::1]:443 {1}:{3} {3}"
    secrets = ["SECRET", "123.231.99", "fd12:beef", "31415926"]
    for number in range(1, 200):
        name = rng.choice(shapes.split()).format(f"SECRET{number}", *secrets[1:])
        kind = rng.choice(spec_reader.OBJECT_KINDS.split())
        on = an_object(kind, number, name=name, device=f"SECRET-{number % 3}")
        three.switch(2 * number * MS, 0, 1, 0, on=rng.choice([on, None, {**on, "name": None}]))
        three.event(2 * number * MS, None, "object", tid=1, object=number, name=name)
        wake(three, 2 * number + 1, 1, ready=on)
    path, public, names = three.write(500 * MS), tmp_path / "public.sched", tmp_path / "names"
    rep("redact", path, "--map", names, "-o", public)
    assert not [word for word in secrets if word.encode() in unpacked(public)]
    assert b"address-1:443" in unpacked(public)
    words = "\n".join(s.words for s in sleeps(public))
    revealed = rep("redact", "--reveal", names, input=words).stdout
    assert revealed == "\n".join(s.words for s in sleeps(path))


def test_pprof_labels_samples_with_their_objects(three, tmp_path):
    three.switch(MS, 0, 1, 0, on=an_object("flock", 1, holder=3, name="/run/x.lock"))
    three.switch(5 * MS, 1, 2, 0)
    path, out = three.write(9 * MS), tmp_path / "out"
    rep("export", path, "--format", "pprof", "-o", out)
    assert pprof_rows(out, "-tagfocus=object=x.lock")["[no stack]"][0] == 8 * MS


@pytest.mark.parametrize(("holder", "idle"), [(3, False), (None, True)])
def test_a_futex_that_fills_the_trace_is_not_idle_if_it_has_an_owner(three, holder, idle):
    three.thread(4, "old", on=an_object("futex", 1, holder=holder))
    (row,) = rep_json("stacks", three.write(9 * MS), "-t", 4)["stacks"]
    assert row["idle"] == idle
