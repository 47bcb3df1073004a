"""Threads' states, wakers and attributes, against what the threads know of themselves."""

import os
import platform
from pathlib import Path

import pytest

from support.captured import events, record_lives, threads_by_tid
from support.disturbance import needs_quiet
from support.live import (
    PLANTED,
    Cgroup,
    Recorder,
    background,
    need_root,
    record,
    record_planted,
    truth_rows,
    wait_until,
)
from support.programs import rep_json
from support.trace import MS

STATES = ("running", "runnable", "throttled", "sleeping", "blocked", "unknown")


def test_each_way_of_waiting_has_its_state(path):
    truth = record_lives(path, "states", "--no-stacks")
    parent, stopped = truth["parent"]["tid"], truth["stopped"]["tid"]
    switches = events(path, "switch")

    def states_of(tid):
        return [each["state"] for each in switches if each["prev_tid"] == tid]

    assert {"S", "D"} <= set(states_of(parent))
    assert "T" in states_of(stopped)
    assert states_of(stopped)[-1] in "XZ"

    threads = threads_by_tid(path)
    assert threads[parent]["blocked_ns"] >= 95 * MS
    assert threads[stopped]["sleeping_ns"] >= 95 * MS
    assert threads[stopped]["blocked_ns"] < 50 * MS
    assert threads[stopped]["lifetime_ns"] < rep_json("info", path)["duration_ns"] - 95 * MS
    for thread in threads.values():
        assert sum(thread[f"{state}_ns"] for state in STATES) == thread["lifetime_ns"]

    found = events(path, "snapshot", "--checkpoint")
    idle = [threads[each["tid"]] for each in found if each["state"] == "I"]
    unwoken = [thread for thread in idle if thread["sleeping_ns"] == thread["lifetime_ns"]]
    assert any(thread["name"].startswith("kworker") for thread in unwoken)


def test_a_sleeper_is_woken_by_its_timer_and_not_by_the_thread_on_its_cpu(path):
    truth = record_lives(path, "timers", "-e", "sched", "--no-stacks")
    wakings = [each for each in events(path, "waking") if each["tid"] == truth["sleeper"]["tid"]]
    by_timer = [each for each in wakings if "timer" in each["flags"]]
    has_gaps = rep_json("info", path)["anomalies"] > 0
    assert (90 if has_gaps else 100) <= len(by_timer) <= 100
    assert {each["context"] for each in by_timer} <= {"hardirq", "softirq"}
    # The spinner is only a bystander. PREEMPT_RT runs such timers in a thread of their own.
    bystanders = {each["waker_tid"] for each in by_timer}
    assert truth["spinner"]["tid"] in bystanders or "PREEMPT_RT" in platform.version()

    rows = rep_json("wakeups", path, "--name", "sleeper")["wakeups"]
    timed = [row for row in rows if row["timer"]]
    assert timed
    assert all(row["waker_tid"] is None for row in timed)


def is_in_nanosleep(pid):
    """Linux 5.10 may have no wchan, but shows the stack to root."""
    wchan = Path(f"/proc/{pid}/wchan").read_text()
    if wchan == "0" and os.geteuid() == 0:
        return "nanosleep" in Path(f"/proc/{pid}/stack").read_text()
    return "nanosleep" in wchan


def test_a_thread_that_sleeps_throughout_is_listed_with_its_kernel_stack(path):
    with background("sleep", "1000") as sleeper:
        wait_until(lambda: is_in_nanosleep(sleeper.pid), "sleep")
        record(path, "-d", "100ms")
    thread = threads_by_tid(path)[sleeper.pid]
    assert (thread["name"], thread["parent_tid"]) == ("sleep", os.getpid())
    assert thread["sleeping_ns"] == thread["lifetime_ns"] > 0
    (stack,) = rep_json("stacks", path, "-t", sleeper.pid)["stacks"]
    assert any("nanosleep" in function for function in stack["kernel"])


