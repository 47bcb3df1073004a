"""`rep why` on small schedules with exact answers."""

import csv
from collections import Counter

import pytest

from support import stories
from support.programs import rep, rep_json
from support.stories import FSYNC, NANOSLEEP, Stage, at
from support.tables import window
from support.trace import MS, SECOND, START_NS, US, Trace


def blame(path, name, *options):
    """Nanoseconds by (kind, name)."""
    answer = rep_json("why", path, "--name", name, *options)
    totals = Counter()
    for cause in answer["causes"]:
        totals[cause["kind"], cause["name"]] += cause["ns"]
    assert totals.total() == answer["end_ns"] - answer["start_ns"]
    return totals


def rows(steps):
    for step in steps:
        yield step
        yield from rows(step["children"])


def test_a_chain_reads_as_a_sentence_and_a_tree(trace):
    path = trace.write(stories.chain(Stage(trace)))
    assert rep("why", path, "--name", "frontend").stdout.splitlines()[2:] == [
        "frontend waited 80.1 ms in call_backend for backend, which waited in lookup_index "
        "for a lock held by janitor, which slept on a timer in compact_index.",
        "",
        "frontend (100)        80.1 ms  pipe read      call_backend",
        "`- backend (101)      80.0 ms  futex (mutex)  lookup_index",
        "   `- janitor (102)   80.0 ms  nanosleep      compact_index",
        "      `- timer        80.0 ms",
        "",
        "80.1 ms = 80.0 ms on a timer + 110 us running + 2 ns waiting for an idle CPU",
    ]
    cause = rep_json("why", path, "--name", "frontend")["causes"][0]
    assert (cause["kind"], cause["tid"], cause["ns"]) == ("timer", 102, 79970 * US)
    assert cause["stack"] == [
        "do_nanosleep",
        *NANOSLEEP[1:],
        "syscall",
        "sleep_ms",
        "compact_index",
        "main",
    ]
    assert "    compact_index\n" in rep("why", path, "1", "--stacks").stdout
    first = next(csv.DictReader(rep("why", path, "1", "--csv").stdout.splitlines()))
    assert (first["kind"], first["name"]) == ("timer", "janitor")


def test_a_rival_comes_with_its_priority_and_stack(trace):
    path = trace.write(stories.hog(Stage(trace)))
    answer = rep_json("why", path, "--name", "victim")
    assert answer["text"] == (
        "victim waited 50.0 ms for CPU 0 behind hog in spin (nice -20); "
        "CPU 1 was idle for 50.0 ms of that, but its affinity (0) kept it off."
    )
    assert answer["causes"][0]["stack"] == ["irqentry_exit", "spin", "main"]


def test_the_stack_of_a_preemption_in_a_system_call_is_no_evidence(trace):
    stage = Stage(trace, "server")
    stage.add("client", cpu=0)
    stage.alarm(MS, "server")
    stage.wake(50 * MS, "client", by="server")
    reply = at(["do_syscall_64"], "reply")
    stage.sleep(50 * MS + 1, "server", then="client", state="R", flags="preempt", **reply)
    path = trace.write(60 * MS)
    text = rep("why", path, "--name", "client", *window(2 * MS, 50 * MS)).stdout
    assert "for server, which was running." in text
    assert "--sample" not in text


def test_samples_name_the_function_that_most_of_them_share(trace):
    stage = Stage(trace, "client", "server")
    stage.alarm(MS, "server")
    for index, leaf in enumerate(["match", "next_key", "hash", "match", "next_key"]):
        stack = [leaf, "keys_command", "main"]
        trace.event((5 + index) * MS, 1, "sample", tid=101, context="task", user_stack=stack)
    stage.run(20 * MS, "client", by="server")
    answer = rep_json("why", trace.write(30 * MS), "-t", 100, *window(2 * MS, 20 * MS))
    assert answer["text"].endswith("for server, which was running in keys_command.")


def test_a_packet_leads_to_its_sender_and_says_that_is_inferred(trace):
    path = trace.write(stories.client_and_server(Stage(trace), slow_ns=60 * MS))
    cause = rep_json("why", path, "--name", "client")["causes"][0]
    assert (cause["kind"], cause["name"], cause["inferred"]) == ("running", "server", True)
    assert "inferred" in rep("why", path, "--name", "client").stdout


