"""Requests in synthetic traces, whose every cause is known."""

import random
from collections import Counter

import pytest

from support.programs import rep, rep_json, rep_lines
from support.schedule import Schedule
from support.server import ACCEPTOR, HOG, HOLDER, ON_MUTEX, SECRET_ID, WORKER, Server, queue_one
from support.spec_reader import Reader
from support.trace import MS, SECOND, US, Trace


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path / "trace.sched")


def sums(explanation):
    totals = Counter()
    for cause in explanation["causes"]:
        totals[cause["kind"]] += cause["ns"]
    return totals


def test_places_in_one_function_are_one_cause(server):
    for function in ("scan_keys", "scan_keys!elsewhere"):
        server.serve(99)
        server.begin()
        server.run(20 * MS)
        server.event(server.now, 0, "sample", tid=WORKER, user_stack=[function, "main"])
        server.run(20 * MS)
        server.mark("done")
    assert "more running in scan_keys." in " ".join(rep("requests", server.finish()).stdout.split())


@pytest.mark.parametrize(
    ("stall", "party"), [("lock", "gc"), ("cpu", "hog"), ("quota", "/shop"), ("run", None)]
)
def test_the_tail_is_set_apart_by_its_cause(server, stall, party):
    for _ in range(3):
        server.serve(99)
        server.serve(1, stall, 41 * MS)
    report = rep_json("requests", server.finish())

    (name,) = report["names"]
    assert (name["name"], name["count"], name["max_ns"]) == ("checkout", 300, 41_100 * US)
    assert name["p50_ns"] == pytest.approx(100 * US, rel=1 / 64)
    first = report["tails"][0]["causes"][0]
    cause = "running" if stall == "run" else stall
    assert (first["cause"], first["name"] or first["cgroup"]) == (cause, party)
    assert first["excess_ns"] == pytest.approx(41 * MS, abs=2)
    assert [row["cause"] for row in report["requests"][:4]] == [cause] * 3 + ["running"]
    assert [row["number"] for row in report["requests"]] == list(range(1, 301))

    finding = rep_json("summary", server.path)["findings"][0]
    assert (finding["kind"], finding["cause"], finding["count"]) == ("slow_request", cause, 3)
    assert (party or "running") in finding["text"]
    assert rep_json("why", server.path, 1) == rep_json("why", server.path, "--request", 1)


def test_a_large_tail_is_sampled_without_bias(server):
    """Twenty very slow requests, among hundreds that are a little slow for another reason."""
    for number in range(400):
        server.serve(99)
        server.serve(1, *(("lock", 30 * MS) if number % 20 == 7 else ("cpu", MS + number * US)))
    (tail,) = rep_json("requests", server.finish(), "--top", 1)["tails"]
    excess = {row["cause"]: row["excess_ns"] for row in tail["causes"]}
    assert tail["count"] == 400 > tail["walked"]
    assert excess["lock"] == pytest.approx(30 * MS / 20, rel=0.001)
    assert excess["cpu"] == pytest.approx(1200 * US * 19 / 20, rel=0.05)


def test_a_real_time_servers_wait_behind_a_lower_priority_is_for_the_cpu(server):
    server.event(-1, None, "attributes", tid=WORKER, priority=19, policy=1)
    server.event(-1, None, "attributes", tid=HOG, priority=120)
    server.serve(99)
    server.serve(1, "cpu", 41 * MS)
    assert rep_json("requests", server.finish())["requests"][0]["cause"] == "cpu"
    assert rep_json("summary", server.path)["findings"][0]["kind"] == "slow_request"


def test_a_finding_speaks_for_all_the_requests_that_it_counts(server):
    server.serve(600)
    server.serve(5, "lock", 100 * MS)
    server.serve(295, "cpu", 25 * MS)
    finding = rep_json("summary", server.finish())["findings"][0]
    assert (finding["count"], finding["cause"]) == (300, "cpu")
    assert "24.6 ms more waiting for a CPU behind hog" in finding["text"]


