"""rep kwork and rep locks, and the time that interrupts take from threads and CPUs."""

import pytest

from support.programs import rep, rep_json, rep_lines
from support.tables import pick, table
from support.trace import Trace

NET_RX = 3
MUTEX_STACK = ["__mutex_lock!scheduler", "mutex_lock!scheduler", "pipe_write", "vfs_write"]
SPIN_STACK = ["queued_spin_lock_slowpath", "_raw_spin_lock!locking", "futex_wake"]


@pytest.fixture
def trace(trace):
    trace.thread(1, "one", running=True, cpu=0)
    trace.thread(2, "two", running=True, cpu=1)
    return trace


def irq(trace, start_ns, end_ns, cpu=0):
    trace.event(start_ns, cpu, "irq_entry", irq=9, name="eth0")
    trace.event(end_ns, cpu, "irq_exit", irq=9)


def softirq(trace, start_ns, end_ns, cpu=0):
    trace.event(start_ns, cpu, "softirq_entry", vector=NET_RX)
    trace.event(end_ns, cpu, "softirq_exit", vector=NET_RX)


def lock(trace, time_ns, address, flags=None, tid=1, cpu=0, context="task", **facts):
    """A begin if it has flags, and otherwise an end."""
    facts.update(tid=tid, lock=address, context=context)
    if flags is not None:
        facts = {"flags": flags, "owner_tid": None, **facts}
    trace.event(time_ns, cpu, "lock_end" if flags is None else "lock_begin", **facts)


def totals(*arguments):
    return {row["name"]: (row["count"], row["total_ns"]) for row in table("kwork", *arguments)}


def test_nested_time_counts_once(trace):
    trace.event(5, 0, "work_start", tid=1, work=1, name="flush")
    softirq(trace, 10, 50)
    irq(trace, 20, 30)
    trace.event(60, 0, "work_end", tid=1, work=1)
    path = trace.write(100)
    assert totals(path) == {"eth0": (1, 10), "NET_RX": (1, 30), "flush": (1, 15)}
    assert pick(table("kwork", path), "class", "cpu", "max_start_ns", "max_end_ns") == [
        ("softirq", 0, 10, 50),
        ("workqueue", 0, 5, 60),
        ("irq", 0, 20, 30),
    ]
    for command in ("threads", "cpus"):
        assert pick(table(command, path), "irq_ns", "softirq_ns") == [(10, 30), (0, 0)]
        clipped = table(command, path, "--from", "25ns", "--to", "40ns")
        assert pick(clipped, "irq_ns", "softirq_ns")[0] == (5, 10)


def test_latency_counts_from_the_first_raise_and_across_cpus(trace):
    trace.event(10, 0, "softirq_raise", vector=NET_RX)
    trace.event(15, 0, "softirq_raise", vector=NET_RX)
    softirq(trace, 20, 25)
    softirq(trace, 26, 27)
    irq(trace, 30, 31)
    trace.event(40, 0, "work_queue", tid=1, work=1, name="flush", context="task")
    trace.event(70, 1, "work_start", tid=2, work=1, name="flush")
    trace.event(75, 1, "work_end", tid=2, work=1)
    path = trace.write(100)
    assert totals(path, "--latency") == {"NET_RX": (1, 10), "flush": (1, 30)}
    assert "Hard interrupts have no latency" in rep("kwork", path, "--latency").stderr
    assert pick(rep_lines("kwork", path, "--events"), "name", "latency_ns", "queuer_tid") == [
        ("NET_RX", 10, 1),
        ("NET_RX", None, None),
        ("eth0", None, None),
        ("flush", 30, 1),
    ]
    for options in (["--work", "NET*"], ["--class", "softirq"], ["--name", "NET_RX"]):
        assert set(totals(path, *options)) == {"NET_RX"}
    assert set(totals(path, "-t", 2)) == set(totals(path, "-C", 1)) == {"flush"}


def test_an_item_may_sleep_and_move(trace):
    trace.event(10, 0, "work_start", tid=1, work=1, name="flush")
    trace.switch(20, 0, 1, 0, "D")
    irq(trace, 30, 35)
    trace.switch(70, 1, 2, 1)
    trace.event(75, 1, "work_end", tid=1, work=1)
    assert totals(trace.write(100))["flush"] == (1, 15)


