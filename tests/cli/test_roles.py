"""Waits that a stack alone would misjudge, each beside the case that is most like it."""

import pytest

from support import stories
from support.findings import findings, only
from support.stories import EPOLL, FUTEX, NANOSLEEP, Stage, at
from support.trace import MS, SECOND, US

ACCEPT = ["inet_csk_accept", "__x64_sys_accept4"]
POLL = ["do_sys_poll", "__x64_sys_poll"]
SEMOP = ["__do_semtimedop", "__x64_sys_semtimedop"]
SOCKET_READ = ["sk_wait_data", "tcp_recvmsg", "__x64_sys_recvfrom"]


def mutex(*user):
    return at(FUTEX, "pthread_mutex_lock@libc.so.6", *user)


def condition(*user):
    return at(FUTEX, "pthread_cond_wait@libc.so.6", *user)


def write(stage, end_ns):
    stage.trace.lines.sort(key=lambda line: int(line.split()[0]))
    return stage.trace.write(end_ns)


@pytest.mark.parametrize("holder_waits_in", [ACCEPT, NANOSLEEP])
def test_a_queue_behind_one_that_waits_for_work_is_an_idle_pool(trace, holder_waits_in):
    stage, names = Stage(trace), [f"worker-{index}" for index in range(4)]
    stage.process("app", *names)
    for name in names:
        stage.alarm(0, name)
    stage.sleep(US, names[0], **at(holder_waits_in, "serve"))
    for name in names[1:]:
        stage.sleep(2 * US, name, **mutex("serve"))
    ending = {"context": "softirq"} if holder_waits_in == ACCEPT else {"flags": "timer"}
    for turn, now in enumerate(range(100 * MS, 3 * SECOND, 100 * MS)):
        holder, heir = names[turn % 4], names[(turn + 1) % 4]
        stage.run(now, holder, **ending)
        stage.run(now + 10 * US, heir, by=holder)
        stage.sleep(now + 20 * US, heir, **at(holder_waits_in, "serve"))
        stage.sleep(now + 500 * US, holder, **mutex("serve"))
    found = findings(write(stage, 3 * SECOND))
    expected = [] if holder_waits_in == ACCEPT else [("lock", "sleeping")]
    assert [(f["kind"], f["cause"]) for f in found] == expected


@pytest.mark.parametrize(("leader_in", "kinds"), [("serve", []), ("await_admin", ["deadlock"])])
def test_a_pool_that_is_idle_throughout_behind_its_leader(trace, leader_in, kinds):
    stage = Stage(trace)
    stage.process("app", stacks=at(ACCEPT, leader_in))
    for index in range(3):
        stage.add(f"worker-{index}", tgid=100, stacks=mutex("serve"))
    assert [f["kind"] for f in findings(trace.write(5 * SECOND))] == kinds


def test_processes_that_queue_on_one_semaphore_are_one_finding(trace):
    stage, names = Stage(trace), ["first", "second", "third"]
    for name in names:
        stage.add(name)
        trace.event(0, 0, "rename", tid=stage.tids[name], name="counter")
        stage.alarm(0, name)
    for name in names[1:]:
        stage.sleep(US, name, **at(SEMOP, "count"))
    for turn, now in enumerate(range(MS, 3 * SECOND, 30 * MS)):
        holder, heir = names[turn % 3], names[(turn + 1) % 3]
        stage.nap(now, now + 29 * MS, holder, "update", "count")
        stage.run(now + 29 * MS + 10 * US, heir, by=holder)
        stage.sleep(now + 29 * MS + 20 * US, holder, **at(SEMOP, "count"))
    finding = only(write(stage, 3 * SECOND + MS), "lock")
    assert (len(finding["victims"]), finding["cause"]) == (3, "sleeping")
    assert finding["total_ns"] == pytest.approx(6 * SECOND, rel=0.05)


