"""What a wait's object adds to findings, `rep waits`, `rep why` and `rep diff`."""

import pytest

from support.findings import findings, only
from support.programs import rep, rep_json
from support.stories import EPOLL, FUTEX, NANOSLEEP, Stage, at
from support.trace import MS, SECOND, US, Trace, an_object

FLOCK = ["locks_lock_inode_wait", "__x64_sys_flock"]
KILL = ["try_to_wake_up", "complete_signal", "__x64_sys_kill"]
PIPE_WRITE = ["pipe_write", "__x64_sys_write"]
SOCKET_WRITE = ["sock_alloc_send_pskb", "unix_stream_sendmsg", "__x64_sys_sendto"]
SOCKET_READ = ["sk_wait_data", "tcp_recvmsg", "__x64_sys_recvfrom"]


def mutex(*user):
    return at(FUTEX, "pthread_mutex_lock@libc.so.6", *user)


def orders_lock(holder):
    return an_object("flock", 5, holder=holder, name="/srv/orders.lock", flags="write")


def killed_waiter(trace):
    stage = Stage(trace)
    stage.add("backup", stacks=at(NANOSLEEP, "copy_files"))
    stage.add("orders")
    stage.add("timeout")
    stage.alarm(0, "orders")
    stage.sleep(MS, "orders", **at(FLOCK, "lock_orders"), on=orders_lock(100))
    stage.alarm(700 * MS, "timeout")
    stage.run(701 * MS, "orders", by="timeout", kernel_stack=KILL)
    return trace.write(710 * MS)


def test_a_holder_that_never_runs_is_named_with_its_file(trace):
    path = killed_waiter(trace)
    finding = only(path, "lock")
    assert (finding["culprit"]["name"], finding["cause"]) == ("backup", "sleeping")
    assert finding["object"] == {"kind": "flock", "name": "/srv/orders.lock"}
    assert "slept in copy_files while holding a lock on /srv/orders.lock" in finding["text"]
    answer = rep_json("why", 1, path)
    assert (answer["causes"][0]["name"], answer["causes"][0]["ns"]) == ("backup", 700 * MS)
    assert answer["tree"][0]["object"] == finding["object"]
    assert "for a lock on /srv/orders.lock held by backup" in answer["text"]


def test_a_stopped_holder_is_told_with_its_lock(trace):
    stage = Stage(trace)
    stage.add("backup", state="T")
    stage.add("orders", stacks=at(FLOCK, "lock_orders"), on=orders_lock(100))
    (finding,) = findings(trace.write(5 * SECOND))
    assert (finding["culprit"]["name"], finding["cause"]) == ("backup", "stopped")
    assert (finding["object"]["name"], finding["site"]) == ("/srv/orders.lock", ["lock_orders"])


def test_waits_and_diff_name_the_object(trace, tmp_path):
    path = killed_waiter(trace)
    (row,) = (row for row in rep_json("waits", path)["waits"] if row["role"] == "lock")
    assert row["object"] == {"kind": "flock", "name": "/srv/orders.lock"}
    assert "a lock on /srv/orders.lock" in rep("waits", path).stdout
    good = Stage(Trace(tmp_path / "good"), "orders").trace.write(710 * MS)
    assert "file lock on /srv/orders.lock in lock_orders" in rep("diff", good, path).stdout


def test_which_thread_of_a_process_holds_a_file_is_not_guessed(trace):
    stage = Stage(trace)
    stage.process("backup", "uploader", stacks=at(NANOSLEEP, "idle_main"))
    stage.add("orders", stacks=at(FLOCK, "lock_orders"), on=orders_lock(100))
    finding = only(trace.write(5 * SECOND), "stuck")
    assert finding["text"].startswith("backup (pid 100) held a lock on /srv/orders.lock. orders")
    assert finding["culprit"]["stack"] == []


