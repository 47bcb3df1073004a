"""Convoys, retried locks and deadlocks, each beside the healthy schedule that is most like it."""

import pytest

from support import stories
from support.findings import findings, only, who
from support.harms import KILL, convoy, locked_up, mutex
from support.programs import rep, rep_json
from support.stories import EPOLL, FUTEX, Stage, at
from support.trace import MS, SECOND, US, an_object

FLOCK = ["locks_lock_inode_wait", "__x64_sys_flock"]
GIL = ("pthread_cond_timedwait@libc.so.6", "PyEval_RestoreThread", "_PyEval_EvalFrameDefault")


@pytest.mark.parametrize("hold_ns", [200 * US, 2 * MS, 10 * MS])
def test_a_convoy_is_one_finding_with_the_time_of_all_its_threads(trace, hold_ns):
    path = convoy(Stage(trace), hold_ns)
    finding = only(path, "lock")
    assert finding["victims"][0]["threads"] == 8
    assert finding["total_ns"] == pytest.approx(7 * SECOND, rel=0.01)
    assert finding["text"].startswith("A convoy: one thread after another of app (pid 100) was")
    assert finding["culprit"]["stack"][0] == "rehash"
    assert len(rep("why", path, "--name", "app").stdout.splitlines()) < 12


def test_the_gil_is_known_by_its_frames(trace):
    assert (
        "waited for the GIL in Python code"
        in only(convoy(Stage(trace), 2 * MS, lock=GIL), "lock")["text"]
    )


def test_one_thread_that_loses_most_is_not_hidden_by_longer_waits_of_others(trace):
    stage = Stage(trace)
    pairs = [("loser", 50 * MS, 90)] + [(f"other-{index}", 60 * MS, 1) for index in range(8)]
    for name, length_ns, count in pairs:
        stage.process(name, f"{name}-holder")
        stage.alarm(0, name)
        stage.alarm(0, f"{name}-holder")
        for now in range(MS, count * 55 * MS, 55 * MS):
            stage.sleep(now, name, **mutex("lookup"))
            stage.run(now + length_ns, name, by=f"{name}-holder")
            stage.nap(now + length_ns + US, now + length_ns + MS, name)
    trace.lines.sort(key=lambda line: int(line.split()[0]))
    found = findings(trace.write(5 * SECOND))
    assert len(found) == 9
    assert (found[0]["name"], found[0]["total_ns"], found[0]["count"]) == ("loser", 4500 * MS, 90)


def test_two_locks_in_processes_of_one_name_are_two_findings(trace):
    stage = Stage(trace)
    for index in (0, 1):
        waiter, holder = f"waiter-{index}", f"holder-{index}"
        stage.process(waiter, holder)
        for name in (waiter, holder):
            trace.event(index * 300 * MS, None, "rename", tid=stage.tids[name], name="python3")
    for index in (0, 1):
        waiter, holder, now = f"waiter-{index}", f"holder-{index}", (index * 300 + 1) * MS
        stage.alarm(now, waiter)
        stage.alarm(now, holder)
        stage.sleep(now + MS, waiter, **mutex("lookup"))
        stage.nap(now + MS, now + 200 * MS, holder, "compact")
        stage.run(now + 201 * MS, waiter, by=holder)
    found = findings(trace.write(SECOND))
    assert [(f["culprit"]["tgid"], [v["tgid"] for v in f["victims"]]) for f in found] == [
        (100, [100]),
        (102, [102]),
    ]


def test_a_retried_lock_is_one_wait_at_its_whole_length(trace):
    stage = Stage(trace)
    stage.process("index", "janitor")
    stage.alarm(0, "index")
    stage.alarm(0, "janitor")
    stage.sleep(MS, "janitor", **at(stories.NANOSLEEP, "compact_index"))
    for now in range(2 * MS, 900 * MS, 100 * MS):
        stage.sleep(now, "index", **mutex("read_index"))
        stage.alarm(now + 100 * MS - 10 * US, "index")
    stage.sleep(902 * MS, "index", **mutex("read_index"))
    stage.alarm(951 * MS, "janitor")
    stage.run(952 * MS, "index", by="janitor")
    path = trace.write(SECOND)
    finding = only(path, "lock")
    assert (finding["count"], finding["worst_ns"], finding["cause"]) == (1, 950 * MS, "sleeping")
    cause = rep_json("why", path, "--name", "index")["causes"][0]
    assert (cause["name"], cause["ns"]) == ("janitor", pytest.approx(949 * MS, rel=0.001))