def test_a_holder_that_meets_a_second_lock_is_still_to_blame(trace):
    stage = Stage(trace)
    stage.process("app", "holder", "logger")
    for name in stage.tids:
        stage.alarm(0, name)
    stage.sleep(MS, "app", **mutex("lookup"))
    stage.nap(MS, 500 * MS, "holder", "reload")
    stage.sleep(500 * MS + 10 * US, "holder", **mutex("write_log"))
    stage.run(501 * MS, "holder", by="logger")
    stage.run(501 * MS + 10 * US, "app", by="holder")
    finding = only(write(stage, 510 * MS), "lock")
    assert (finding["culprit"]["name"], finding["cause"]) == ("holder", "sleeping")


@pytest.mark.parametrize("withheld", [False, True])
def test_a_backoff_in_a_thread_whose_own_sleeps_run_together(trace, withheld):
    stage = Stage(trace)
    stage.process("store", "merger")
    stage.alarm(0, "store")
    for now in range(MS, 200 * MS, 4 * MS):
        stage.nap(now, now + 4 * MS - 10 * US, "store", "append")
    stage.alarm(200 * MS, "merger")
    for now in range(201 * MS, 801 * MS, 30 * MS):
        stage.sleep(now, "store", **at(NANOSLEEP, "append_row", "append"))
        if withheld and now == 501 * MS:
            trace.switch(now + 30 * MS - 10 * US, 0, 0, 100)
        else:
            stage.alarm(now + 30 * MS - 10 * US, "store")
    stage.sleep(400 * MS, "merger", state="R", flags="preempt")
    trace.switch(400 * MS + 100 * US, 1, 0, 101)
    stage.sleep(790 * MS, "merger", **at(NANOSLEEP, "merge"))
    stage.nap(801 * MS, 805 * MS, "store", "append")
    (finding,) = findings(write(stage, 810 * MS))
    assert (finding["culprit"]["name"], finding["worst_ns"]) == ("merger", 600 * MS - 10 * US)


def test_a_timeout_that_wakes_the_next_in_line_ends_no_wait(trace):
    stage = Stage(trace)
    stage.process("first", "second", "holder")
    for name in stage.tids:
        stage.alarm(0, name)
    for now in range(MS, 401 * MS, 40 * MS):
        stage.sleep(now, "first", **mutex("charge"))
        stage.sleep(now, "second", **mutex("charge"))
        if now < 361 * MS:
            stage.alarm(now + 40 * MS - 30 * US, "first")
            stage.run(now + 40 * MS - 20 * US, "second", by="first")
    stage.run(400 * MS, "first", by="holder")
    stage.run(400 * MS + 10 * US, "second", by="holder")
    finding = only(write(stage, 410 * MS), "lock")
    assert (finding["count"], finding["culprit"]["name"]) == (2, "holder")


def serve(stage, stall, loop=None, rest=None):
    """Forty requests from other hosts. `stall` fills 200 ms of the tenth."""
    loop = loop or at(EPOLL, "event_loop")
    now = MS
    for turn in range(40):
        stage.run(now, "server", context="softirq", kernel_stack=["sock_def_readable"])
        if rest:
            stage.sleep(now + 10 * US, "server", **loop)
            stage.run(now + 50 * US, "server", context="softirq")
        if turn == 10:
            stall(now + 60 * US, now + 200 * MS)
            now += 200 * MS
        stage.sleep(now + 100 * US, "server", **(rest or loop))
        now += 5 * MS
    return write(stage, now)


def test_a_loop_that_calls_a_slow_peer_is_to_blame_for_blocking(trace):
    stage = Stage(trace, "server", "resolver")

    def resolve(start_ns, end_ns):
        stage.packet(start_ns, "resolver", sender="server")
        stage.sleep(start_ns + 10 * US, "server", **at(SOCKET_READ, "resolve_host"))
        stage.nap(start_ns + 20 * US, end_ns - 20 * US, "resolver", "look_up")
        stage.packet(end_ns, "server", sender="resolver")
        stage.sleep(end_ns + 10 * US, "resolver", **at(SOCKET_READ, "read_query"))

    finding = only(serve(stage, resolve), "lag")
    assert (finding["culprit"]["name"], finding["cause"]) == ("server", "blocked")
    assert "waited for resolver (pid 101) in resolve_host" in finding["text"]


