"""What real threads wait on, and who has it: tests/workloads/sleepers.c stages each scene."""

import os
import re
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.incident import unpacked
from support.live import (
    WORKLOADS,
    Recorder,
    background,
    need_program,
    need_root,
    record,
    wait_until,
)
from support.objects import sleeps
from support.programs import rep, rep_lines, run

# rec looks for holders within a share of a CPU, which an emulator uses up at once.
pytestmark = pytest.mark.timed

CLIENT_ADDRESS = "127.93.82.71"
HELD, NOBODY = True, False
CALLED = r"TCP 127\.0\.0\.1:\d+"
ACCEPTED = r"TCP connection #\d+ to this host's port \d+"

# The kind, flags and words of each scene's last sleep on such a kind, and whether "NAME+" holds it.
EXPECTED = {
    "plain_mutex": ("futex", "", "futex table_lock", HELD),
    "pi_mutex": ("futex", "", r"futex #\d+", HELD),
    "robust_mutex": ("futex", "", r"futex #\d+", HELD),
    "shared_mutex": ("futex", "", r"futex #\d+", HELD),
    "released": ("futex", "", "futex table_lock", HELD),
    "pi_released": ("futex", "", r"futex #\d+", HELD),
    "restarted": ("futex", "", "futex table_lock", HELD),
    "rwlock_read": ("futex", "", r"futex index_lock\+0x8", HELD),
    "rwlock_write": ("futex", "", r"futex index_lock\+0xc", HELD),
    "lookalike": ("futex", "", r"futex #\d+", NOBODY),
    "join": ("thread", "", "the end of a thread", HELD),
    "posix_lock": ("posix_lock", "write", "a lock on PATH", HELD),
    "ofd_lock": ("ofd_lock", "write", "a lock on PATH", HELD),
    "flock_queued": ("flock", "write", "a lock on PATH", HELD),
    "flock_passed": ("flock", "write", "a lock on PATH", HELD),
    "flock_freed": ("flock", "write", "a lock on PATH", HELD),
    "pipe_read": ("pipe", "read", r"pipe #\d+", HELD),
    "pipe_write": ("pipe", "write", "pipe PATH", HELD),
    "event_read": ("eventfd", "read shared", r"eventfd #\d+", HELD),
    "read_32_bit": ("pipe", "read", r"pipe #\d+", HELD),
    "tcp_asks": ("tcp", "read opened sent_last loopback", CALLED, HELD),
    "tcp6_asks": ("tcp", "read opened sent_last loopback", r"TCP \[::1\]:\d+", HELD),
    "unix_asks": ("unix", "read opened sent_last", "Unix socket unix_asks", HELD),
    "tcp_listens": ("tcp", "read opened loopback", CALLED, HELD),
    "tcp_write": ("tcp", "write opened sent_last loopback", CALLED, HELD),
    "tcp_serves": ("tcp", "read accepted loopback", ACCEPTED, HELD),
    "tcp_backlog0": ("tcp", "read loopback", ACCEPTED.replace(" to ", " at "), HELD),
    "unix_serves": ("unix", "read accepted", "Unix socket unix_serves", HELD),
    "tcp_accept": ("tcp", "accept", r"TCP port \d+", NOBODY),
    "tcp_connect": ("tcp", "connect opened loopback listener", CALLED, HELD),
    "unix_connect": ("unix", "connect opened", "Unix socket unix_connect", HELD),
    "udp_asks": ("udp", "read opened loopback listener", r"UDP 127\.0\.0\.1:\d+", HELD),
    "udp_serves": ("udp", "read loopback", r"UDP port \d+", HELD),
    "in_poll": ("tcp", "read opened loopback", CALLED, HELD),
    "in_select": ("tcp", "read opened loopback", CALLED, HELD),
    "in_epoll": ("tcp", "read opened loopback", CALLED, HELD),
    "poll_one": ("pipe", "read", r"pipe #\d+", HELD),
    "child_named": ("child", "", "a child", HELD),
    "child_only": ("child", "", "a child", HELD),
    "child_any": ("child", "", "a child", NOBODY),
}
SCENES = {*EXPECTED, "reused_fd", "read_faults", "on_disk"}
RELEASED = {"released", "pi_released", "flock_freed"}
MOVING = {*RELEASED, "restarted", "lookalike", "reused_fd", "on_disk"}
MOVING |= {"in_poll", "in_select", "in_epoll"}