@pytest.mark.parametrize(("vector", "raised_in"), [(3, "hardirq"), (4, "task")])
def test_other_softirq_wakeups_do_not_blame_the_interrupted_thread(trace, vector, raised_in):
    stage = Stage(trace, "sleeper", "bystander")
    stage.alarm(MS, "bystander")
    trace.event(19 * MS, 1, "softirq_raise", vector=vector, context=raised_in)
    trace.event(19 * MS + 1, 1, "softirq_entry", vector=vector)
    stage.run(20 * MS, "sleeper", by="bystander", context="softirq")
    trace.event(21 * MS, 1, "softirq_exit", vector=vector)
    path = trace.write(30 * MS)
    assert blame(path, "sleeper", *window(2 * MS, 20 * MS)) == {("sleep", "sleeper"): 18 * MS}


def test_throttling_names_the_cgroup_its_quota_and_who_spent_it(trace):
    stage = Stage(trace, "victim", "burner", "outsider")
    trace.event(-1, None, "cgroup", path="/api", quota_ns=20 * MS, period_ns=100 * MS)
    for name, cgroup in (("victim", "/api"), ("burner", "/api/jobs"), ("outsider", "/api2")):
        stage.attributes(name, cgroup=cgroup)
    stage.alarm(MS, "outsider")
    stage.alarm(MS, "burner")
    stage.sleep(21 * MS, "burner")
    stage.alarm(22 * MS, "victim")
    stage.sleep(22 * MS + 10, "victim", state="R", flags="throttled")
    trace.switch(100 * MS, 0, 0, 100)
    assert rep_json("why", trace.write(200 * MS), "--name", "victim")["text"] == (
        "victim was throttled for 78.0 ms: cgroup /api had used up its CPU quota "
        "(20.0 ms per 100 ms), spent by burner (20.0 ms)."
    )


def wait_for_lock(stage, time_ns, name, **fields):
    stacks = at(["rwsem_down_write_slowpath!scheduler", "vm_mmap_pgoff"], "grow_heap")
    lock = {"lock": 1, "flags": "write", "name": "mmap_lock", "owner_tid": None, **fields}
    stage.trace.event(
        time_ns, stage.cpus[name], "lock_begin", tid=stage.tids[name], **lock, **stacks
    )


def get_lock(stage, time_ns, name):
    stage.trace.event(time_ns, stage.cpus[name], "lock_end", tid=stage.tids[name], lock=1)


def test_a_lock_is_blamed_on_each_holder_in_turn_not_on_a_waiter_ahead(trace):
    """`second` sleeps on a timer when `last` begins to wait, and only then joins the queue."""
    stage = Stage(trace, "holder", "second", "last")
    stage.alarm(MS, "holder")
    stage.alarm(MS, "last")
    wait_for_lock(stage, 10 * MS, "last")
    stage.sleep(10 * MS, "last", state="D")
    stage.alarm(30 * MS, "second")
    wait_for_lock(stage, 31 * MS, "second")
    stage.sleep(31 * MS, "second", state="D")
    stage.run(50 * MS, "second", by="holder", **at(["up_write"], "remap_arena"))
    get_lock(stage, 50 * MS + 1, "second")
    stage.run(55 * MS, "last", by="second")
    get_lock(stage, 55 * MS + 1, "last")
    path = trace.write(60 * MS)
    assert blame(path, "last") == {
        ("lock", "holder"): 40 * MS,
        ("lock", "second"): 5 * MS - 1,
        ("cpu_idle", None): 1,
    }
    assert blame(path, "last", "--memory", "1") == blame(path, "last")
    answer = rep_json("why", path, "--name", "last")
    assert (
        "for kernel lock mmap_lock (rwsem:W), held by holder, which was running in remap_arena"
        in answer["text"]
    )
    assert answer["tree"][0]["detail"] == "taken in vm_mmap_pgoff"


@pytest.mark.parametrize("slowpath", ["rwsem_down_write_slowpath", "__mutex_lock"])
def test_a_kernel_lock_is_known_by_its_stack_where_its_events_were_lost(trace, slowpath):
    stage = Stage(trace, "holder", "waiter")
    stage.alarm(MS, "holder")
    stage.alarm(MS, "waiter")
    trace.lost(2 * MS, None, 55 * MS, classes="lock", cause="recursion")
    stage.sleep(10 * MS, "waiter", state="D", **at([f"{slowpath}!scheduler"], "grow_heap"))
    stage.run(50 * MS, "waiter", by="holder", **at(["up_write"], "remap_arena"))
    path = trace.write(60 * MS)
    assert blame(path, "waiter") == {("lock", "holder"): 40 * MS}
    assert "running in remap_arena" in rep_json("why", path, "--name", "waiter")["text"]