def test_only_the_time_while_it_held_the_lock_is_a_holders(trace):
    stage = Stage(trace)
    stage.process("app", "holder", "barger", "second")
    for name in stage.tids:
        stage.alarm(0, name)
    table = an_object("futex", 9, holder=101, name="table_lock")
    stage.sleep(MS, "barger", **at(NANOSLEEP, "innocent"))
    stage.sleep(MS, "holder", **at(NANOSLEEP, "reload"))
    stage.sleep(2 * MS, "second", **mutex("lookup"), on=table)
    stage.sleep(3 * MS, "app", **mutex("lookup"), on=table)
    stage.alarm(299 * MS, "barger")
    stage.alarm(300 * MS, "holder")
    stage.run(301 * MS, "second", by="holder", flags="released")
    stage.run(303 * MS, "app", by="barger", flags="released")
    path = trace.write(310 * MS)
    finding = only(path, "lock")
    assert (finding["culprit"]["name"], finding["count"]) == ("holder", 2)
    assert "while holding the mutex 'table_lock'" in finding["text"]
    causes = rep_json("why", path, "-t", 100)["causes"]
    assert sum(cause["ns"] for cause in causes if cause["name"] == "holder") == 298 * MS - 1
    assert sum(cause["ns"] for cause in causes if cause["name"] == "barger") == 2 * MS


@pytest.mark.parametrize("stacks", [mutex("transfer"), {"kernel_stack": FUTEX}])
def test_a_cycle_of_owners_is_a_proven_deadlock(trace, stacks):
    stage = Stage(trace)
    stage.process("bank", stacks=at(NANOSLEEP, "pace", "tick"))
    for index in range(4):
        stage.add(f"teller-{index}", tgid=100)
        stage.alarm(0, f"teller-{index}")
    for index, owner in enumerate([102, 103, 101, 101]):
        stage.sleep(MS, f"teller-{index}", **stacks, on=an_object("futex", owner, holder=owner))
    path = trace.write(5 * SECOND)
    finding = only(path, "deadlock")
    assert rep_json("why", 1, path)["text"].endswith("closes the cycle: a deadlock.")
    assert finding["text"].startswith("A deadlock, in which thread teller-")
    assert "through 1 more" in finding["text"]
    assert (finding["culprit"]["inferred"], finding["victims"][0]["threads"]) == (False, 4)


@pytest.mark.parametrize("length_ns", [SECOND, 2100 * MS, 6100 * MS])
def test_owners_that_are_told_late_count_from_the_start(trace, length_ns):
    stage = Stage(trace)
    stage.process("bank", "teller")
    for number, name in enumerate(stage.tids):
        stage.alarm(0, name)
        stage.sleep(MS, name, **mutex("transfer"), on=an_object("futex", 1 + number))
    for number in range(2):
        told = {"tid": 100 + number, "object": 1 + number, "holder_tid": 101 - number}
        trace.event(700 * MS, None, "object", **told)
    path = trace.write(length_ns)
    (own,) = rep_json("why", path, "-t", 100, "--from", "2ms")["tree"]
    (other,) = own["children"]
    (cycle,) = other["children"]
    assert (cycle["kind"], cycle["count"], cycle["ns"]) == ("cycle", 1, length_ns - 2 * MS)


def test_threads_behind_a_known_owner_are_no_deadlock(trace):
    stage = Stage(trace)
    stage.process("app", stacks=at(SOCKET_READ, "fetch_rates"))
    stage.add("first", tgid=100, stacks=mutex("debit"), on=an_object("futex", 7, holder=100))
    stage.add("second", tgid=100, stacks=mutex("credit"), on=an_object("futex", 8, holder=101))
    finding = only(trace.write(5 * SECOND), "stuck")
    assert (finding["culprit"]["tid"], finding["culprit"]["inferred"]) == (100, False)
    assert "fetch_rates" in finding["text"]


@pytest.mark.parametrize(("flags", "kind"), [("write", "deadlock"), ("write|shared", "stuck")])
def test_a_parent_that_waits_for_a_child_whose_pipe_it_does_not_read(trace, flags, kind):
    stage = Stage(trace)
    stage.add("runner")
    stage.add("job", stacks=at(PIPE_WRITE, "report"), on=an_object("pipe", 4, 100, flags=flags))
    stage.alarm(0, "runner")
    stage.sleep(MS, "runner", **at(["do_wait"], "run_job"), on=an_object("child", 3, holder=101))
    assert only(trace.write(5 * SECOND), kind)["victims"][0]["name"] == "job"


