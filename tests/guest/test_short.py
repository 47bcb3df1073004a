"""The guests that every commit boots: one with more CPUs than the host has, and one for real-time
work."""

import json

import pytest

from guest.machine import STEADY_CLOCK, run_guest
from guest.scheduling import ONE_CPU, check_late, stage
from support.programs import BUILD, REC, rep, rep_json

CPUS = 8
ROUND_TRIPS = 500
SCRIPT = f"""
cat >/tmp/work <<'END'
for cpu in $(seq 0 {CPUS - 1}); do
    taskset -c $cpu /busybox/sleep 0.1 &
done
planted pingpong {ROUND_TRIPS} >truth
planted chain >/dev/null
wait
END
rec -o trace.sched -e sched,wakeup,irq,softirq,workqueue,lock --verify-stacks -- sh /tmp/work
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    programs = [REC, BUILD / "tests/workloads/planted"]
    result = run_guest(SCRIPT, folder, cpus=CPUS, programs=programs, **STEADY_CLOCK)
    assert result.kernel_warnings == []
    return folder


def test_every_cpu_writes_its_own_ring(out):
    rep("check", out / "trace.sched")
    info = rep_json("info", out / "trace.sched")
    assert (info["cpus"], info["ownership_violations"]) == (list(range(CPUS)), 0)
    assert all(cpu["busy_ns"] > 0 for cpu in rep_json("cpus", out / "trace.sched")["cpus"])


def test_switches_agree_with_the_kernels_count(out):
    threads = {row["tid"]: row for row in rep_json("threads", out / "trace.sched")["threads"]}
    truths = [json.loads(line) for line in (out / "truth").read_text().splitlines()]
    assert len(truths) == 2
    for truth in truths:
        # A thread switches a few more times after it has read its own counts.
        assert 0 <= threads[truth["tid"]]["voluntary_switches"] - truth["voluntary"] <= 20


def test_stacks_are_named_and_verify(out):
    stacks = rep_json("info", out / "trace.sched")["stacks"]
    assert stacks["verified"] > 0
    assert stacks["mismatched"] == 0
    rows = rep_json("stacks", out / "trace.sched", "--name", "janitor")["stacks"]
    assert any("compact_index" in row["user"] and "schedule" in row["kernel"] for row in rows)


def test_a_real_time_threads_misses_are_explained(tmp_path):
    names = ("interrupts_off", "inversion")
    for name, scene in stage(tmp_path, {name: ONE_CPU[name] for name in names}, "6.12").items():
        check_late(scene, name)
