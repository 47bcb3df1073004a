"""Throttled time agrees with the kernel's own account, in cpu.stat."""

import os
import time

import pytest

from support.disturbance import needs_quiet
from support.live import PLANTED, Recorder, background, quota_cgroup, record, truth_rows
from support.tables import table

pytestmark = pytest.mark.timed


@pytest.fixture
def group():
    """Its weight makes the quota, and not the rest of a busy machine, what holds it back."""
    with quota_cgroup(20_000) as made:
        name, most = ("cpu.weight", 10_000) if made.version == 2 else ("cpu.shares", 262_144)
        (made.directory / name).write_text(str(most))
        yield made


def test_a_spinner_with_a_fifth_of_a_cpu(path, group):
    spin = ["taskset", "-c", max(os.sched_getaffinity(0)), "sh", "-c", "while :; do :; done"]
    with background(*group.prefix, *spin) as spinner, Recorder(path, "--no-stacks"):
        before, start = group.cpu_stat(), time.monotonic_ns()
        time.sleep(2)
        after, end = group.cpu_stat(), time.monotonic_ns()
    window = ["--from", f"mono:{start}ns", "--to", f"mono:{end}ns"]
    (row,) = table("threads", path, "-t", spinner.pid, *window)
    assert row["cgroup"] == group.name
    assert row["running_ns"] / row["lifetime_ns"] == pytest.approx(0.2, abs=0.04)
    theirs_ns = after["throttled_ns"] - before["throttled_ns"]
    assert row["throttled_ns"] == pytest.approx(theirs_ns, rel=0.1)


def check_stall_is_throttled(path, truth):
    """Burners that share a CPU also wait for each other, which leaves 8/9 at the most."""
    # The quota can also run out before a burner first looks at its clock, or as it exits.
    start, end = truth["stalls_window_ns"]
    which = [path, "-t", truth["tid"], "--from", f"mono:{start}ns", "--to", f"mono:{end}ns"]
    (row,) = table("threads", *which)
    with needs_quiet():
        assert 0.85 <= row["throttled_ns"] / truth["stall_total_ns"] <= 1.02


@pytest.mark.load_sensitive
def test_the_burners_stall_is_throttled(path, group):
    earlier_ns = group.cpu_stat()["throttled_ns"]
    output = record(path, "--no-stacks", command=[*group.prefix, PLANTED, "throttle"]).stdout
    theirs_ns = group.cpu_stat()["throttled_ns"] - earlier_ns
    burners = [truth for truth in truth_rows(output) if truth["thread"].startswith("burner")]
    rows = [table("threads", path, "-t", truth["tid"])[0] for truth in burners]
    for truth in burners:
        check_stall_is_throttled(path, truth)
    # The kernel counts each CPU's queue, and the burners may have one each or share it.
    throttled = [row["throttled_ns"] for row in rows]
    assert 0.85 * max(throttled) <= theirs_ns <= 1.15 * (sum(throttled) + max(throttled))