@pytest.mark.parametrize("caller", ["node::SyncProcessRunner::Spawn", "node::RunNested"])
def test_a_loop_inside_a_turn_is_not_the_wait_for_work(trace, caller):
    stage = Stage(trace, "server", "gzip")
    stage.alarm(0, "gzip")

    def spawn(start_ns, end_ns):
        stage.sleep(start_ns, "server", **at(EPOLL, "uv_run", caller, "uv_run"))
        stage.run(end_ns, "server", by="gzip")

    finding = only(serve(stage, spawn, loop=at(EPOLL, "uv_run")), "lag")
    assert finding["worst_ns"] == 200 * MS + 100 * US


@pytest.mark.parametrize(("rest", "kinds"), [(None, ["lag"]), (at(ACCEPT, "next_client"), [])])
def test_a_worker_that_polls_its_one_connection_has_no_loop(trace, rest, kinds):
    stage = Stage(trace, "server")
    path = serve(stage, lambda *_: None, loop=at(POLL, "read_request"), rest=rest)
    assert [f["kind"] for f in findings(path)] == kinds


@pytest.mark.parametrize("reads", [1, 3])
def test_nor_has_one_that_reads_more_often_than_it_accepts(trace, reads):
    stage, now = Stage(trace, "server"), MS
    steps = [at(POLL, "read_request"), *[at(SOCKET_READ, "drain")] * reads]
    for turn in range(40):
        stage.run(now, "server", context="softirq", kernel_stack=["sock_def_readable"])
        for index, step in enumerate(steps):
            now += 200 * MS if (turn, index) == (10, 1) else 10 * US
            stage.sleep(now, "server", **step)
            now += 40 * US
            stage.run(now, "server", context="softirq")
        stage.sleep(now + 100 * US, "server", **at(ACCEPT, "next_client"))
        now += 5 * MS
    assert findings(write(stage, now)) == []


def test_a_turn_goes_on_past_a_thread_that_the_kernel_hides(trace):
    stage = Stage(trace, "server")
    trace.thread(900, "hidden")

    def compute(start_ns, _):
        trace.switch(start_ns + 100 * MS, 0, 100, 900, state="R", flags="preempt")
        trace.switch(start_ns + 110 * MS, 0, 901, 100)

    assert only(serve(stage, compute), "lag")["worst_ns"] == 200 * MS + 100 * US


def test_a_condition_that_few_requests_wait_long_on_is_a_lock(trace):
    stage = Stage(trace, "buyer")
    stage.process("db", "other")
    stage.alarm(0, "other")
    now = MS
    for request in range(90):
        stage.alarm(now, "buyer")
        stage.packet(now + 10 * US, "db", sender="buyer")
        stage.sleep(now + 20 * US, "buyer", **at(SOCKET_READ, "query"))
        if request % 3 == 0:
            stage.sleep(now + 30 * US, "db", **condition("read_row", "execute", "connection"))
            if request == 45:
                stage.nap(now, now + 400 * MS, "other", "take_stock", "connection")
                now += 400 * MS
            stage.run(now + 80 * US, "db", by="other")
        stage.packet(now + 100 * US, "buyer", sender="db")
        stage.sleep(now + 110 * US, "db", **at(SOCKET_READ, "read_query", "connection"))
        stage.sleep(now + 120 * US, "buyer", **at(NANOSLEEP, "think"))
        now += 5 * MS
    finding = only(write(stage, now), "lock")
    assert (finding["culprit"]["name"], finding["site"][0]) == ("other", "read_row")