def take_in_turn(trace, kind, stacks):
    """A thread waits 60 ms on one object, and at once 30 ms on another, with the same stacks."""
    stage = Stage(trace)
    stage.process("teller", "auditor")
    stage.alarm(0, "teller")
    stage.alarm(0, "auditor")
    for serial, name, from_ns, to_ns in (
        (1, "debit", MS, 61 * MS),
        (2, "credit", 61 * MS, 91 * MS),
    ):
        stage.sleep(from_ns + 10 * US, "teller", on=an_object(kind, serial, name=name), **stacks)
        stage.run(to_ns, "teller", by="auditor")
    rows = rep_json("waits", trace.write(100 * MS))["waits"]
    return [(row["object"]["name"], row["max_ns"]) for row in rows if row["role"] == "lock"]


@pytest.mark.parametrize(
    ("kind", "stacks"), [("futex", mutex("transfer")), ("flock", at(FLOCK, "transfer"))]
)
def test_two_locks_that_are_taken_at_one_place_are_two_waits(trace, kind, stacks):
    expected = [("debit", 60 * MS - 10 * US), ("credit", 30 * MS - 10 * US)]
    assert take_in_turn(trace, kind, stacks) == expected


@pytest.mark.parametrize(
    "frames",
    [
        ["pthread_rwlock_wrlock@libc.so.6"],
        ["pthread_cond_wait@libc.so.6", "java.util.concurrent.locks.ReentrantLock.lock@[jit]"],
    ],
)
def test_one_lock_with_two_futexes_is_one_wait(trace, frames):
    [(_, length_ns)] = take_in_turn(trace, "futex", at(FUTEX, *frames, "transfer"))
    assert length_ns == 90 * MS - 10 * US


@pytest.mark.parametrize("rounds", [40, 0])
def test_a_backoff_is_harm_if_the_thread_usually_goes_round_without_it(trace, rounds):
    stage = Stage(trace, "orders", "backup")
    stage.alarm(0, "orders")
    stage.alarm(0, "backup")
    for now in range(MS, rounds * 5 * MS, 5 * MS):
        stage.nap(now, now + 4 * MS, "orders")
    stage.sleep(299 * MS, "backup", **at(stories.NANOSLEEP, "copy_files", "run_backup"))
    for start_ms, end_ms in ((300, 310), (310, 330), (330, 370), (370, 450), (450, 610)):
        stage.nap(start_ms * MS + 20 * US, end_ms * MS, "orders", "try_orders_lock")
    stage.alarm(500 * MS, "backup")
    stage.nap(615 * MS, 620 * MS, "orders")
    trace.lines.sort(key=lambda line: int(line.split()[0]))
    found = findings(trace.write(700 * MS))
    assert [(who(f), f["worst_ns"], f["culprit"]["inferred"]) for f in found] == [
        (("backup", [("orders", 1)]), 310 * MS - 20 * US, True)
    ] * bool(rounds)


def test_neither_a_signals_sender_nor_an_earlier_waiter_held_the_lock(trace):
    stage = Stage(trace, "first", "second", "timeout")
    for name in ("first", "second", "timeout"):
        stage.alarm(0, name)
    stage.sleep(MS, "first", **at(FLOCK, "take"))
    stage.sleep(100 * MS, "second", **at(FLOCK, "take"))
    stage.run(700 * MS, "first", by="timeout", kernel_stack=KILL)
    stage.run(700 * MS + 50 * US, "second", by="first")
    stage.sleep(700 * MS + 70 * US, "second", **at(FLOCK, "take"))
    stage.alarm(900 * MS, "second")
    path = trace.write(SECOND)
    assert who(only(path, "lock")) == (None, [("second", 1), ("first", 1)])
    assert "timeout" not in rep("why", path, "--name", "first").stdout
    assert "until a signal came" in rep("why", path, "--name", "first").stdout


def test_a_holder_is_followed_through_its_wait_for_work(trace):
    stage = Stage(trace, "waiter", "holder", "psql")
    for name in ("waiter", "holder", "psql"):
        stage.alarm(0, name)
    stage.sleep(MS, "holder", **at(EPOLL, "WaitEventSetWait", "secure_read", "PostgresMain"))
    stage.sleep(2 * MS, "waiter", **at(EPOLL, "WaitEventSetWait", "WaitLatch", "ProcSleep"))
    stage.packet(500 * MS, "holder", sender="psql")
    stage.run(501 * MS, "waiter", by="holder")
    finding = only(trace.write(SECOND), "lock")
    assert finding["text"].startswith("holder (pid 101) waited for its client psql (pid 102) while")
    assert finding["site"] == ["ProcSleep"]


def test_a_deadlock_is_one_finding_by_that_word(trace):
    path = locked_up(trace)
    finding = only(path, "deadlock")
    assert (finding["site"], finding["worst_ns"]) == (["debit", "credit"], 4510 * MS)
    assert "deadlock" in finding["text"]
    assert "for the last 4.51 s" in finding["text"]
    assert rep_json("why", path, "--name", "ledger")["end_ns"] == 5 * SECOND


