"""Block requests, limits, reclaim and steal time, against the kernel's own counts."""

import os
import re
import time
from collections import Counter
from pathlib import Path

import pytest

from support.disks import IoCgroup, limit_hits, own_disk, steal_ns
from support.live import Cgroup, Recorder, background
from support.programs import rep_json, rep_lines, run

MIB = 1 << 20


@pytest.fixture(scope="module")
def disk():
    with own_disk() as disk:
        dd(f"of={disk.folder}/data", "if=/dev/zero", "bs=1M", "count=24", "oflag=direct")
        yield disk


@pytest.fixture
def path(tmp_path):
    """A guest's trace must stay off the disk whose requests are counted."""
    if not os.environ.get("SCHEDREC_GUEST"):
        yield tmp_path / "a.sched"
        return
    path = Path("/dev/shm/a.sched")
    yield path
    path.unlink(missing_ok=True)


def dd(*words, prefix=()):
    """Returns its pid."""
    with background(*prefix, "dd", "status=none", *words) as process:
        assert process.wait() == 0
    return process.pid


def events(path, kind):
    return rep_lines("dump", path, "--type", kind)


def test_block_requests_add_up_to_diskstats_and_io_stat(disk, path):
    data = disk.folder / "data"
    with IoCgroup() as group:
        # Version 1 counts only on a disk that has some limit.
        group.limit(disk, "read", "bps", 1 << 40)
        run("sync", "-f", data)
        with Recorder(path, "-e", "block", "--no-stacks"):
            before = disk.stats()
            direct = (f"if={data}", "of=/dev/null", "bs=64k", "iflag=direct")
            reader = dd(*direct, "count=300", prefix=group.prefix)
            writer = dd("if=/dev/zero", f"of={data}.new", "bs=4k", "count=20", "oflag=dsync")
            dirtier = dd("if=/dev/zero", f"of={data}.lazy", "bs=1M", "count=3")
            run("sync", "-f", data)
            after = disk.stats()
        assert group.bytes_of(disk, "read") == 300 * 65536
    rows = [row for row in rep_json("io", path)["io"] if row["device"] == disk.name]
    for op, ops in (("read", ["read"]), ("write", ["write", "flush"])):
        own = [row for row in rows if row["op"] in ops]
        count, size, ms = (new - old for new, old in zip(after[op], before[op], strict=True))
        assert (sum(row["count"] for row in own), sum(row["bytes"] for row in own)) == (count, size)
        ours_ms = sum(row["queue_ns"] + row["device_ns"] for row in own) / 1e6
        assert ours_ms == pytest.approx(ms, rel=0.5, abs=2 + count * 0.02)
    written = {(row["tgid"], row["op"]): row for row in rows}
    assert written[reader, "read"]["bytes"] == 300 * 65536
    assert (written[reader, "read"]["cgroup"], written[reader, "read"]["name"]) == (
        group.name,
        "dd",
    )
    assert written[writer, "write"]["bytes"] >= 20 * 4096
    assert written[dirtier, "write"]["bytes"] == 3 * MIB


@pytest.mark.parametrize(
    ("op", "unit", "rate"),
    [("read", "bps", 4 * MIB), pytest.param("write", "iops", 40, marks=pytest.mark.slow)],
)
def test_a_sleep_behind_an_io_limit_names_it(disk, path, op, unit, rate):
    data = disk.folder / "data"
    words = [f"if={data}", "of=/dev/null", "iflag=direct"]
    if op == "write":
        words = ["if=/dev/zero", f"of={data}", "oflag=direct", "conv=notrunc"]
    with IoCgroup() as group, IoCgroup(group) as child:
        group.limit(disk, op, unit, rate)
        # Only version 2 hands a limit down.
        prefix = (child if group.version == 2 else group).prefix
        with Recorder(path, "-e", "sched,block", "--no-stacks"):
            limited = dd(*words, "bs=64k", "count=32", prefix=prefix)
            dd(*words, "bs=64k", "count=32")
    fields = ("tid", "device", "cgroup", "op", "bytes_per_s", "ops_per_s")
    found = {tuple(event[field] for field in fields) for event in events(path, "io_limit")}
    rates = (rate, 0) if unit == "bps" else (0, rate)
    assert {row for row in found if row[1] == disk.name} == {
        (limited, disk.name, group.name, op, *rates)
    }


@pytest.mark.parametrize("kind", ["limit", pytest.param("high", marks=pytest.mark.inside_guest)])
def test_reclaim_names_the_cgroup_and_its_limit(disk, path, kind):
    data = disk.folder / "data"
    dd(f"if={data}", "iflag=nocache", "count=0")
    with Cgroup("memory") as group:
        if kind == "high":
            (group.directory / "memory.high").write_text(str(8 * MIB))
        else:
            group.set_memory_limit(8 * MIB)
        with Recorder(path, "-e", "memory", "--no-stacks"):
            reader = dd(f"if={data}", "of=/dev/null", "bs=64k", prefix=group.prefix)
        hits = limit_hits(group, "high" if kind == "high" else "max")
        stolen = re.search(r"(?m)^pgsteal (\d+)", (group.directory / "memory.stat").read_text())
    own = [event for event in events(path, "reclaim") if event["tid"] == reader]
    facts = {(event["kind"], event["cgroup"], event["limit_bytes"]) for event in own}
    assert facts == {(kind, group.name, 8 * MIB)}
    reclaimed = sum(event["bytes"] for event in own)
    assert reclaimed >= 15 * MIB
    # Pages that were read ahead can go unused and be read again. Only version 2 counts them.
    if stolen:
        assert reclaimed == pytest.approx(int(stolen[1]) * os.sysconf("SC_PAGESIZE"), rel=0.05)
    else:
        assert reclaimed <= 32 * MIB
    # The kernel counts each failed charge, and some go on without reclaim: many in version 1.
    least = hits if kind == "high" else hits * 0.95 if group.version == 2 else hits / 4
    assert least <= len(own) <= hits


@pytest.mark.inside_guest
def test_each_reclaim_that_ftrace_sees_is_recorded(disk, path):
    data = disk.folder / "data"
    dd(f"if={data}", "iflag=nocache", "count=0")
    instance = Path("/sys/kernel/tracing/instances/reclaim")
    instance.mkdir()
    try:
        (instance / "set_event").write_text("mm_vmscan_memcg_reclaim_begin")
        with Cgroup("memory") as group, Recorder(path, "-e", "memory", "--no-stacks"):
            group.set_memory_limit(8 * MIB)
            reader = dd(f"if={data}", "of=/dev/null", "bs=64k", prefix=group.prefix)
        traced = (instance / "trace").read_text().count(f" dd-{reader} ")
    finally:
        instance.rmdir()
    assert sum(event["tid"] == reader for event in events(path, "reclaim")) == traced > 0


def test_steal_adds_up_to_proc_stat(path):
    outer = steal_ns()
    with Recorder(path, "-e", "sched", "--no-stacks"):
        inner = steal_ns()
        time.sleep(0.3)
        least = {cpu: ns - inner[cpu] for cpu, ns in steal_ns().items()}
    most = {cpu: ns - outer[cpu] for cpu, ns in steal_ns().items()}
    ours = Counter()
    for event in events(path, "steal"):
        ours[event["cpu"]] += event["duration_ns"]
    # The file counts in steps of 10 ms, and an idle CPU's time goes into it only as that wakes.
    assert all(least[cpu] - 30e6 <= ours[cpu] <= most[cpu] + 30e6 for cpu in most), (ours, most)