@pytest.mark.parametrize(
    ("nice", "sends", "count"), [(10, False, 1), (19, True, 1), (19, False, 0)]
)
def test_a_niced_thread_asked_to_wait_unless_it_serves(trace, nice, sends, count):
    stage = Stage(trace, "hog")
    stage.add("other", cpu=0)
    stage.attributes("other", priority=120 + nice)
    stage.alarm(0, "hog")
    packet = {"context": "softirq", "kernel_stack": ["sock_def_readable"]}
    for now in range(MS, SECOND, 10 * MS):
        trace.waking(now, 0, 101, 100, **(packet if sends else {"flags": "timer"}))
        stage.sleep(now + 5 * MS, "hog", then="other", state="R", flags="preempt")
        stage.sleep(now + 5100 * US, "other", then="hog", **at(EPOLL, "event_loop"))
    assert len(findings(trace.write(1001 * MS))) == count


def test_bystanders_gain_no_rank_by_their_number(trace):
    stage = Stage(trace)
    for index in range(60):
        stage.add(f"flock-{index}", cpu=0, stacks=at(["locks_lock_inode_wait"], "take_turn"))
    trace.cpus(0)
    stories.client_and_server(stage, slow_ns=60 * MS)
    assert [f["kind"] for f in findings(trace.write(SECOND))] == ["lag", "stuck"]


def test_a_few_long_stalls_stand_apart_from_a_convoy_on_their_lock(trace):
    stage, names = Stage(trace), ["first", "second", "third"]
    stage.process("reloader", *names)
    for name in stage.tids:
        stage.alarm(0, name)
    for name in names[1:]:
        stage.sleep(US, name, **mutex("update"))
    now = 0
    for turn in range(600):
        holder, heir = names[turn % 3], names[(turn + 1) % 3]
        if turn == 300:
            stage.nap(now + 2 * US, now + 400 * MS, holder, "reload", "update")
            now += 400 * MS
        now += 2 * MS
        stage.run(now, heir, by=holder)
        stage.sleep(now + US, holder, **mutex("update"))
    found = findings(write(stage, now + MS))
    assert [f["cause"] for f in found] == ["running", "sleeping"]
    assert sum(f["total_ns"] for f in found) == pytest.approx(2 * now, rel=0.01)


@pytest.mark.parametrize("rivals", [["cc1", "cc1", "cc1"], ["cc1", "java", "gzip"]])
def test_one_of_many_rivals_is_not_blamed_alone(trace, rivals):
    stage = Stage(trace, "service")
    for index, name in enumerate(rivals):
        trace.thread(200 + index, name, state="R")
    packet = {"context": "softirq", "kernel_stack": ["sock_def_readable"]}
    trace.switch(0, 0, 0, 200)
    for turn, now in enumerate(range(MS, SECOND, 10 * MS)):
        rival, heir = 200 + turn % 3, 200 + (turn + 1) % 3
        trace.waking(now, 0, 100, rival, **packet)
        trace.switch(now + 6 * MS, 0, rival, 100, state="R", flags="preempt")
        trace.switch(now + 6100 * US, 0, 100, heir, **at(EPOLL, "event_loop"))
    finding = only(write(stage, 1001 * MS), "starvation")
    assert finding["text"].startswith("Too many wanted the CPUs.") == ("java" in rivals)


def test_threads_that_are_idle_for_good_do_not_share_the_role_of_one_short_wait(trace):
    stage = Stage(trace)
    stage.process("app", "helper")
    for index in range(6):
        stage.add(f"pool-{index}", tgid=100, stacks=condition("base_wait"))
    stage.alarm(0, "app")
    stage.alarm(0, "helper")
    for now in range(MS, 900 * MS, 10 * MS):
        stage.nap(now, now + 8 * MS, "app")
    stage.sleep(900 * MS, "app", **condition("base_wait"))
    stage.run(901 * MS, "app", by="helper")
    assert findings(write(stage, 2 * SECOND)) == []


def test_a_thread_of_a_runtime_that_shares_its_poller_is_no_loop(trace):
    stage = Stage(trace)
    stage.process("server", "other")
    stage.alarm(0, "other")
    stage.sleep(US, "other", **at(EPOLL, "runtime.netpoll"))
    assert findings(serve(stage, lambda *_: None, loop={"kernel_stack": EPOLL})) == []
