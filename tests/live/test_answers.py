"""Real stalls with a known cause: the summary must name it, and `rep why` must blame it.

Other load would stall these workloads too, so each runs in a cgroup that outweighs the rest of
the machine, and the summary is narrowed to that cgroup. Kernel threads that work for it stay
outside, so other load can still take a stall over.
"""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from support.disturbance import needs_quiet
from support.live import PLANTED, Cgroup, Recorder, background, record_planted, wait_until
from support.programs import rep_json, run
from support.trace import MS

pytestmark = [
    pytest.mark.native,
    pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1"),
]


@pytest.fixture
def group():
    with Cgroup("cpu") as made:
        name, weight = ("cpu.weight", 10_000) if made.version == 2 else ("cpu.shares", 262_144)
        (made.directory / name).write_text(str(weight))
        yield made


def top_three(path, *filters):
    return rep_json("summary", path, *filters)["findings"][:3]


def find(findings, kinds, *words):
    """A finding has the kind of its worst case, which may be other load's doing."""
    matches = [f for f in findings if f["kind"] in kinds and all(w in f["text"] for w in words)]
    with needs_quiet():
        assert matches, [(finding["kind"], finding["text"]) for finding in findings]
    return matches[0]


def assert_blames(answer, kinds, *names):
    """These causes took nine tenths of the window."""
    window_ns = answer["end_ns"] - answer["start_ns"]
    assert sum(cause["ns"] for cause in answer["causes"]) == window_ns > 0
    found_ns = sum(
        cause["ns"]
        for cause in answer["causes"]
        if cause["kind"] in kinds and (not names or cause["name"] in names)
    )
    causes = [(cause["kind"], cause["name"], cause["ns"]) for cause in answer["causes"]]
    print(f"{found_ns / window_ns:.1%} of {window_ns / MS:.1f} ms: {causes}")
    with needs_quiet():
        assert found_ns >= 0.9 * window_ns, answer["text"]


def explain_worst(path, truth):
    """The window is the thread's own measurement, on the monotonic clock."""
    start_ns, end_ns = truth["worst_window_ns"]
    window = ("--from", f"mono:{start_ns}ns", "--to", f"mono:{end_ns}ns")
    return rep_json("why", path, "-t", truth["tid"], *window)


def plant(path, scenario, group):
    truth = record_planted(path, scenario, prefix=group.prefix)
    return truth, top_three(path, "--cgroup", group.name)


@pytest.mark.load_sensitive
def test_hog(path, group):
    truth, findings = plant(path, "hog", group)
    find(findings, ["starvation"], "for victim", "Thread hog-", "nice -20")
    assert_blames(explain_worst(path, truth["victim"]), ["cpu_taken"], "hog-a", "hog-b")


@pytest.mark.load_sensitive
def test_chain(path, group):
    truth, findings = plant(path, "chain", group)
    find(findings, ["lock"], "frontend", "backend", "janitor", "compact_index")
    assert sum("janitor" in finding["text"] for finding in findings) == 1
    answer = explain_worst(path, truth["frontend"])
    assert_blames(answer, ["timer"], "janitor")
    assert "compact_index" in answer["causes"][0]["stack"]


@pytest.mark.load_sensitive
def test_throttle(path, group):
    group.set_quota(20_000)
    truth, findings = plant(path, "throttle", group)
    find(findings, ["throttling"], group.name, "20.0 ms per 100 ms", "spent by thread burner-")
    assert_blames(explain_worst(path, truth["victim"]), ["throttled"])


@pytest.mark.load_sensitive
def test_fsync(path, group):
    truth, findings = plant(path, "fsync", group)
    if truth["committer"]["stall_total_ns"] < 150 * MS:
        pytest.skip("this file system hardly makes fsync wait")
    # Each wait is a few milliseconds, so the thread's very longest is often other load's doing.
    number = findings.index(find(findings, ["io"], "committer", "fsync", "commit_log")) + 1
    assert_blames(rep_json("why", number, path, "--cgroup", group.name), ["io"])


@pytest.mark.load_sensitive
def test_mmaplock(path, group):
    truth, findings = plant(path, "mmaplock", group)
    find(findings, ["lock"], "Thread mapper of", "while holding a kernel lock")
    assert_blames(explain_worst(path, truth["faulter-a"]), ["lock"], "mapper")


@pytest.mark.load_sensitive
def test_shortlived(path, group):
    truth, findings = plant(path, "shortlived", group)
    storm = find(findings, ["storm"], "spawner", "mayfly")
    assert 0.9 * truth["spawner"]["ops"] <= storm["count"] <= truth["spawner"]["ops"]