def test_even_requests_are_no_finding(server):
    server.serve(20, "run", 30 * MS)
    assert rep_json("summary", server.finish())["findings"] == []
    assert "Nothing sets the tail apart" in rep("requests", server.path).stdout


def test_requests_that_all_wait_for_a_lock_are_one_finding_whatever_their_names(server):
    server.serve(10, "lock", 30 * MS)
    server.serve(5, "lock", 25 * MS, name="search")
    findings = rep_json("summary", server.finish())["findings"]
    (finding,) = [each for each in findings if each["kind"] == "slow_request"]
    assert (finding["number"], finding["count"], finding["culprit"]["tid"]) == (1, 15, HOLDER)


def test_a_request_is_followed_through_a_queue(server):
    server.serve(20)
    queue_one(server)
    why = rep_json("why", server.finish(), "--request", 1)
    assert sums(why) == {"running": MS + US, "queued": 32 * MS, "cpu_taken": 4 * MS}
    queued = why["tree"][0]
    assert (queued["kind"], queued["tid"]) == ("queued", ACCEPTOR)
    assert (queued["children"][0]["tid"], queued["children"][0]["function"]) == (WORKER, "put")
    row = rep_json("requests", server.path)["requests"][0]
    assert (row["id"], row["tid"], row["end_tid"]) == (SECRET_ID, ACCEPTOR, WORKER)
    assert row["cause"] == "lock"
    assert str(SECRET_ID) in rep("requests", server.path, "--csv").stdout


def test_a_cut_keeps_the_length_of_a_request_that_began_before_it(server, tmp_path):
    queue_one(server)
    rep("cut", server.finish(), "--from", "32.01ms", "-o", tmp_path / "cut")
    (row,) = rep_json("requests", tmp_path / "cut")["requests"]
    assert (row["start_ns"], row["duration_ns"], row["id"]) == (-32 * MS, 37_001 * US, SECRET_ID)
    why = rep_json("why", tmp_path / "cut", "--request", 1)
    assert sums(why) == {"unknown": MS, "queued": 32 * MS, "cpu_taken": 4 * MS, "running": US}


def test_redaction_renumbers_ids_and_hides_names(server, tmp_path):
    server.serve(1, request_id=SECRET_ID + 1)
    queue_one(server)
    rep("redact", server.finish(), "-o", tmp_path / "redacted")
    before = rep_json("requests", server.path)["requests"]
    after = rep_json("requests", tmp_path / "redacted")["requests"]
    assert [row["duration_ns"] for row in after] == [row["duration_ns"] for row in before]
    assert [row["id"] for row in after] == [2, 1]
    assert "checkout" not in rep("dump", tmp_path / "redacted").stdout


def test_numbers_do_not_change_with_filters(server):
    server.serve(1, "run", 9 * MS)
    server.begin("search", ACCEPTOR)
    server.run(5 * MS)
    server.mark("done", ACCEPTOR)
    server.serve(1, "run", 7 * MS)
    server.finish()
    for options, numbers in [
        (["--request", "sea*"], [3]),
        (["-t", ACCEPTOR], [3]),
        (["--name", "worker", "--top", 2], [1, 2]),
        (["--from", "10ms", "--top", 1], [2]),
        (["--sort", "start"], [1, 3, 2]),
    ]:
        rows = rep_json("requests", server.path, *options)["requests"]
        assert [row["number"] for row in rows] == numbers, options
    assert "has 3" in rep("why", server.path, "--request", 4, status=2).stderr


