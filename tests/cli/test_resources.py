"""Disks, limits, memory and steal, in `rep io`, findings and `why`, on synthetic traces."""

import pytest

from support.findings import findings, only
from support.programs import rep, rep_json
from support.stories import FSYNC, FUTEX, Stage, at
from support.trace import MS, SECOND, US

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
FAULT = ["io_schedule!scheduler", "filemap_fault", "do_user_addr_fault"]
READ = ["io_schedule!scheduler", "filemap_read", "__x64_sys_read"]
SWAP_IN = ["io_schedule!scheduler", "do_swap_page", "do_user_addr_fault"]
JOURNAL = ["__schedule!scheduler", "jbd2_log_wait_commit", "__x64_sys_fsync", "do_syscall_64"]
DIRTY = ["io_schedule_timeout!scheduler", "balance_dirty_pages", "__x64_sys_write"]
OVER_HIGH = ["schedule_timeout!scheduler", "mem_cgroup_handle_over_high"]
TURNS = range(10 * MS, 990 * MS, 10 * MS)


def request(stage, time_ns, name, ns, **fields):
    """It completes then, after a quarter of `ns` in the queue."""
    times = {"queue_us": ns // 4000, "device_us": ns * 3 // 4000}
    fields = {"device": "vda", "cgroup": "/", "op": "write", "bytes": 4 * KIB, **times, **fields}
    stage.trace.event(time_ns, stage.cpus.get(name, 0), "block", tid=stage.tids.get(name), **fields)


def waits_for_disk(stage, name, stack=FSYNC, ns=8 * MS, before=None, **fields):
    stage.alarm(0, name)
    for now in TURNS:
        if before:
            before(now - US)
        stage.sleep(now, name, state="D", flags="iowait", **at(stack, "commit"))
        request(stage, now + 8 * MS - US, name, ns, **fields)
        stage.run(now + 8 * MS, name)


def reclaim(stage, time_ns, name, ns=20 * US, kind="limit", **fields):
    if kind in ("limit", "high"):
        fields = {"cgroup": "/tight", "limit_bytes": 32 * MIB, **fields}
    fields = {"tid": stage.tids[name], "kind": kind, "duration_ns": ns, "bytes": 4 * KIB, **fields}
    stage.trace.event(time_ns, stage.cpus[name], "reclaim", **fields)


def paging(stage, available=GIB // 2, evicted=0, reread=0):
    sizes = {"available_bytes": available, "evicted_bytes": evicted, "reread_bytes": reread}
    stage.trace.event(995 * MS, None, "paging", total_bytes=GIB, **sizes)


def test_io_sums_requests_by_device_op_and_process(trace):
    stage = Stage(trace)
    stage.process("db", "db-writer")
    request(stage, 10 * MS, "db", 4 * MS, cgroup="/db")
    request(stage, 20 * MS, "db-writer", 8 * MS, cgroup="/db", bytes=MIB, flags="failed")
    request(stage, 30 * MS, None, 4 * MS, op="read", device="vdb", cgroup="/db/old")
    path = trace.write(SECOND)
    db, unknown = rep_json("io", path)["io"]
    assert db == {
        "device": "vda",
        "op": "write",
        "tgid": 100,
        "name": "db",
        "cgroup": "/db",
        "count": 2,
        "bytes": MIB + 4 * KIB,
        "queue_ns": 3 * MS,
        "device_ns": 9 * MS,
        "mean_queue_ns": 1500 * US,
        "mean_device_ns": 4500 * US,
        "max_ns": 8 * MS,
        "failed": 1,
    }
    assert (unknown["device"], unknown["tgid"], unknown["name"]) == ("vdb", None, None)

    def counts(*options):
        return [row["count"] for row in rep_json("io", path, *options)["io"]]

    assert counts("--from", "15ms") == [1, 1]
    assert counts("-t", 101) == counts("--cgroup", "/db/old") == [1]
    assert counts("--name", "none", "--cgroup", "/db") == []
    assert counts(path, "--by", "device") == [4, 2]


@pytest.mark.parametrize(
    ("other", "culprit"),
    [
        ({"bytes": 4 * MIB}, "backup"),
        ({"bytes": 4 * MIB, "device": "vdb"}, None),
        ({"bytes": 4 * KIB}, None),
        ({"bytes": 4 * MIB, "ns": 100 * US}, None),
    ],
    ids=["flood", "another disk", "an equal", "mostly idle"],
)
def test_only_whoever_fills_the_same_disk_is_blamed_and_is_then_no_victim(trace, other, culprit):
    stage = Stage(trace, "db", "backup")
    waits_for_disk(stage, "db")
    waits_for_disk(stage, "backup", **other)
    path = trace.write(SECOND)
    found = findings(path)
    (finding,) = (each for each in found if "db" in [v["name"] for v in each["victims"]])
    assert (finding["culprit"] or {}).get("name") == culprit
    assert finding["resource"]["device"] == "vda"
    if culprit:
        assert [victim["name"] for each in found for victim in each["victims"]] == ["db"]
        cause = "backup (pid 101) was filling vda, with 392 MiB of writes in 1.00 s."
        assert finding["text"].startswith(cause)
        assert "2.00 ms in the queue and 6.00 ms on the device" in finding["text"]
        assert rep_json("why", 1, path)["resource"]["filled_by"]["tgid"] == 101


@pytest.mark.parametrize(("cgroup", "cause"), [("/", "db ("), ("/batch", "Cgroup /batch was fill")])
def test_requests_of_no_known_thread_blame_only_a_cgroup(trace, cgroup, cause):
    stage = Stage(trace, "db")
    waits_for_disk(stage, "db")
    for now in TURNS:
        request(stage, now, None, 9 * MS, bytes=4 * MIB, cgroup=cgroup)
    finding = only(trace.write(SECOND), "io")
    assert finding["text"].startswith(cause)
    assert finding["culprit"] is None


def test_two_programs_behind_one_flood_are_one_finding(trace):
    stage = Stage(trace, "db", "queue", "backup")
    for name, size in (("db", KIB), ("queue", KIB), ("backup", 4 * MIB)):
        waits_for_disk(stage, name, bytes=size)
    assert {v["name"] for v in only(trace.write(SECOND), "io")["victims"]} == {"db", "queue"}


def test_a_flooder_with_its_victims_name_is_told_from_it(trace):
    stage = Stage(trace, "db", "copy")
    trace.event(-1, None, "rename", tid=101, name="db")
    waits_for_disk(stage, "db")
    waits_for_disk(stage, "copy", bytes=4 * MIB)
    finding = only(trace.write(SECOND), "io")
    assert (finding["culprit"]["tgid"], [v["tgid"] for v in finding["victims"]]) == (101, [100])


def test_a_lock_holders_disk_is_followed_to_its_filler(trace):
    stage = Stage(trace, "backup")
    stage.process("app", "flusher")
    stage.alarm(0, "app")
    stage.alarm(0, "flusher")
    stage.sleep(MS, "flusher", state="D", flags="iowait", **at(FSYNC, "flush_log"))
    stage.sleep(2 * MS, "app", **at(FUTEX, "pthread_mutex_lock@libc.so.6", "append"))
    request(stage, 300 * MS, "backup", 290 * MS, bytes=64 * MIB)
    request(stage, 301 * MS - US, "flusher", 299 * MS)
    stage.run(301 * MS, "flusher")
    stage.run(302 * MS, "app", by="flusher")
    (finding,) = findings(trace.write(SECOND))
    assert finding["culprit"]["name"] == "backup"
    assert [(victim["name"], victim["threads"]) for victim in finding["victims"]] == [("app", 2)]


def test_a_journals_commit_leads_to_its_threads_disk(trace):
    stage = Stage(trace, "db")
    stage.add("jbd2/vdb-8", flags="kernel")
    stage.alarm(0, "db")
    stage.alarm(0, "jbd2/vdb-8")
    stage.sleep(MS, "db", state="D", **at(JOURNAL, "commit"))
    request(stage, 200 * MS, "jbd2/vdb-8", 190 * MS, device="vdb")
    stage.run(201 * MS, "db", by="jbd2/vdb-8")
    finding = only(trace.write(SECOND), "io")
    assert (finding["resource"]["device"], finding["resource"]["journal_ns"]) == ("vdb", 200 * MS)
    assert (
        "100% of the waiting was spent on commits of the file system's journal" in finding["text"]
    )


@pytest.mark.parametrize(
    ("stack", "stage_key", "words"),
    [(DIRTY, "dirty_pages_ns", "dirtying pages"), (OVER_HIGH, "memory_high_ns", "memory.high of")],
)
def test_a_throttle_that_ends_by_a_timer_has_its_cause(trace, stack, stage_key, words):
    stage = Stage(trace, "app")
    stage.alarm(0, "app")
    request(stage, MS, "app", MS, flags="writeback")
    if stack is OVER_HIGH:
        reclaim(stage, 2 * MS, "app", kind="high")
    stage.sleep(3 * MS, "app", state="D", flags="iowait" * (stack is DIRTY), **at(stack, "save"))
    stage.alarm(203 * MS, "app")
    finding = only(trace.write(SECOND), "io")
    assert finding["resource"][stage_key] == 200 * MS
    assert words in finding["text"]


@pytest.mark.parametrize(
    ("limited_op", "request_ns", "kind"),
    [("read", 100 * US, "io_limit"), ("write", 100 * US, "device"), ("read", 7 * MS, "device")],
)
def test_a_limit_is_blamed_only_if_it_can_have_held_the_request(
    trace, limited_op, request_ns, kind
):
    stage = Stage(trace, "app")
    limit = {"tid": 100, "device": "vda", "cgroup": "/slow", "op": limited_op, "ops_per_s": 100}
    waits_for_disk(
        stage,
        "app",
        ns=request_ns,
        op="read",
        before=lambda now: trace.event(now, 0, "io_limit", **limit),
    )
    finding = only(trace.write(SECOND), "io")
    assert finding["resource"]["kind"] == kind
    cause = "Cgroup /slow was at its I/O limit for reading vda: 100 requests a second."
    assert finding["text"].startswith(cause) == (kind == "io_limit")


@pytest.mark.parametrize(
    ("stack", "reclaimed", "host", "kind"),
    [
        (FAULT, "limit", {"reread": MIB}, "memory_limit"),
        (FAULT, "limit", {}, "memory_limit"),
        (READ, "limit", {"reread": MIB}, "memory_limit"),
        (READ, "limit", {}, "device"),
        (FAULT, "host", {"reread": MIB}, "host_memory"),
        (FAULT, None, {"reread": MIB, "evicted": MIB, "available": 20 * MIB}, "host_memory"),
        (FAULT, None, {"reread": MIB, "evicted": MIB}, "device"),
        (SWAP_IN, "limit", {}, "memory_limit"),
        (SWAP_IN, None, {"evicted": MIB}, "host_memory"),
        (SWAP_IN, None, {"available": 20 * MIB}, "host_memory"),
        (SWAP_IN, None, {}, "swap"),
    ],
)
def test_faults_are_put_down_to_memory_only_for_evicted_pages(trace, stack, reclaimed, host, kind):
    stage = Stage(trace, "app")
    before = reclaimed and (lambda now: reclaim(stage, now, "app", kind=reclaimed))
    waits_for_disk(stage, "app", stack, op="read", before=before)
    paging(stage, **host)
    finding = only(trace.write(SECOND), "io")
    assert finding["resource"]["kind"] == kind
    if kind == "memory_limit":
        assert finding["text"].startswith("Cgroup /tight was at its memory limit of 32.0 MiB, so")


def test_faults_that_make_no_block_request_are_put_down_to_the_limit_too(trace):
    stage = Stage(trace, "app")
    stage.alarm(0, "app")
    for now in TURNS:
        reclaim(stage, now - US, "app")
        stage.sleep(now, "app", state="D", flags="iowait", **at(FAULT, "lookup"))
        stage.run(now + 8 * MS, "app")
    assert only(trace.write(SECOND), "io")["resource"]["kind"] == "memory_limit"


@pytest.mark.parametrize(
    ("kind", "resource"), [("limit", "memory_limit"), ("compaction", "compaction")]
)
def test_reclaim_is_not_running(trace, kind, resource):
    stage = Stage(trace, "app")
    stage.alarm(0, "app")
    for now in TURNS:
        reclaim(stage, now, "app", 4 * MS, kind)
    path = trace.write(SECOND)
    finding = only(path, "io")
    assert (finding["resource"]["kind"], finding["total_ns"]) == (resource, len(TURNS) * 4 * MS)
    causes = rep_json("why", path, "-t", 100, "--from", "100ms", "--to", "200ms")["causes"]
    assert {cause["kind"]: cause["ns"] for cause in causes} == {
        "running": 60 * MS,
        "memory": 40 * MS,
    }


def steal(trace, time_ns, ns, cpu=0):
    trace.event(time_ns, cpu, "steal", duration_ns=ns)


@pytest.mark.parametrize(
    ("cpu", "time_ns", "stolen_ns", "interrupt_ns"),
    [
        (0, 524 * MS, 23 * MS, None),
        (0, 528 * MS, 23 * MS, None),
        (0, 524 * MS, 10 * MS, 15 * MS),
        (1, 524 * MS, 23 * MS, 25 * MS),
        (0, 700 * MS, 23 * MS, 25 * MS),
    ],
)
def test_steal_is_taken_out_of_the_interrupt_it_fell_in(
    trace, cpu, time_ns, stolen_ns, interrupt_ns
):
    Stage(trace, "app", "other").alarm(0, "app")
    trace.event(500 * MS, 0, "irq_entry", irq=40, name="local_timer")
    trace.event(525 * MS, 0, "irq_exit", irq=40)
    steal(trace, time_ns, stolen_ns, cpu)
    trace.event(SECOND, None, "counter", kind="steal_ns", of_cpu=cpu, value=stolen_ns)
    found = findings(trace.write(2 * SECOND))
    assert [finding["worst_ns"] for finding in found] == [interrupt_ns] * bool(interrupt_ns)


@pytest.mark.parametrize(("each_ns", "count"), [(3 * MS, 1), (300 * US, 0)])
def test_steady_steal_is_a_finding_of_its_own(trace, each_ns, count):
    Stage(trace, "app").alarm(0, "app")
    for now in TURNS:
        steal(trace, now, each_ns)
    found = findings(trace.write(SECOND))
    assert [(f["kind"], f["total_ns"]) for f in found] == [("steal", len(TURNS) * each_ns)] * count


def test_a_lock_holder_whose_cpu_was_stolen_is_not_blamed_for_running(trace):
    stage = Stage(trace)
    stage.process("app", "holder")
    stage.alarm(0, "app")
    stage.alarm(0, "holder")
    stage.sleep(100 * MS, "app", **at(FUTEX, "pthread_mutex_lock@libc.so.6", "lookup"))
    steal(trace, 195 * MS, 90 * MS, cpu=1)
    stage.run(200 * MS, "app", by="holder")
    path = trace.write(SECOND)
    finding = only(path, "steal")
    assert finding["text"].startswith("The hypervisor took away")
    assert finding["culprit"] is None
    why = rep_json("why", path, "-t", 100, "--from", "100ms", "--to", "200ms")
    assert [(c["kind"], c["ns"]) for c in why["causes"]] == [
        ("steal", 90 * MS),
        ("running", 10 * MS),
    ]


@pytest.mark.parametrize("has_rival", [False, True])
def test_a_wait_for_a_stolen_cpu_blames_neither_idleness_nor_a_rival(trace, has_rival):
    stage = Stage(trace, "app")
    stage.add("rival", cpu=0)
    stage.alarm(0, "app")
    stage.nap(MS, 2 * MS, "app")
    stage.sleep(3 * MS, "app")
    if has_rival:
        stage.alarm(99 * MS, "rival")
    stage.wake(100 * MS, "app")
    steal(trace, 160 * MS, 58 * MS)
    trace.switch(160 * MS + US, 0, 101 * has_rival, 100)
    path = trace.write(SECOND)
    assert "app" in [victim["name"] for victim in only(path, "steal")["victims"]]
    assert "58.0 ms stolen by the hypervisor" in " ".join(rep("why", 1, path).stdout.split())


def test_redact_hides_devices_and_cgroups_and_keeps_the_finding(trace, tmp_path):
    stage = Stage(trace, "db", "backup")
    waits_for_disk(stage, "db", device="secret0")
    waits_for_disk(stage, "backup", device="secret0", cgroup="/secret", bytes=4 * MIB)
    rep("redact", trace.write(SECOND), "-o", tmp_path / "out.sched")
    assert "secret" not in rep("dump", tmp_path / "out.sched").stdout
    resource = only(tmp_path / "out.sched", "io")["resource"]
    assert (resource["device"], resource["filled_by"]["tgid"]) == ("device-1", 101)