def test_switches_equal_the_kernels_own_count(path):
    truth = record_planted(path, "pingpong", "-e", "sched", "--no-stacks", arguments=[2000])
    threads = threads_by_tid(path)
    for own in truth["ping"], truth["pong"]:
        thread = threads[own["tid"]]
        # A thread switches a few more times after it has read its counts.
        assert 0 <= thread["voluntary_switches"] - own["voluntary"] <= 8
        assert 0 <= thread["involuntary_switches"] - own["involuntary"] <= 8


@pytest.mark.timed
@pytest.mark.load_sensitive
def test_the_worst_delay_is_what_the_victim_measured(path):
    need_root()
    victim = record_planted(path, "hog", "--no-stacks")["victim"]
    start_ns = rep_json("info", path)["start_monotonic_ns"]
    begin_ns, end_ns = (time_ns - start_ns for time_ns in victim["worst_window_ns"])
    window = ("-t", victim["tid"], "--from", f"{begin_ns}ns", "--to", f"{end_ns}ns")
    (thread,) = rep_json("threads", path, *window)["threads"]
    (delays,) = rep_json("latency", path, *window)["threads"]
    # The victim also counts a timer that a busy hypervisor delivers late, while it still sleeps.
    with needs_quiet():
        assert thread["unknown_ns"] == 0
        assert abs(victim["worst_ns"] - thread["sleeping_ns"] - delays["total_ns"]) <= 2 * MS
        assert delays["max_ns"] > 10 * MS


def test_attributes_follow_changes(path):
    with Cgroup("cpu") as outer, Cgroup("cpu", outer) as inner:
        outer.set_quota(900_000, 500_000)
        truth = record_lives(path, "attributes", "--no-stacks", prefix=inner.prefix)
    tid = truth["changer"]["tid"]
    history = [each for each in events(path, "attributes") if each["tid"] == tid]
    assert history[0]["policy"] == os.SCHED_OTHER

    thread = threads_by_tid(path)[tid]
    assert (thread["policy"], thread["priority"]) == ("batch", 139)
    assert (thread["affinity"], thread["cgroup"]) == (str(truth["pinned"]["cpu"]), inner.name)
    quotas = {
        each["path"]: (each["quota_ns"], each["period_ns"]) for each in events(path, "cgroup")
    }
    assert quotas[outer.name] == (900 * MS, 500 * MS)
    assert inner.name not in quotas


def test_a_quota_shows_as_throttling_and_refills(path):
    with Cgroup("cpu") as group:
        group.set_quota(10_000, 100_000)
        command = [*group.prefix, PLANTED, "throttle"]
        rows = truth_rows(record(path, "-e", "sched", "--no-stacks", command=command).stdout)
        throttled_periods = group.cpu_stat()["nr_throttled"]
    refills = [each for each in events(path, "refill") if each["cgroup"] == group.name]
    assert throttled_periods > 0
    assert throttled_periods * 0.7 <= len(refills) <= throttled_periods
    held = {each["prev_tid"] for each in events(path, "switch") if "throttled" in each["flags"]}
    assert held & {row["tid"] for row in rows}


def test_the_host_and_its_cpus_are_described(path):
    with Recorder(path, "--no-stacks") as recorder:
        pass
    info = rep_json("info", path)
    assert (info["host"], info["kernel"]) == (platform.node(), platform.release())
    assert info["recorder"]["cpu_ns"] > 0 and info["recorder"]["max_rss_bytes"] > 0
    for cpu in rep_json("cpus", path)["cpus"]:
        topology = Path(f"/sys/devices/system/cpu/cpu{cpu['cpu']}/topology")
        if topology.exists():
            assert cpu["core"] == int((topology / "core_id").read_text())
            assert cpu["package"] == int((topology / "physical_package_id").read_text())
            assert cpu["steal_ns"] >= 0
    own = [each for each in events(path, "thread", "--checkpoint") if "recorder" in each["flags"]]
    assert {each["tgid"] for each in own} == {recorder.pid}


@pytest.mark.timed
def test_the_recorders_peak_memory_is_not_its_parents(path):
    ballast = b"x" * (400 << 20)
    record(path, "-e", "sched", "--no-stacks", "-d", "10ms")
    assert 0 < rep_json("info", path)["recorder"]["max_rss_bytes"] < len(ballast)