def test_requests_without_an_end_are_told_apart(server, tmp_path):
    server.begin("lost")
    server.lost(server.now + 1, 0, 1, classes="request")
    for step in "abandoned", "cancelled":
        server.begin(step)
        server.mark(step)
    server.begin("killed", ACCEPTOR)
    server.event(server.now + MS, 1, "exit", tid=ACCEPTOR)
    server.switch(server.now + MS + 1, 1, ACCEPTOR, 0, state="X")
    server.begin("stuck")
    server.switch(server.now, 0, WORKER, 0, **ON_MUTEX)
    server.run(2 * SECOND)
    report = rep_json("requests", server.finish())
    counts = {
        row["name"]: [row[key] for key in ("count", "unfinished", "abandoned", "lost")]
        for row in report["names"]
    }
    assert counts == {
        "stuck": [0, 1, 0, 0],
        "killed": [0, 1, 0, 0],
        "abandoned": [0, 0, 1, 0],
        "lost": [0, 0, 0, 1],
    }
    listed = [(row["name"], row["duration_ns"], row["finished"]) for row in report["requests"]]
    assert listed == [("stuck", 2 * SECOND + 10 * US, False), ("killed", MS, False)]
    assert "never ended" in rep_json("summary", server.path)["findings"][0]["text"]
    rep("cut", server.path, "--from", "1s", "-o", tmp_path / "cut")
    assert "lost" not in [row["name"] for row in rep_json("requests", tmp_path / "cut")["requests"]]


@pytest.mark.parametrize("others_miss_theirs", [False, True])
def test_a_missed_end_is_no_finding(server, others_miss_theirs):
    server.serve(20)
    if others_miss_theirs:
        server.begin()
        server.mark("abandoned")
    server.begin()
    server.switch(server.now, 0, WORKER, 0, kernel_stack=["schedule", "ep_poll", "do_epoll_wait"])
    server.run(SECOND)
    kinds = [finding["kind"] for finding in rep_json("summary", server.finish())["findings"]]
    assert ("slow_request" in kinds) != others_miss_theirs


@pytest.mark.parametrize("seed", range(4))
def test_causes_sum_to_the_length_of_any_route(tmp_path, seed):
    """Requests hop at random between the threads of a random schedule, born or not."""
    trace, choose = Trace(tmp_path / "trace.sched"), random.Random(seed)

    class WithRequests(Schedule):
        serial, open_ns, lengths = 0, None, None

        def _advance(self):
            super()._advance()
            if self.open_ns is None:
                self.open_ns, self.lengths = {}, []
            fields = {"tid": choose.choice(self.live).tid}
            if len(self.open_ns) < 3:
                self.serial += 1
                self.open_ns[self.serial] = self.now
                trace.event(self.now, None, "request_begin", serial=self.serial, **fields)
            elif choose.random() < 0.2:
                fields["serial"] = choose.choice(list(self.open_ns))
                step = choose.choice(["leaves", "resumes", "leaves", "resumes", "done"])
                kind = "request_end" if step == "done" else "request_move"
                trace.event(self.now, None, kind, step=step, **fields)
                if step == "done":
                    self.lengths.append(self.now - self.open_ns.pop(fields["serial"]))

    schedule = WithRequests(trace, seed, 3, steps=400, gaps=True, quota=True)
    rows = rep_json("requests", trace.write(schedule.end_ns))["requests"]
    finished = [row["duration_ns"] for row in rows if row["finished"]]
    assert finished == sorted(schedule.lengths, reverse=True) != []
    for row in rows[:8]:
        why = rep_json("why", trace.path, "--request", row["number"], "--memory", "1k")
        assert sum(sums(why).values()) == row["duration_ns"]
        assert sum(step["ns"] for step in why["tree"]) == row["duration_ns"]


def test_the_specification_covers_requests(server):
    queue_one(server)
    events = Reader(server.finish().read_bytes()).events()
    dumped = rep_lines("dump", server.path, "--type", "request_begin,request_move,request_end")
    keys = "type", "tid", "serial", "step", "id_low", "id_high"
    assert [[each.get(key) for key in keys] for each in events if "request" in each["type"]] == [
        [each.get(key) for key in keys] for each in dumped
    ]
    assert len(dumped) == 4


def test_a_trace_without_requests_says_so(tmp_path):
    path = Server(tmp_path / "trace.sched", classes="sched").finish()
    assert "--request" in rep("requests", path).stderr
    assert "without requests" in rep("why", path, "--request", 1, status=1).stderr