def test_a_preempted_softirq_stays_with_its_thread(trace):
    softirq(trace, 10, 70)
    trace.switch(20, 0, 1, 3, "R", flags="preempt")
    softirq(trace, 30, 33)
    trace.switch(60, 0, 3, 1)
    assert pick(table("kwork", trace.write(100)), "count", "total_ns", "max_ns") == [(2, 23, 20)]


def test_an_item_inside_a_softirq(trace):
    softirq(trace, 10, 50)
    trace.event(20, 0, "work_start", tid=1, work=1, name="bottom_half")
    trace.event(45, 0, "work_end", tid=1, work=1)
    path = trace.write(100)
    assert totals(path) == {"NET_RX": (1, 15), "bottom_half": (1, 25)}
    assert table("cpus", path)[0]["softirq_ns"] == 40


def test_nothing_is_paired_across_a_gap(trace):
    irq(trace, 10, 90)
    irq(trace, 10, 15, cpu=1)
    lock(trace, 5, 1, "spin")
    trace.lost(12, 0, 50, classes="irq|lock", cause="shed")
    lock(trace, 95, 1)
    path = trace.write(100)
    assert pick(table("kwork", path), "cpu", "total_ns") == [(1, 5)]
    assert table("cpus", path)[0]["irq_ns"] == 2
    assert table("locks", path) == []


def test_an_interrupt_counts_until_a_gap_of_any_cpu(trace):
    softirq(trace, 10, 90)
    trace.lost(30, None, 5, classes="sched|softirq")
    assert table("threads", trace.write(100), "-t", 1)[0]["softirq_ns"] == 20


def test_a_wakeup_in_an_interrupt_is_not_the_bystanders(trace):
    trace.thread(3, "woken")
    softirq(trace, 10, 50)
    trace.waking(20, 0, 3, 1, context="softirq")
    rows = table("wakeups", trace.write(100))
    assert pick(rows, "context", "waker_tid", "source") == [("softirq", None, "NET_RX")]


@pytest.fixture
def contended(trace):
    lock(trace, 5, 9)  # An end with no begin.
    lock(trace, 10, 1, "mutex|spin", kernel_stack=MUTEX_STACK)
    lock(trace, 20, 1, "mutex", kernel_stack=MUTEX_STACK, owner_tid=2)
    lock(trace, 30, 2, "spin", context="hardirq", kernel_stack=SPIN_STACK, name="rq_lock")
    lock(trace, 33, 2, context="hardirq")
    lock(trace, 50, 1)
    lock(trace, 60, 3, "mutex", tid=2, cpu=1, kernel_stack=MUTEX_STACK, user_stack=["write"])
    lock(trace, 66, 3, tid=2, cpu=1)
    lock(trace, 70, 4, "read", tid=2, cpu=1, kernel_stack=["down_read", "fault"])
    return trace.write(100)


def test_locks_by_caller(contended):
    keys = ("type", "caller", "count", "total_ns", "min_ns", "max_ns", "owner_name", "unfinished")
    assert pick(table("locks", contended), *keys) == [
        ("mutex", "pipe_write", 2, 46, 6, 40, "two", 0),
        ("spinlock", "futex_wake", 1, 3, 3, 3, None, 0),
        ("rwsem:R", "fault", 0, 0, 0, 0, None, 1),
    ]


def test_locks_by_thread_lock_and_stack(contended):
    by_thread = table("locks", contended, "--by", "thread")
    assert pick(by_thread, "tid", "name", "total_ns") == [(1, "one", 43), (2, "two", 6)]
    by_lock = table("locks", contended, "--by", "lock", "--top", 3)
    assert pick(by_lock, "lock_id", "lock") == [(1, None), (3, None), (2, "rq_lock")]
    by_stack = table("locks", contended, "--by", "stack", "--name", "two")[0]
    assert (by_stack["user"], by_stack["kernel"][-1]) == (["write"], "vfs_write")


