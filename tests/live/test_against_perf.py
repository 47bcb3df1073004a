"""Lock waits and kernel work agree with what perf records at the same time."""

import re

import pytest

from support.live import PLANTED, need_program, parse_truth
from support.programs import REC, run
from support.tables import table

pytestmark = pytest.mark.native

UNITS_NS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}


def record_with_both(path, tool, scenario):
    """Returns planted's truth and perf's file."""
    perf, data = need_program("perf"), path.with_suffix(".data")
    trial = run(perf, tool, "record", "-o", data, "--", "true", status=None)
    if trial.returncode:
        pytest.skip(f"perf {tool} cannot record here: {trial.stderr.strip()[:200]}")
    ours = [REC, "-o", path, "--", PLANTED, scenario]
    recorded = run(perf, tool, "record", "-m", "16M", "-o", data, "--", *ours, cwd=path.parent)
    return parse_truth(recorded.stdout), data


def test_mmap_lock_waits(path):
    truth, data = record_with_both(path, "lock", "mmaplock")
    printed = run("perf", "lock", "contention", "-i", data, "--threads")
    for name in ("faulter-a", "faulter-b"):
        tid = truth[name]["tid"]
        found = re.search(
            rf"(\d+) +(\S+) (\w+) +(\S+) (\w+) .* {tid} ", printed.stdout + printed.stderr
        )
        (row,) = table("locks", path, "--by", "thread", "-t", tid)
        assert (row["lock"], row["owner_name"]) == ("mmap_lock", "mapper")
        assert row["total_ns"] == pytest.approx(float(found[2]) * UNITS_NS[found[3]], rel=0.05)
        assert row["max_ns"] == pytest.approx(float(found[4]) * UNITS_NS[found[5]], rel=0.05)
        assert row["max_ns"] <= truth[name]["worst_ns"]
    longest = table("locks", path, "--name", "faulter-*", "--sort", "max")[0]
    assert re.search("mmap|munmap|fault|lock_mm", longest["caller"])


def test_net_rx(path):
    _, data = record_with_both(path, "kwork", "softirq")
    printed = run("perf", "kwork", "report", "-i", data).stdout
    theirs = re.findall(r"NET_RX:3 +\| \d+ \| +(\S+) ms \| +(\d+)", printed)
    (row,) = table("kwork", path, "--work", "NET_RX", "--by", "name")
    assert row["count"] == pytest.approx(sum(int(count) for _, count in theirs), rel=0.01)
    # A run lasts a few microseconds, so each tool's own hook is a fair part of it.
    assert row["total_ns"] == pytest.approx(sum(float(ms) for ms, _ in theirs) * 1e6, rel=0.25)