@pytest.mark.parametrize(("owner", "culprit"), [(100, "holder"), (None, "spinner")])
def test_spinning_on_a_lock_is_not_running(trace, owner, culprit):
    stage = Stage(trace, "holder", "spinner")
    stage.alarm(MS, "holder")
    stage.alarm(MS, "spinner")
    wait_for_lock(stage, 10 * MS, "spinner", owner_tid=owner)
    get_lock(stage, 14 * MS, "spinner")
    assert blame(trace.write(20 * MS), "spinner", *window(9 * MS, 15 * MS)) == {
        ("lock", culprit): 4 * MS,
        ("running", "spinner"): 2 * MS,
    }


def test_a_lock_wait_stands_for_those_nested_in_it_however_little_is_held(trace):
    stage = Stage(trace, "holder", "spinner")
    stage.alarm(MS, "holder")
    stage.alarm(MS, "spinner")
    wait_for_lock(stage, 10 * MS, "spinner", owner_tid=100)
    for time_ns in range(11 * MS, 31 * MS, 100 * US):
        wait_for_lock(stage, time_ns, "spinner", lock=2, flags="spin")
        trace.event(time_ns + US, 1, "lock_end", tid=101, lock=2)
    get_lock(stage, 40 * MS, "spinner")
    path = trace.write(50 * MS)
    for memory in ("1", "1M"):
        causes = blame(path, "spinner", *window(10 * MS, 40 * MS), "--memory", memory)
        assert causes == {("lock", "holder"): 30 * MS}


def test_a_lock_that_is_never_released_leads_to_its_owner(trace):
    stage = Stage(trace, "holder", "waiter")
    stage.alarm(MS, "holder")
    stage.sleep(2 * MS, "holder", state="D", flags="iowait", **at(FSYNC, "flush"))
    stage.alarm(MS, "waiter")
    wait_for_lock(stage, 10 * MS, "waiter", owner_tid=100)
    stage.sleep(10 * MS, "waiter", state="D")
    path = trace.write(90 * MS)
    assert blame(path, "waiter", *window(10 * MS, 90 * MS)) == {("io", "holder"): 80 * MS}


def test_io_is_not_blamed_on_the_worker_that_finishes_it(trace):
    stage = Stage(trace, "writer", "kworker")
    stage.alarm(MS, "writer")
    stage.alarm(MS, "kworker")
    stage.sleep(10 * MS, "writer", state="D", flags="iowait", **at(FSYNC, "commit"))
    trace.event(40 * MS, 0, "work_queue", tid=0, work=1, name="end_io", context="hardirq")
    trace.event(41 * MS, 1, "work_start", tid=101, work=1, name="end_io")
    stage.run(42 * MS, "writer", by="kworker")
    assert blame(trace.write(50 * MS), "writer", *window(10 * MS, 42 * MS)) == {
        ("io", "writer"): 30 * MS,
        ("running", "kworker"): 2 * MS,
    }


def test_a_long_relay_of_forks_is_folded(trace):
    """Each link forks the next and exits, and the last wakes the waiter."""
    links = 20_000
    stage = Stage(trace, "waiter", "link")
    stage.alarm(0, "link")
    tid = 101
    for index in range(links):
        now, child = (index + 1) * 10 * US, 1000 + index
        trace.event(now, 1, "fork", tid=child, tgid=child, parent_tid=tid, name="link")
        trace.event(now, 1, "wakeup_new", tid=child, waker_tid=tid, target_cpu=1)
        trace.switch(now, 1, tid, child, state="X")
        tid = child
    end_ns = (links + 1) * 10 * US
    trace.waking(end_ns, 1, 100, tid, target_cpu=0)
    path = trace.write(end_ns + MS)
    assert blame(path, "waiter", *window(US, end_ns)) == {("running", "link"): end_ns - US}
    tree = list(rows(rep_json("why", path, "-t", 100, *window(US, end_ns))["tree"]))
    assert len(tree) < 30
    assert max(step["threads"] for step in tree if step["kind"] == "fold") > links - 10


def test_a_ping_pong_takes_a_few_rows(trace):
    stage = Stage(trace, "waiter", "ping", "pong")
    stage.alarm(0, "ping")
    for turn in range(2000):
        sender, receiver = ("ping", "pong") if turn % 2 == 0 else ("pong", "ping")
        stage.run((turn + 1) * 10 * US, receiver, by=sender)
        stage.sleep((turn + 1) * 10 * US + 5, sender)
    stage.run(20_005 * US, "waiter", by="ping")
    answer = rep_json("why", trace.write(21 * MS), "-t", 100, *window(US, 20 * MS))
    assert len(list(rows(answer["tree"]))) < 10
    assert {cause["name"] for cause in answer["causes"][:2]} == {"ping", "pong"}


