"""A schedule with a known cause for each detector, beside the healthy one that is most like it."""

import pytest

from support import stories
from support.findings import findings, only, who
from support.harms import KILL, SOCKET_READ, condition, convoy, locked_up, pipeline, queue
from support.programs import rep
from support.stories import EPOLL, FSYNC, FUTEX, PIPE_READ, Stage, at
from support.trace import MS, SECOND, US, Trace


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


def test_a_save_opens_on_the_first_turn_of_a_loop_that_was_found_without_its_stack(trace):
    stage = Stage(trace)
    stage.add("loop", stacks={"kernel_stack": EPOLL})
    stage.run(5 * MS, "loop")
    stage.nap(6 * MS, 606 * MS, "loop", "handle")
    lag = {"threshold_ns": 500 * MS, "waited_ns": 602 * MS}
    trace.event(607 * MS, None, "trigger", kind="lag", tid=100, **lag)
    stage.sleep(607 * MS + US, "loop", **at(EPOLL, "run_loop"))
    assert only(trace.write(608 * MS), "trigger")["text"].startswith("Saved by lag>500 ms")