def threads_of(session):
    """The name and state of each, by tid."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/task/*/stat"):
        with suppress(OSError):
            tid, name, rest = re.fullmatch(r"(\d+) \((.*)\) (.*)", stat.read_text(), re.S).groups()
            if int(rest.split()[3]) == session:
                found[int(tid)] = name, rest[0]
    return found


def hear(workload, count):
    """Waits for that many announcements, and then until all are asleep."""
    lines = [workload.stdout.readline().split() for _ in range(count)]
    assert all(line[1:] in ([], ["unavailable"]) for line in lines), lines
    wait_until(lambda: {s for _, s in threads_of(workload.pid).values()} <= set("SZ"), "sleep")
    return {line[0] for line in lines if line[1:]}


def has_read_owners(path):
    return "released+" in rep("dump", path, "--type", "object", status=None).stdout


def stage(folder, is_old, prefix=(), options=()):
    """The scenes begin before the recording if `is_old`, and otherwise during it."""
    path = folder / "trace.sched"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        recorder = None if is_old else stack.enter_context(Recorder(path, *options))
        workload = stack.enter_context(
            background(*prefix, WORKLOADS / "sleepers", cwd=folder, start_new_session=True, **pipes)
        )
        absent = hear(workload, len(SCENES))
        names = {tid: name for tid, (name, _) in threads_of(workload.pid).items()}
        locks, sockets = Path("/proc/locks").read_text(), run(need_program("ss"), "-tnpH").stdout
        recorder = recorder or stack.enter_context(Recorder(path, *options))
        if is_old:
            wait_until(lambda: has_read_owners(path), "rec to read the old sleepers' locks")
        print(file=workload.stdin, flush=True)
        hear(workload, len(MOVING))
        recorder.stop()
        with Recorder(folder / "after.sched", "-e", "sched,object", "--no-stacks"):
            pass
        workload.stdin.close()
    by_name = {name: [] for name in SCENES}
    for sleep in sleeps(path):
        by_name.get(names.get(sleep.tid), []).append(sleep)
    return SimpleNamespace(**locals())


@pytest.fixture(scope="module", params=["new", "old", "old in a container", "new in a container"])
def staged(request, tmp_path_factory):
    prefix = []
    if "container" in request.param:
        need_root()
        bring_up = 'ip link set lo up && exec "$0"'
        prefix = [need_program("unshare"), "-pfmn", "--kill-child", "sh", "-c", bring_up]
    options = ["-e", "sched,object", "--no-stacks"] if prefix else []
    return stage(tmp_path_factory.mktemp("objects"), "old" in request.param, prefix, options)


def test_each_sleeper_has_its_object_and_holder(staged):
    found, expected = {}, {}
    for name, (kind, flags, words, is_held) in EXPECTED.items():
        if name in staged.absent:
            continue
        # The inner tids of another process cannot be looked up afterwards.
        is_held &= not (name == "shared_mutex" and staged.is_old and bool(staged.prefix))
        words = words.replace("PATH", re.escape(str(staged.folder / name)))
        expected[name] = set(flags.split()), words, f"{name}+" if is_held else None
        for sleep in (each for each in staged.by_name[name] if each.kind == kind):
            seen = words if re.fullmatch(words, sleep.words) else sleep.words
            found[name] = sleep.flags - {"found"}, seen, staged.names.get(sleep.holder)
    assert staged.absent <= {"read_faults", "read_32_bit", "tcp6_asks"}
    assert found == expected


def test_only_a_release_counts_as_one(staged):
    locks = {name for name, (kind, *_) in EXPECTED.items() if kind == "futex" or "lock" in kind}
    last = {
        name: [each for each in staged.by_name[name] if each.kind != "pipe"][-1] for name in locks
    }
    assert {name for name, sleep in last.items() if sleep.released} == RELEASED
    wakings = rep_lines("dump", staged.path, "--type", "waking")
    assert {staged.names.get(each["tid"]) for each in wakings if each["object"]} - {
        None
    } == RELEASED
    assert all(last[name].released_ns == last[name].end_ns for name in RELEASED)
    assert len([each for each in staged.by_name["restarted"] if each.kind == "futex"]) >= 2


def test_a_call_that_waits_for_something_else_has_no_object(staged):
    assert staged.by_name["read_faults"] == []
    assert staged.by_name["reused_fd"][-1].kind == "pipe"
    after = {staged.names.get(sleep.tid) for sleep in sleeps(staged.folder / "after.sched")}
    assert "pipe_read" in after
    assert "reused_fd" not in after


def test_no_clients_address_is_stored(staged):
    assert CLIENT_ADDRESS.encode() not in unpacked(staged.path)
    assert b"127.0.0.1:" in unpacked(staged.path)
    rep("check", staged.path)


def test_a_files_waits_name_it_and_its_disk(staged):
    device = os.stat(staged.folder).st_dev
    block = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    files = [each for each in staged.by_name["on_disk"] if each.kind == "file"]
    if not block.exists():  # On tmpfs nothing waits, and an overlay hides its disk from us.
        own = [each.words for each in files if "page" not in each.flags]
        assert all(words.startswith(f"{staged.folder}/on_disk on ") for words in own)
        return
    disk = block.parent.name if (block / "partition").exists() else block.name
    words = f"{staged.folder}/on_disk on {disk}"
    assert {each.words for each in files if "page" not in each.flags} == {words}
    assert {"sync", "read", "page"} <= {
        f for each in files if each.words == words for f in each.flags
    }


def test_holders_agree_with_proc_locks_and_ss(staged):
    sleep = staged.by_name["posix_lock"][-1]
    number = re.search(rf"^(\d+): +-> .* {sleep.tid} ", staged.locks, re.M)[1]
    assert re.search(rf"^{number}: \w.* {sleep.holder} ", staged.locks, re.M)
    # By its inode, since old kernels do not list a waiter that queues behind another.
    inode = (staged.folder / "flock_queued").stat().st_ino
    granted = re.findall(rf"^\d+: FLOCK.* (\d+) \w+:\w+:{inode} ", staged.locks, re.M)
    assert granted == [str(staged.by_name["flock_queued"][-1].holder)]
    if not staged.prefix:
        sleep = staged.by_name["tcp_asks"][-1]
        called = re.escape(sleep.words.split()[1])
        port = re.search(rf":(\d+) +{called} .*pid={sleep.tid},", staged.sockets)[1]
        assert re.search(rf"{called} +\S+:{port} .*pid={sleep.holder},", staged.sockets)


def test_connections_that_reuse_addresses_have_numbers_of_their_own(path):
    record(path, "-e", "sched,object", "--no-stacks", command=[WORKLOADS / "connections", 10_000])
    rows = rep_lines("dump", path, "--type", "wait", "--name", "connections")
    numbers = [row["object"] for row in rows if {"opened", "read"} <= set(row["flags"])]
    assert len(set(numbers)) == len(numbers) > 100