def test_threads_that_wake_each_other_from_their_sleep_end_in_unknown(trace):
    stage = Stage(trace, "a", "b")
    stage.wake(10 * MS, "a", by="b")
    stage.wake(10 * MS, "b", by="a")
    assert blame(trace.write(20 * MS), "a", *window(MS, 9 * MS)) == {("unknown", None): 8 * MS}


@pytest.mark.parametrize("ending", ["thread", "timer", "none"])
def test_the_end_of_a_sleep_is_found_many_segments_later(trace, ending):
    stage = Stage(trace, "sleeper", "worker", "ticker")
    stage.alarm(MS, "worker")
    for second in range(1, 20):
        trace.end_round(second * SECOND, new_segment=True)
        stage.alarm(second * SECOND + MS, "ticker")
        stage.sleep(second * SECOND + 2 * MS, "ticker")
        if second == 13 and ending != "none":
            waker = {"by": "worker"} if ending == "thread" else {"flags": "timer"}
            stage.run(second * SECOND + 3 * MS, "sleeper", **waker)
    expected = {"thread": ("running", "worker"), "timer": ("timer", "sleeper")}
    assert blame(trace.write(20 * SECOND), "sleeper", *window(1500 * MS, 7500 * MS)) == {
        expected.get(ending, ("sleep", "sleeper")): 6 * SECOND
    }


def test_lost_time_is_unknown(trace):
    stage = Stage(trace, "late", "other")
    stage.wake(MS, "late")
    trace.lost(2 * MS, 0, 898 * MS)
    trace.switch(901 * MS, 0, 0, 100)
    path = trace.write(SECOND)
    assert blame(path, "late", *window(MS, 901 * MS)) == {
        ("cpu_idle", None): MS,
        ("unknown", None): 899 * MS,
    }
    assert "events were lost" in rep("why", path, "-t", 100, *window(MS, 901 * MS)).stdout


def test_the_default_window_leaves_out_timers_and_edges(trace):
    stage = Stage(trace, "thread", "waker")
    stage.alarm(MS, "waker")
    stage.run(100 * MS, "thread", by="waker")
    stage.sleep(101 * MS, "thread")
    stage.alarm(200 * MS, "thread")
    stage.sleep(201 * MS, "thread")
    stage.wake(204 * MS, "thread", by="waker")
    trace.switch(205 * MS, 0, 0, 100)
    stage.sleep(206 * MS, "thread")
    answer = rep_json("why", trace.write(SECOND), "-t", 100)
    assert (answer["start_ns"], answer["end_ns"]) == (201 * MS, 205 * MS)


def test_a_window_can_be_given_on_any_clock(tmp_path):
    noon_ns = 1_740_830_400 * SECOND
    trace = Trace(tmp_path / "trace.sched", wall_offset_ns=noon_ns - START_NS)
    path = trace.write(stories.chain(Stage(trace)))
    expected = rep_json("why", path, "-t", 100, "--from", "60ms", "--to", "100ms")
    for start in ("mono:1000.06", "12:00:00.060", "2025-03-01T13:00:00.060+01:00"):
        assert rep_json("why", path, "-t", 100, "--from", start, "--to", "+40ms") == expected
    stall = rep_json("why", path, "-t", 100)
    assert rep_json("why", path, "-t", 100, "--at", "12:00:00.133") == stall
    assert rep_json("why", path, "-t", 100, "--at", "12:00:00.010") != stall


def test_a_window_is_narrowed_to_the_life_of_a_reused_tid(trace):
    stage = Stage(trace, "parent")
    stage.alarm(0, "parent")
    for start_ns, name in ((10 * MS, "old"), (50 * MS, "new")):
        trace.event(start_ns, 0, "fork", tid=7, tgid=7, parent_tid=100, name=name)
        trace.event(start_ns, 0, "wakeup_new", tid=7, waker_tid=100, target_cpu=0)
        trace.switch(start_ns + MS, 0, 100, 7, state="R")
        trace.switch(start_ns + 2 * MS, 0, 7, 100, state="X")
    path = trace.write(10 * SECOND)
    for to_ns, name, start_ns in ((40 * MS, "old", 10 * MS), (9 * SECOND, "new", 50 * MS)):
        answer = rep_json("why", path, "-t", 7, *window(MS, to_ns))
        assert (answer["name"], answer["start_ns"], answer["end_ns"]) == (
            name,
            start_ns,
            start_ns + 2 * MS,
        )
    assert rep_json("why", path, "--name", "old")["name"] == "old"
    assert "no thread 7" in rep("why", path, "-t", 7, *window(20 * MS, 30 * MS), status=2).stderr