def calls_remote_database(trace, flags, has_clients=True):
    stage = Stage(trace, "api")
    client = an_object("tcp", 1, port=80, flags="read|accepted")
    database = an_object("tcp", 2, name="10.0.0.5:5432", flags=flags)
    packet = {"context": "softirq", "kernel_stack": ["sock_def_readable"]}
    stage.alarm(0, "api")
    for now in range(MS, 3 * SECOND, 300 * MS):
        if has_clients:
            stage.sleep(now, "api", **at(SOCKET_READ, "read_request"), on=client)
            stage.run(now + 40 * MS, "api", **packet)
        stage.sleep(now + 41 * MS, "api", **at(SOCKET_READ, "query"), on=database)
        stage.run(now + 291 * MS, "api", **packet)
    return trace.write(3 * SECOND)


def test_a_slow_peer_on_another_host_ends_the_path(trace):
    finding = only(calls_remote_database(trace, "read|opened|sent_last"), "slow_reply")
    assert finding["text"].startswith("The peer at 10.0.0.5:5432")
    assert (finding["culprit"], finding["total_ns"]) == (None, 2500 * MS)


@pytest.mark.parametrize(
    ("flags", "has_clients"), [("read|opened", True), ("read|opened|sent_last", False)]
)
def test_a_subscription_or_a_long_poll_of_another_host_is_healthy(trace, flags, has_clients):
    assert findings(calls_remote_database(trace, flags, has_clients)) == []


def test_waits_on_one_socket_share_a_row_whoever_sent_last(trace):
    stage = Stage(trace, "client", "server")
    stage.alarm(0, "client")
    stage.alarm(0, "server")
    for number in range(20):
        flags = "write|opened" + "|sent_last" * (number % 2)
        socket = an_object("unix", 1, name="/run/db.sock", flags=flags)
        stage.sleep((1 + 5 * number) * MS, "client", **at(SOCKET_WRITE, "query"), on=socket)
        stage.run((4 + 5 * number) * MS, "client", by="server")
    rows = rep_json("waits", trace.write(SECOND), "-p", 100)["waits"]
    assert [(row["count"], row["total_ns"]) for row in rows if row["object"]] == [(20, 60 * MS)]


def test_a_proxys_wait_for_its_upstream_differs_from_that_for_clients(trace):
    stage = Stage(trace, "proxy", "upstream")
    client = an_object("tcp", 1, port=80, flags="read|accepted")
    upstream = an_object("tcp", 2, name="127.0.0.1:81", flags="read|opened|loopback")
    stage.alarm(0, "proxy")
    for now in range(MS, SECOND, 10 * MS):
        stage.sleep(now, "proxy", **at(EPOLL, "event_loop"))
        stage.run(now + 6 * MS, "proxy", context="softirq", ready=client)
        stage.packet(now + 6 * MS + 10 * US, "upstream", sender="proxy")
        stage.sleep(now + 6 * MS + 20 * US, "proxy", **at(EPOLL, "event_loop"))
        stage.run(now + 9 * MS, "proxy", by="upstream", ready=upstream)
        stage.sleep(now + 9 * MS + 10 * US, "upstream", **at(SOCKET_READ, "read_request"))
    rows = rep_json("waits", trace.write(SECOND + MS), "-p", 100)["waits"]
    roles = {row["object"]["name"]: row["role"] for row in rows if row["object"]}
    assert roles == {":80": "work", "127.0.0.1:81": "reply"}


@pytest.mark.parametrize(("peer_in", "culprits"), [(NANOSLEEP, ["db"]), (EPOLL, [])])
def test_a_reply_that_never_comes_is_harm_unless_the_peer_waits_for_work(trace, peer_in, culprits):
    stage = Stage(trace)
    stage.add("db", stacks=at(peer_in, "serve"))
    call = an_object("tcp", 2, 100, name="127.0.0.1:5432", flags="read|opened|sent_last|loopback")
    stage.add("api", stacks=at(SOCKET_READ, "query"), on=call)
    assert [f["culprit"]["name"] for f in findings(trace.write(5 * SECOND))] == culprits
