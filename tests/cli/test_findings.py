"""A schedule with a known cause for each detector, beside the healthy one that is most like it."""

import pytest

from support import stories
from support.findings import findings, only
from support.programs import rep, rep_json
from support.stories import EPOLL, FSYNC, FUTEX, PIPE_READ, Stage, at
from support.trace import MS, SECOND, US, Trace

PIPE_WRITE = ["__schedule!scheduler", "pipe_write", "__x64_sys_write", "do_syscall_64"]
SOCKET_READ = ["sk_wait_data", "tcp_recvmsg", "__x64_sys_recvfrom"]
FLOCK = ["locks_lock_inode_wait", "__x64_sys_flock"]
KILL = ["try_to_wake_up", "complete_signal", "__x64_sys_kill"]


def mutex(*user):
    return at(FUTEX, "pthread_mutex_lock@libc.so.6", *user)


def condition(*user):
    return at(FUTEX, "pthread_cond_wait@libc.so.6", *user)


def who(finding):
    culprit = finding["culprit"]
    return culprit and culprit["name"], [(v["name"], v["threads"]) for v in finding["victims"]]


def convoy(stage, hold_ns, threads=8, lock=("pthread_mutex_lock@libc.so.6",), end_ns=SECOND):
    """Each takes the lock in turn and runs; as soon as it lets go, it queues again."""
    names = [f"worker-{index}" for index in range(threads)]
    stage.process("app", *names)
    stacks = at(FUTEX, *lock, "update_session")
    for name in names:
        stage.alarm(0, name)
    for name in names[1:]:
        stage.sleep(US, name, **stacks)
    for turn, now in enumerate(range(hold_ns, end_ns, hold_ns)):
        holder, heir = names[turn % threads], names[(turn + 1) % threads]
        sample = {"context": "task", "user_stack": ["rehash", "update_session", "main"]}
        stage.trace.event(now - US, stage.cpus[holder], "sample", tid=stage.tids[holder], **sample)
        stage.run(now, heir, by=holder, **at(["futex_wake"], "update_session"))
        stage.sleep(now + US, holder, **stacks)
    return stage.trace.write(end_ns)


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
    gil = ("pthread_cond_timedwait@libc.so.6", "PyEval_RestoreThread", "_PyEval_EvalFrameDefault")
    assert (
        "waited for the GIL in Python code"
        in only(convoy(Stage(trace), 2 * MS, lock=gil), "lock")["text"]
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


def queue(stage, waiters, servers, waiter_frames, server_frames):
    """Each server sleeps 40 ms and wakes the next waiter, which sleeps 5 ms and waits again."""
    stage.process("app", *waiters, *servers)
    for name in (*waiters, *servers):
        stage.alarm(0, name)
    for name in waiters:
        stage.sleep(US, name, **condition(*waiter_frames[0]))
    step_ns = 40 * MS // len(servers)
    for turn, now in enumerate(range(MS, 3 * SECOND, step_ns)):
        server, waiter = servers[turn % len(servers)], waiters[turn % len(waiters)]
        stage.nap(now + 50 * US, now + 40 * MS, server, *server_frames)
        stage.run(now + 40 * MS + 10 * US, waiter, by=server)
        stage.nap(now + 41 * MS, now + 46 * MS, waiter, *waiter_frames[1])
        stage.sleep(now + 47 * MS, waiter, **condition(*waiter_frames[0]))
    stage.trace.lines.sort(key=lambda line: int(line.split()[0]))
    return stage.trace.write(3100 * MS)


def test_an_exhausted_pool(trace):
    requests = [f"request-{index}" for index in range(12)]
    frames = (["ask_database", "request"], ["request"]), ["query_database", "pool"]
    finding = only(queue(Stage(trace), requests, ["pool-0", "pool-1"], *frames), "slow_reply")
    assert who(finding)[1] == [("app", 12)]
    assert finding["culprit"]["name"].startswith("pool-")
    assert "query_database" in finding["culprit"]["stack"]


@pytest.mark.parametrize("producers", [["producer"], ["producer-0", "producer-1"]])
def test_an_idle_pool_behind_paced_producers_is_healthy(trace, producers):
    workers = [f"worker-{index}" for index in range(12)]
    frames = (["fetch", "serve"], ["resize", "serve"]), ["feed"]
    assert findings(queue(Stage(trace), workers, producers, *frames)) == []


def pipeline(stage, reader_sleeps):
    stage.add("writer")
    stage.add("reader")
    stage.alarm(0, "writer")
    stage.alarm(0, "reader")
    for now in range(MS, SECOND, 100 * MS):
        stage.sleep(now, "writer", **at(PIPE_WRITE, "write_log"))
        if reader_sleeps:
            stage.nap(now, now + 98 * MS, "reader", "upload")
        stage.run(now + 99 * MS, "writer", by="reader")
    return stage.trace.write(1100 * MS)


def test_back_pressure_from_a_reader_that_sleeps(trace):
    finding = only(pipeline(Stage(trace), reader_sleeps=True), "backpressure")
    assert (who(finding), finding["total_ns"]) == (("reader", [("writer", 1)]), 990 * MS)


def test_a_pipeline_whose_slowest_stage_computes_is_healthy(trace):
    assert findings(pipeline(Stage(trace), reader_sleeps=False)) == []


def proxied(stage, upstream_waits):
    """Clients on other hosts wake a proxy, which asks an upstream that takes 250 ms."""
    stage.add("proxy")
    stage.process("upstream", "acceptor", stacks=at(["inet_csk_accept"], "serve"))
    stage.add("publisher")
    for now in range(MS, 3 * SECOND, 300 * MS):
        stage.run(now, "proxy", context="softirq")
        stage.packet(now + 10 * US, "upstream", sender="proxy")
        stage.sleep(now + 20 * US, "proxy", **at(EPOLL, "event_loop"))
        upstream_waits(now + 30 * US, now + 250 * MS)
        stage.packet(now + 251 * MS, "proxy", sender="upstream")
        stage.sleep(now + 252 * MS, "upstream", **at(SOCKET_READ, "read_request"))
        stage.sleep(now + 252 * MS, "proxy", **at(EPOLL, "event_loop"))
    return stage.trace.write(3 * SECOND)


def test_a_slow_upstream_behind_a_proxy(trace):
    stage = Stage(trace)
    path = proxied(stage, lambda start, end: stage.nap(start, end, "upstream", "render", "handle"))
    finding = only(path, "slow_reply")
    assert (who(finding), finding["count"]) == (("upstream", [("proxy", 1)]), 10)
    assert finding["worst_ns"] == pytest.approx(251 * MS, rel=0.001)


def test_a_long_poll_is_healthy(trace):
    stage = Stage(trace)

    def await_news(start_ns, end_ns):
        stage.sleep(start_ns, "upstream", **condition("await_news", "handle"))
        stage.alarm(end_ns - 20 * US, "publisher")
        stage.run(end_ns - 10 * US, "upstream", by="publisher")
        stage.sleep(end_ns, "publisher", **at(stories.NANOSLEEP, "tick"))

    assert findings(proxied(stage, await_news)) == []


def test_a_paced_client_of_a_quick_server_is_healthy(trace):
    stage = Stage(trace, "client", "server")
    for now in range(MS, 3 * SECOND, 250 * MS):
        stage.alarm(now, "client")
        stage.packet(now + 10 * US, "server", sender="client")
        stage.sleep(now + 20 * US, "client", **at(SOCKET_READ, "get_reply"))
        stage.packet(now + 100 * US, "client", sender="server")
        stage.sleep(now + 110 * US, "server", **at(EPOLL, "event_loop"))
        stage.sleep(now + 120 * US, "client", **at(stories.NANOSLEEP, "think", "session"))
    assert findings(trace.write(3 * SECOND)) == []


def serve(stage, stall):
    """A loop whose clients are on other hosts. `stall` fills 200 ms of its tenth turn."""
    stage.add("server")
    stage.add("helper")
    now = MS
    for turn in range(40):
        stage.run(now, "server", context="softirq")
        if turn == 10:
            stall(now + 10 * US, now + 200 * MS)
            now += 200 * MS
        stage.sleep(now + 100 * US, "server", **at(EPOLL, "event_loop"))
        now += 5 * MS
    return stage.trace.write(now)


@pytest.mark.parametrize("cause", ["running", "sleeping", "io", "child", "blocked"])
def test_a_loop_that_stays_away_is_seen_from_the_server_alone(trace, cause):
    stage = Stage(trace)

    def stall(start_ns, end_ns):
        if cause == "running":
            for now in range(start_ns + MS, end_ns, 20 * MS):
                trace.event(now, 0, "sample", tid=100, user_stack=["slow_call", "event_loop"])
            return
        kernel = {"sleeping": stories.NANOSLEEP, "io": FSYNC, "child": ["do_wait"]}
        state = {"state": "D", "flags": "iowait"} if cause == "io" else {}
        stage.sleep(start_ns, "server", **state, **at(kernel.get(cause, SOCKET_READ), "slow_call"))
        stage.run(end_ns, "server", **({"flags": "timer"} if cause == "sleeping" else {}))

    finding = only(serve(stage, stall), "lag")
    assert (finding["cause"], who(finding)) == (cause, ("server", [("server", 1)]))
    assert finding["worst_ns"] == finding["total_ns"] == 200 * MS + 100 * US
    assert "slow_call" in finding["culprit"]["stack"]
    assert "slow_call" in finding["text"]


@pytest.mark.parametrize(("waiter", "kinds"), [("node", ["lag"]), ("worker", [])])
def test_atomics_wait_stalls_a_main_thread_and_is_a_workers_rest(trace, waiter, kinds):
    stage = Stage(trace)
    stage.process("node", "worker")
    stage.alarm(0, waiter)
    wait = ("v8::internal::FutexEmulation::WaitJs32", "take_job", "uv_run")
    stage.sleep(MS, waiter, **condition(*wait))
    assert [finding["kind"] for finding in findings(trace.write(5 * SECOND))] == kinds


def test_a_loop_that_keeps_answering_is_saturated_not_stalled(trace):
    def answer(start_ns, end_ns):
        for now in range(start_ns, end_ns, MS):
            trace.event(now, 0, "softirq_raise", vector=3, context="task")
            trace.event(now + US, 0, "softirq_entry", vector=3)
            trace.event(now + 5 * US, 0, "softirq_exit", vector=3)

    assert findings(serve(Stage(trace), answer)) == []


def test_a_fork_that_takes_milliseconds(trace):
    stage = Stage(trace, "server", "client")
    stage.alarm(0, "client")
    for turn, now in enumerate(range(MS, 400 * MS, 20 * MS)):
        stage.packet(now, "server", sender="client")
        if turn == 10:
            now += 9 * MS
            trace.event(now, 0, "fork", tid=7, tgid=7, parent_tid=100, name="server")
            stacks = at(["kernel_clone"], "start_save")
            trace.event(now, 0, "wakeup_new", tid=7, waker_tid=100, context="task", **stacks)
            trace.switch(now, 1, 101, 7, state="R")
            trace.switch(now + US, 1, 7, 101, state="X")
        stage.sleep(now + 100 * US, "server", **at(EPOLL, "event_loop"))
    assert "page tables for a fork in start_save" in only(trace.write(400 * MS), "lag")["text"]


@pytest.mark.parametrize(("pause_ns", "count"), [(100 * MS, 1), (3 * MS, 0)])
def test_all_the_threads_of_a_collection_are_one_finding(trace, pause_ns, count):
    stage = Stage(trace)
    names = ["java", "pool-1", "pool-2"]
    stage.process(*names, "VM Thread")
    for name in (*names, "VM Thread"):
        stage.alarm(0, name)
    for now in range(MS, 2 * SECOND, 400 * MS):
        for name in names:
            stage.sleep(now, name, **at(FUTEX, "SafepointSynchronize::block"))
        for name in names:
            stage.run(now + pause_ns, name, by="VM Thread")
    found = findings(trace.write(2 * SECOND))
    assert [(f["kind"], f["cause"], f["count"], f["total_ns"], who(f)) for f in found] == [
        ("pause", "gc", 5, 15 * pause_ns, ("VM Thread", [("java", 3)]))
    ] * count


def test_a_stop_signal_names_its_sender_and_not_who_resumed(trace):
    stage = Stage(trace, "server", "stopper", "resumer")
    stage.alarm(0, "stopper")
    stage.alarm(0, "resumer")
    stage.run(10 * MS, "server", by="stopper", kernel_stack=KILL)
    stage.sleep(10 * MS + 20 * US, "server", state="T")
    stage.run(410 * MS, "server", by="resumer")
    finding = only(trace.write(SECOND), "pause")
    assert who(finding) == ("stopper", [("server", 1)])
    assert "stopped by a signal from stopper (pid 101)" in finding["text"]


def locked_up(trace, stacks=mutex, holder=False):
    stage = Stage(trace)
    stage.process("ledger", "janitor", *["holder"] * holder)
    for name in stage.tids:
        stage.alarm(0, name)
    if holder:
        stage.sleep(480 * MS, "holder", **at(SOCKET_READ, "fetch_rates"))
    stage.sleep(490 * MS, "ledger", **stacks("debit"))
    stage.sleep(491 * MS, "janitor", **stacks("credit"))
    return trace.write(5 * SECOND)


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


def test_a_heartbeat_is_not_taken_for_the_holder_in_a_deadlock(trace):
    stage = Stage(trace)
    stage.process("ledger", "janitor")
    stage.add("heart", tgid=100, stacks=at(stories.NANOSLEEP, "beat", "supervise"))
    for name, function in ("ledger", "debit"), ("janitor", "credit"):
        stage.alarm(0, name)
        stage.sleep(1200 * MS, name, **mutex(function))
    for now in range(100 * MS, 5 * SECOND, 500 * MS):
        stage.alarm(now, "heart")
        stage.sleep(now + 50 * US, "heart", **at(stories.NANOSLEEP, "beat", "supervise"))
    trace.lines.sort(key=lambda line: int(line.split()[0]))
    assert only(trace.write(5 * SECOND), "deadlock")["count"] == 2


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


def test_an_idle_pool_is_not_stuck(trace):
    assert findings(locked_up(trace, stacks=condition)) == []


def test_uninterruptible_sleeps_that_timers_end_are_no_pause(trace):
    stage = Stage(trace, "writer")
    stage.alarm(0, "writer")
    for now in range(MS, 4 * SECOND, 205 * MS):
        stage.sleep(now, "writer", state="D", **at(["balance_dirty_pages"], "save"))
        stage.alarm(now + 200 * MS, "writer")
    finding = only(trace.write(4100 * MS), "io")
    assert (finding["total_ns"], finding["culprit"]) == (4 * SECOND, None)


def test_ordinary_short_waits_are_not_counted_with_the_long_ones(trace):
    stage = Stage(trace, "committer")
    stage.alarm(0, "committer")
    now = MS
    for index in range(100):
        length_ns = 300 * MS if index == 50 else 100 * US
        stage.sleep(now, "committer", state="D", flags="iowait", **at(FSYNC, "commit"))
        stage.run(now + length_ns, "committer")
        stage.nap(now + length_ns + US, now + length_ns + MS, "committer")
        now += length_ns + 2 * MS
    finding = only(trace.write(now), "io")
    assert (finding["count"], finding["total_ns"]) == (1, 300 * MS)


def share_cpu(trace, sleeps, spare_cpu=False):
    """Two threads take turns of 5 ms on CPU 0. The second may be a service, woken by packets."""
    stage = Stage(trace, "hog")
    stage.add("other", cpu=0, state="S" if sleeps else "R")
    if spare_cpu:
        trace.cpus(1)
    stage.alarm(0, "hog")
    for now in range(MS, SECOND, 10 * MS):
        if sleeps:
            trace.waking(now, 0, 101, 100, context="softirq", kernel_stack=["sock_def_readable"])
        stage.sleep(now + 5 * MS, "hog", then="other", state="R", flags="preempt")
        leaves = at(EPOLL, "event_loop") if sleeps else {"state": "R", "flags": "preempt"}
        stage.sleep(now + (5100 * US if sleeps else 9900 * US), "other", then="hog", **leaves)
    return trace.write(1001 * MS)


def test_many_short_waits_of_a_service_for_a_cpu(trace):
    finding = only(share_cpu(trace, sleeps=True), "starvation")
    assert (who(finding), finding["total_ns"]) == (("hog", [("other", 1)]), 500 * MS)


def test_batch_jobs_that_share_a_cpu_are_healthy_unless_another_is_idle(tmp_path):
    assert findings(share_cpu(Trace(tmp_path / "full"), sleeps=False)) == []
    found = findings(share_cpu(Trace(tmp_path / "spare"), sleeps=False, spare_cpu=True))
    assert {finding["kind"] for finding in found} == {"idle_cpu"}
    assert sum(finding["total_ns"] for finding in found) == pytest.approx(SECOND, rel=0.01)


def test_a_service_ranks_above_a_batch_that_loses_more(trace):
    stage = Stage(trace)
    stage.add("copy", state="D", stacks=at(["rpc_wait_bit"], "copy_tree"))
    stories.client_and_server(stage, slow_ns=60 * MS)
    assert [f["kind"] for f in findings(trace.write(SECOND))] == ["lag", "stuck"]


@pytest.mark.parametrize("spinning", [False, True])
@pytest.mark.parametrize(
    ("cpu", "second", "steal_ns", "count"),
    [(0, 1, 30 * MS, 0), (1, 1, 30 * MS, 1), (0, 3, 30 * MS, 1), (0, 1, 10 * MS, 1)],
)
def test_what_steal_could_cover_is_not_blamed(trace, spinning, cpu, second, steal_ns, count):
    Stage(trace, "app", "other").alarm(0, "app")
    if spinning:
        trace.event(500 * MS, 0, "lock_begin", tid=100, lock=1, flags="spin")
        trace.event(525 * MS, 0, "lock_end", tid=100, lock=1)
    else:
        trace.event(500 * MS, 0, "irq_entry", irq=40, name="local_timer")
        trace.event(525 * MS, 0, "irq_exit", irq=40)
    trace.event(second * SECOND, None, "counter", kind="steal_ns", of_cpu=cpu, value=steal_ns)
    assert len(findings(trace.write(4 * SECOND))) == count


@pytest.mark.parametrize(
    "plumbing",
    [
        ["runtime/internal/syscall.Syscall6", "syscall.Nanosleep"],
        ["WaitEventSetWait", "WaitLatch"],
        ["PyObject_Vectorcall"],
        ["Builtins_CallApiCallback", "uv_sleep"],
        ["sleep_ms"],
    ],
)
def test_the_frames_are_the_applications(trace, plumbing):
    stage = Stage(trace)
    path = serve(stage, lambda start, end: stage.nap(start, end, "server", *plumbing, "load_rates"))
    assert " slept in load_rates." in only(path, "lag")["text"]


def test_waits_gives_place_role_waker_and_share(trace):
    path = trace.write(stories.chain(Stage(trace), stalls=(5, 10, 15)))
    rows = rep_json("waits", path, "--name", "*end")["waits"]
    assert [(r["name"], r["role"], r["site"], r["waker_name"], r["count"]) for r in rows[:2]] == [
        ("frontend", "reply", ["call_backend"], "backend", 20),
        ("backend", "lock", ["lookup_index"], "janitor", 3),
    ]
    assert rows[1]["total_ns"] == 3 * (80 * MS - 20 * US)
    assert rows[1]["share"] == pytest.approx(240 / 341, abs=0.001)
    rest = {(r["name"], r["mechanism"]): r["role"] for r in rows[2:]}
    assert (rest["backend", "pipe read"], rest["frontend", "nanosleep"]) == ("work", "pause")


def test_waits_and_running_add_up_to_the_threads_lives(trace):
    path = convoy(Stage(trace), 2 * MS)
    waited_ns = sum(row["total_ns"] for row in rep_json("waits", path)["waits"])
    (process,) = rep_json("threads", path, "--by", "process")["threads"]
    assert waited_ns == pytest.approx(process["lifetime_ns"] - process["running_ns"], rel=1e-4)


def shape(finding):
    hidden = ("text", "command", "name", "site", "culprit", "victims", "fingerprint")
    return {key: value for key, value in finding.items() if key not in hidden}


@pytest.mark.parametrize(
    "story",
    [
        lambda trace: convoy(Stage(trace), 2 * MS, lock=["ObjectMonitor::EnterI"]),
        lambda trace: pipeline(Stage(trace), reader_sleeps=True),
        lambda trace: queue(Stage(trace), list("abcdef"), ["g"], (["get_conn"], []), ["query"]),
        locked_up,
    ],
)
def test_a_redacted_trace_gives_the_same_findings(trace, story):
    path = story(trace)
    public = path.with_name("public.sched")
    rep("redact", path, "-o", public)
    assert findings(path)
    assert [*map(shape, findings(public))] == [*map(shape, findings(path))]


def test_a_read_from_a_pipe_that_is_a_threads_only_place_is_work(trace):
    stage = Stage(trace, "producer", "worker")
    for now in range(MS, SECOND, 200 * MS):
        stage.alarm(now, "producer")
        stage.run(now + 10 * US, "worker", by="producer")
        stage.sleep(now + 20 * US, "producer", **at(stories.NANOSLEEP, "tick", "produce"))
        stage.sleep(now + 30 * US, "worker", **at(PIPE_READ, "handle"))
    assert findings(trace.write(SECOND)) == []


def test_stacks_leads_with_the_wait_that_harms_and_not_with_idle_daemons(trace):
    stage = Stage(trace, "backend")
    stage.add("daemon", stacks=at(EPOLL, "await_work"))
    stage.alarm(0, "backend")
    stage.sleep(MS, "backend", **mutex("lock_row"))
    stage.alarm(300 * MS, "backend")
    path = trace.write(SECOND)
    assert "backend" in rep("stacks", path).stdout.splitlines()[1]
    rows = rep_json("stacks", path)["stacks"]
    assert [(row["name"], row["idle"]) for row in rows[:2]] == [
        ("daemon", True),
        ("backend", False),
    ]


def test_exclude_leaves_out_a_threads_kernel_work(trace):
    stage = Stage(trace, "hog", "service")
    for name in stage.tids:
        stage.alarm(0, name)
        trace.event(MS, stage.cpus[name], "irq_entry", irq=9, name=f"eth-{name}")
        trace.event(2 * MS, stage.cpus[name], "irq_exit", irq=9)
    rows = rep_json("kwork", trace.write(3 * MS), "--exclude", "hog")["work"]
    assert [row["name"] for row in rows] == ["eth-service"]


def test_a_save_opens_on_the_first_turn_of_a_loop_that_was_found_without_its_stack(trace):
    stage = Stage(trace)
    stage.add("loop", stacks={"kernel_stack": EPOLL})
    stage.run(5 * MS, "loop")
    stage.nap(6 * MS, 606 * MS, "loop", "handle")
    lag = {"threshold_ns": 500 * MS, "waited_ns": 602 * MS}
    trace.event(607 * MS, None, "trigger", kind="lag", tid=100, **lag)
    stage.sleep(607 * MS + US, "loop", **at(EPOLL, "run_loop"))
    assert only(trace.write(608 * MS), "trigger")["text"].startswith("Saved by lag>500 ms")