def test_wrong_calls_say_what_to_do(trace):
    path = trace.write(stories.chain(Stage(trace), stalls=()))
    assert "no finding 3" in rep("why", path, "3", status=2).stderr
    assert "-t or --name" in rep("why", path, status=2).stderr
    assert "no thread matches" in rep("why", path, "--name", "nobody", status=2).stderr
    assert "outside" in rep("why", path, "--at", "1h", status=2).stderr
    assert "2 threads match" in rep("why", path, "--name", "*end").stderr


def test_a_wait_that_moves_is_charged_to_each_cpu_in_turn(trace):
    stage = Stage(trace, "first", "second")
    stage.add("moved", cpu=0)
    stage.alarm(MS, "first")
    stage.alarm(MS, "second")
    stage.wake(10 * MS, "moved")
    trace.event(40 * MS, 1, "migrate", tid=102, from_cpu=0, to_cpu=1)
    stage.sleep(50 * MS, "second", then="moved")
    answer = rep_json("why", trace.write(60 * MS), "--name", "moved")
    assert answer["text"] == "moved waited 40.0 ms for a CPU behind first (75%) and second (25%)."
    assert answer["tree"][0]["detail"] == "queued on 2 CPUs in turn"


def test_a_wait_that_outlasts_the_trace_says_so(trace):
    stage = Stage(trace, "reader")
    stage.alarm(MS, "reader")
    stage.sleep(2 * MS, "reader", **at(stories.PIPE_READ, "get_reply"))
    text = rep_json("why", trace.write(SECOND), "-t", 100, *window(2 * MS, 50 * MS))["text"]
    assert text.endswith("in get_reply (pipe read), and was still waiting when the trace ended.")


def victim_woken_while_running(trace):
    trace.cpus(0, 1, idle=False)
    trace.thread(10, "victim", running=True)
    trace.thread(11, "hog", state="R")
    trace.thread(12, "waker", running=True, cpu=1)
    trace.waking(10 * MS, 1, 10, 12, target_cpu=0)


def test_a_window_inside_a_long_wait_after_an_early_waking(trace):
    victim_woken_while_running(trace)
    trace.switch(10 * MS + 2 * US, 0, 10, 11)
    trace.switch(510 * MS, 0, 11, 10, state="R", flags="preempt")
    causes = blame(trace.write(SECOND), "victim", *window(20 * MS, 100 * MS))
    assert causes == {("cpu_taken", "hog"): 80 * MS}


def test_a_waking_that_was_completed_ends_no_later_sleep(trace):
    victim_woken_while_running(trace)
    trace.event(10 * MS + 2 * US, 1, "wakeup", tid=10, target_cpu=0)
    trace.switch(800 * MS, 0, 10, 11)
    trace.switch(850 * MS, 0, 11, 10, state="R", flags="preempt")
    assert rep_json("wakeups", trace.write(SECOND))["wakeups"] == []


@pytest.mark.parametrize("owner_tid", [11, None])
def test_who_signals_a_locks_waiter_did_not_hold_the_lock(trace, owner_tid):
    trace.cpus(0, 1, 2, idle=False)
    for cpu, name in enumerate(("waiter", "lender", "killer")):
        trace.thread(10 + cpu, name, running=True, cpu=cpu)
    lock = {"tid": 10, "lock": 1, "context": "task"}
    trace.event(MS, 0, "lock_begin", flags="mutex", owner_tid=owner_tid, **lock)
    trace.switch(MS + US, 0, 10, 0, state="D")
    signalling = ["try_to_wake_up", "complete_signal", "__x64_sys_kill"]
    trace.waking(500 * MS, 2, 10, 12, target_cpu=0, kernel_stack=signalling)
    trace.switch(500 * MS + US, 0, 0, 10)
    trace.event(500 * MS + 2 * US, 0, "lock_end", **lock)
    path = trace.write(600 * MS)
    for printed in (rep("why", path, "-t", 10).stdout, rep("locks", path, "--json").stdout):
        assert "killer" not in printed
        assert ("lender" in printed) == bool(owner_tid)