def test_a_deadlock_shows_in_kernel_stacks_alone(trace):
    path = locked_up(trace, stacks=lambda _: {"kernel_stack": FUTEX})
    assert "waiting for a futex" in only(path, "deadlock")["text"]


def test_threads_behind_a_holder_that_hangs_are_no_deadlock(trace):
    finding = only(locked_up(trace, holder=True), "stuck")
    assert (finding["culprit"]["name"], finding["culprit"]["inferred"]) == ("holder", True)


BEAT = at(stories.NANOSLEEP, "beat", "supervise")


def beside_a_beat(trace, stall_ns, found=BEAT, at_600_ms=lambda stage: None):
    """Two threads stall on locks for good. A third wakes every 500 ms."""
    stage = Stage(trace)
    stage.process("ledger", "janitor")
    stage.add("heart", tgid=100, stacks=found)
    for name, function in ("ledger", "debit"), ("janitor", "credit"):
        stage.alarm(0, name)
        stage.sleep(stall_ns, name, **mutex(function))
    for now in range(100 * MS, 5 * SECOND, 500 * MS):
        stage.alarm(now, "heart")
        took_ns = now == 600 * MS and at_600_ms(stage)
        stage.sleep(now + (took_ns or 50 * US), "heart", **BEAT)
    trace.lines.sort(key=lambda line: int(line.split()[0]))
    return trace.write(5 * SECOND)


def waits(stacks, ns):
    def between_beats(stage):
        stage.sleep(600 * MS + 10 * US, "heart", **stacks)
        stage.run(600 * MS + ns, "heart", by="ledger")
        return ns + 20 * US

    return between_beats


def releases(stacks, since_ns):
    def between_beats(stage):
        stage.sleep(since_ns, "ledger", **stacks)
        stage.run(600 * MS + 20 * US, "ledger", by="heart")

    return between_beats


@pytest.mark.parametrize(
    "between",
    [
        lambda stage: None,
        lambda stage: 5 * MS,
        waits(at(FUTEX, *GIL), 5 * MS),
        waits(mutex("log"), MS),
        releases(at(FUTEX, *GIL), 598 * MS),
        releases(mutex("log"), 600 * MS + 10 * US),
    ],
    ids=["nothing", "computes", "waits for GIL", "waits to log", "yields GIL", "has logged"],
)
def test_a_heartbeat_is_not_taken_for_the_holder_in_a_deadlock(trace, between):
    assert only(beside_a_beat(trace, 1200 * MS, at_600_ms=between), "deadlock")["count"] == 2


def test_a_heartbeat_whose_first_sleep_has_no_user_stack_is_known_early(trace):
    path = beside_a_beat(trace, 700 * MS, found={"kernel_stack": stories.NANOSLEEP})
    assert only(path, "deadlock")["count"] == 2


@pytest.mark.parametrize(
    "scene",
    [
        {"stall_ns": 700 * MS, "found": at(stories.NANOSLEEP, "await_next_job", "supervise")},
        {"stall_ns": 1200 * MS, "at_600_ms": waits(at(EPOLL, "next_job"), 200 * MS)},
        {"stall_ns": 1200 * MS, "at_600_ms": releases(mutex("debit"), 598 * MS)},
    ],
    ids=["paused elsewhere", "had a job", "slept under the lock before"],
)
def test_a_thread_that_began_to_poll_just_before_is_the_holder(trace, scene):
    finding = only(beside_a_beat(trace, **scene), "stuck")
    assert (finding["culprit"]["name"], finding["culprit"]["inferred"]) == ("heart", True)


@pytest.mark.parametrize("job_ns", [100 * US, 5 * MS])
def test_workers_that_queue_for_the_right_to_wait_for_a_job_are_idle(trace, job_ns):
    stage = Stage(trace)
    workers = [f"worker-{index}" for index in range(4)]
    stage.process("producer", *workers)
    for name in stage.tids:
        stage.alarm(0, name)
    stage.sleep(MS, workers[0], **at(FUTEX, "next_job"))
    for name in workers[1:]:
        stage.sleep(MS, name, **mutex("next_job"))
    for job in range(40):
        now, leader, follower = (job + 1) * 120 * MS, workers[job % 4], workers[(job + 1) % 4]
        stage.nap(now - 118 * MS, now, "producer")
        stage.run(now + 10 * US, leader, by="producer")
        stage.run(now + 20 * US, follower, by=leader)
        stage.sleep(now + 30 * US, follower, **at(FUTEX, "next_job"))
        stage.sleep(now + job_ns, leader, **mutex("next_job"))
    trace.lines.sort(key=lambda line: int(line.split()[0]))
    assert findings(trace.write(4810 * MS)) == []