def test_a_reader_that_holds_a_lock_is_known_by_whom_it_wakes(trace):
    trace.thread(3, "three", running=True, cpu=2)
    for tid in (2, 3):
        lock(trace, 10, 1, "write", tid=tid, cpu=tid - 1)
        trace.switch(11, tid - 1, tid, 0, "D")
    for tid, time_ns in ((2, 80), (3, 90)):
        trace.waking(time_ns, tid - 2, tid, tid - 1)
        trace.switch(time_ns + 1, tid - 1, 0, tid)
        lock(trace, time_ns + 2, 1, tid=tid, cpu=tid - 1)
    rows = table("locks", trace.write(100), "--by", "thread")
    assert pick(rows, "name", "owner_name", "owner_inferred") == [
        ("three", "one", True),
        ("two", "one", True),
    ]


def test_a_spinlock_at_a_semaphores_address_is_its_own_wait(trace):
    lock(trace, 10, 1, 0)
    lock(trace, 20, 1, "spin")
    lock(trace, 22, 1)
    lock(trace, 50, 1)
    rows = table("locks", trace.write(100))
    assert pick(rows, "type", "total_ns") == [("semaphore", 40), ("spinlock", 2)]


@pytest.mark.parametrize("command", ["kwork", "locks", "stacks --on-cpu"])
def test_a_class_that_is_absent_is_named(tmp_path, command):
    path = Trace(tmp_path / "t.sched", classes="sched").write(100)
    assert "not recorded" in rep(*command.split(), path).stderr


def sample_softirqs(trace, start_ns, end_ns):
    length = {"duration_ns": end_ns - start_ns}
    trace.event(start_ns, 0, "sampled", flags="softirqs", **length)
    trace.event(start_ns, 0, "lost", count=0, classes="softirq", cause="shed", **length)


def test_skipped_softirqs_count_in_totals_and_are_marked(trace):
    softirq(trace, 100, 200)
    sample_softirqs(trace, 1000, 5000)
    softirq(trace, 1100, 1400)
    trace.event(3000, 0, "softirq_skipped", vector=NET_RX, count=8, duration_ns=1600)
    path = trace.write(9000)
    keys = "count", "estimated_count", "total_ns", "mean_ns", "max_ns"
    assert pick(table("kwork", path), *keys) == [(10, 8, 2000, 200, 300)]
    assert pick(table("cpus", path, "-C", 0), "softirq_ns") == [(2000,)]
    assert pick(table("threads", path, "-t", 1), "softirq_ns") == [(2000,)]
    for command in ("kwork", "cpus", "threads"):
        assert rep(command, path).stderr.endswith("from samples: time in short softirqs.\n")
    assert not rep("kwork", path, "--to", "900ns").stderr
    assert "Nothing lost" in rep("info", path).stdout


DELIVERY = ["try_to_wake_up", "tcp_v4_rcv", "process_backlog", "net_rx_action", "handle_softirqs"]


@pytest.mark.parametrize(
    ("facts", "has_sender"),
    [
        ({"flags": "net_rx|sent"}, True),
        ({"flags": "net_rx"}, False),
        ({"kernel_stack": [*DELIVERY, "__local_bh_enable_ip", "__dev_queue_xmit"]}, True),
        ({"kernel_stack": [*DELIVERY, "irq_exit_rcu", "asm_common", "__dev_queue_xmit"]}, False),
        ({"kernel_stack": [*DELIVERY, "__local_bh_enable_ip", "release_sock"]}, False),
        ({"kernel_stack": ["igb_poll", *DELIVERY[3:], "__dev_queue_xmit"]}, False),
    ],
)
def test_a_waking_in_a_skipped_softirq_names_only_a_true_sender(trace, facts, has_sender):
    trace.switch(100, 1, 2, 0)
    sample_softirqs(trace, 1000, 9_000_000)
    trace.waking(5_000_000, 0, 2, 1, context="softirq", **facts)
    trace.switch(5_000_100, 1, 0, 2)
    path = trace.write(9_000_000)
    assert "NET_RX" in rep("wakeups", path).stdout
    assert (
        "one" in {cause["name"] for cause in rep_json("why", path, "-t", 2)["causes"]}
    ) == has_sender