@pytest.mark.load_sensitive
def test_slow_softirq(path, group):
    truth, findings = plant(path, "slowfilter", group)
    if truth["sender"]["stall_total_ns"] < 11 * MS * truth["sender"]["ops"]:
        pytest.skip("this kernel allows too short a socket filter")
    find(findings, ["interrupt"], "NET_RX", "raised by sender")
    assert_blames(explain_worst(path, truth["victim"]), ["softirq"], "NET_RX")


@pytest.mark.load_sensitive
def test_a_healthy_workload_has_no_finding(path, group):
    truth = record_planted(path, "pingpong", arguments=[20_000], prefix=group.prefix)
    pair = ("-t", f"{truth['ping']['tid']},{truth['pong']['tid']}")
    chosen = rep_json("threads", path, *pair)["threads"]
    assert sorted(thread["name"] for thread in chosen) == ["ping", "pong"]
    with needs_quiet():
        assert top_three(path, *pair) == []


class Redis:
    """A server of our own on CPU 0, and a client on CPU 1 that asks it every 5 ms."""

    def __init__(self, port, group):
        self.address = ["-h", "127.0.0.1", "-p", str(port)]
        self.client_prefix = [*group.prefix, "taskset", "-c", "1"]

    def command(self, *words, status=0):
        return run("redis-cli", *self.address, *words, status=status).stdout

    @contextmanager
    def client(self):
        words = [*self.client_prefix, "redis-cli", *self.address, "-r", "-1", "-i", "0.005"]
        with background(*words, "GET", "key:1", stdout=subprocess.DEVNULL) as process:
            yield process

    def await_requests(self, count):
        def served():
            statistics = self.command("INFO", "commandstats").partition("cmdstat_get:calls=")[2]
            return int(statistics.partition(",")[0] or 0)

        target = served() + count
        wait_until(lambda: served() >= target, "the client's requests")


@contextmanager
def redis_server(folder, group, server_group):
    if not (shutil.which("redis-server") and shutil.which("redis-cli")):
        pytest.skip("redis-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    settings = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    words = [*server_group.prefix, "taskset", "-c", "0", "redis-server", *settings]
    with background(*words, "--enable-debug-command", "local", stdout=subprocess.PIPE) as server:
        assert any(b"Ready to accept" in line for line in server.stdout)
        yield Redis(port, group)


def client_side(path, client):
    return top_three(path, "-t", client.pid), rep_json("why", path, "-t", client.pid)


@pytest.mark.load_sensitive
def test_redis_held_up_by_a_slow_command(path, group):
    with redis_server(path.parent, group, group) as redis:
        redis.command("DEBUG", "POPULATE", 500_000)
        with redis.client() as client, Recorder(path, "--sample", 999):
            redis.await_requests(60)
            redis.command("KEYS", "*nothing*")
            redis.await_requests(20)
        logged_ns = int(redis.command("SLOWLOG", "GET", 1).split()[2]) * 1000
    findings, answer = client_side(path, client)
    find(findings, ["slow_reply"], "redis-server (pid", "was running", "before answering")
    assert_blames(answer, ["running"], "redis-server")
    assert "keysCommand" in answer["causes"][0]["stack"]
    with needs_quiet():
        assert answer["end_ns"] - answer["start_ns"] == pytest.approx(logged_ns, abs=15 * MS)


@pytest.mark.load_sensitive
def test_redis_held_up_by_a_hog(path, group):
    with redis_server(path.parent, group, group) as redis, redis.client() as client, Recorder(path):
        redis.await_requests(200)
        run(*group.prefix, PLANTED, "hog")
        redis.await_requests(20)
    findings, answer = client_side(path, client)
    find(findings, ["starvation"], "that redis-server (pid", "Thread hog-")
    assert_blames(answer, ["cpu_taken"], "hog-a", "hog-b")


@pytest.mark.load_sensitive
def test_redis_held_up_by_a_quota(path, group):
    with Cgroup("cpu", parent=group) as limited, Cgroup("cpu", parent=group) as clients:
        with redis_server(path.parent, clients, limited) as redis:
            limited.set_quota(10_000)
            with redis.client() as client, Recorder(path):
                redis.await_requests(60)
                load = ["-q", "-t", "set", "-n", 40_000, "-c", 4, "-P", 16]
                run(*redis.client_prefix, "redis-benchmark", *redis.address, *load)
                redis.await_requests(20)
        assert limited.cpu_stat()["nr_throttled"] > 0
    findings, answer = client_side(path, client)
    find(findings, ["throttling"], "redis-cli", limited.name, "10.0 ms per 100 ms")
    assert_blames(answer, ["throttled"], "redis-server")
