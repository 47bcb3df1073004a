"""What rec keeps, and what it estimates, of a workload that costs more than the budget."""

import json
import os
import subprocess
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from support.captured import assert_all_accounted_for
from support.live import PLANTED, WORKLOADS, Recorder, background, net_rx_runs, parse_truth, record
from support.programs import rep, rep_json, rep_lines, run
from support.tables import table

pytestmark = pytest.mark.native
BUSY = WORKLOADS / "busy"
MS = 10**6


def record_busy(path, seconds, *options):
    """The client is still waiting when the recording ends."""
    with Recorder(path, *options) as recorder:
        packets = net_rx_runs()
        with background(BUSY, seconds, stdout=subprocess.PIPE) as busy:
            truth = json.loads(busy.stdout.readline())
            packets = net_rx_runs() - packets
            recorder.stop()
    return SimpleNamespace(path=path, pid=busy.pid, packets=packets, said=recorder.stderr, **truth)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return record_busy(tmp_path_factory.mktemp("busy") / "trace.sched", 2.5)


def sleeps_by_caller(busy, name, *options):
    counts, estimated = Counter(), Counter()
    for row in table("stacks", busy.path, "-p", busy.pid, "--state", "sleeping", *options):
        for function in row["user"] if row["name"] == name else ():
            counts[function] += row["count"]
            estimated[function] += row["estimated_ns"]
    return counts, estimated


def test_it_says_what_it_cost_and_what_gave_way(busy):
    info = rep_json("info", busy.path)
    assert info["recorder"]["budget_percent"] == 2 < info["recorder"]["cost_percent"]
    assert {"softirqs", "short_waits"} <= set(info["estimated"])
    assert info["stacks"]["estimated"] > info["stacks"]["captured"]
    assert info["lost"] == 0
    assert busy.said.count("over the budget of 2%, for what is always kept") == 1
    assert "Estimated from samples: time in short softirqs." in rep("kwork", busy.path).stderr
    assert "estimated from samples" in rep_json("summary", busy.path)["trust"]
    assert not rep("latency", busy.path).stderr
    rep("check", busy.path)
    assert_all_accounted_for(busy.path)


def test_the_warning_says_that_named_classes_never_give_way(path):
    assert "all the detail of what -e names" in record_busy(path, 2, "-e", "sched").said


def test_counts_stay_exact(busy):
    (row,) = table("kwork", busy.path, "--work", "NET_RX", "--by", "name")
    assert row["estimated_count"] > row["count"] / 2
    assert row["count"] == pytest.approx(busy.packets, abs=50)  # Those of other programs.
    assert row["mean_ns"] == pytest.approx(row["p50_ns"], rel=0.5)
    (client,) = table("threads", busy.path, "-t", busy.pid)
    assert client["voluntary_switches"] + client["involuntary_switches"] >= busy.often


def test_a_long_wait_has_its_own_stack_and_its_wakers(busy):
    counts, estimated = sleeps_by_caller(busy, "client")
    assert counts["ask_rarely"] == busy.rarely
    assert estimated["ask_rarely"] == 0
    assert counts["ask_often"] == pytest.approx(busy.often, rel=0.05)


def test_a_wait_that_never_ends_has_its_own_stack(busy):
    counts, estimated = sleeps_by_caller(busy, "client")
    assert (counts["ask_last"], estimated["ask_last"]) == (1, 0)


def test_a_place_with_two_stacks_keeps_their_shares(busy):
    counts, _ = sleeps_by_caller(busy, "third")
    assert counts["wait_left"] == pytest.approx(busy.left, rel=0.05)
    assert counts["wait_right"] == pytest.approx(busy.right, rel=0.05)


def test_fewer_samples_still_add_up_to_the_time_on_cpu(busy):
    assert "short_runs" in rep_json("info", busy.path)["estimated"]
    sampled_ns = sum(
        row["total_ns"] for row in table("stacks", busy.path, "-p", busy.pid, "--on-cpu")
    )
    running_ns = sum(row["running_ns"] for row in table("threads", busy.path, "-p", busy.pid))
    assert sampled_ns == pytest.approx(running_ns, rel=0.35)  # Some 30 were kept.


def test_a_packet_still_leads_to_its_sender(busy):
    """In the second second no softirq has a hook."""
    window = ["-t", busy.pid, "--from", "1.2s", "--to", "1.8s"]
    assert not [
        e for e in rep_lines("dump", busy.path, *window[2:]) if e["type"] == "softirq_raise"
    ]
    rows = table("waits", busy.path, *window)
    assert max(rows, key=lambda row: row["total_ns"])["waker_tgid"] == busy.pid
    assert "server" in {cause["name"] for cause in rep_json("why", busy.path, *window)["causes"]}


@pytest.mark.parametrize("options", [["--budget", "off"], ["-e", "sched,softirq,irq,object"]])
def test_nothing_gives_way_if_so_asked(path, options):
    busy = record_busy(path, 0.7, *options)
    info = rep_json("info", path)
    assert (info["estimated"], info["stacks"]["estimated"]) == ([], 0)
    assert (info["recorder"]["budget_percent"] is None) == ("off" in options)
    assert info["events_by_type"]["softirq_entry"] >= busy.packets


@pytest.mark.load_sensitive
def test_a_long_softirq_is_found_among_fast_ones(path):
    """Over the budget its hooks are off; but without stacks they stay, and only count."""
    for options in (["--budget", 1], ["--budget", 1, "--no-stacks"]):
        with background("taskset", "-c", 0, BUSY, 60), Recorder(path, *options):
            time.sleep(0.6)
            sender = parse_truth(run(PLANTED, "slowfilter").stdout)["sender"]
        (running,) = (row["running_ns"] for row in table("threads", path, "--name", "sender"))
        each_ns = running / sender["ops"]
        if each_ns < 11 * MS:
            pytest.skip("this kernel allows too short a socket filter")
        runs = rep_lines("kwork", path, "--events", "--work", "NET_RX", "--name", "sender")
        long = [each["run_ns"] for each in runs if each["run_ns"] > 2 * MS]
        assert len(long) == pytest.approx(sender["ops"], abs=1)
        assert sum(long) / len(long) == pytest.approx(each_ns, abs=10 * MS)
        assert "softirqs" in rep_json("info", path)["estimated"]


def test_a_preempted_threads_time_is_shared_out_by_a_sample(path):
    spin = "timeout 1.5 sh -c 'while :; do :; done'"
    cpu = max(os.sched_getaffinity(0))
    record(path, command=["taskset", "-c", cpu, "sh", "-c", f"{spin} & {spin}; wait"])
    assert "preemptions" in rep_json("info", path)["estimated"]
    rows = table("stacks", path, "--name", "sh", "--state", "runnable")
    total_ns = sum(row["total_ns"] for row in rows)
    assert sum(row["estimated_ns"] for row in rows) > total_ns / 4
    assert sum(row["total_ns"] for row in rows if row["user"]) > 0.95 * total_ns
    assert "shed" not in rep_json("summary", path)["trust"]
