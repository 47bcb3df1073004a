"""Lock waits and kernel work agree with what perf records at the same time."""

import re
from itertools import pairwise

import pytest

from support.disturbance import UnsteadyError
from support.live import PLANTED, need_program, parse_truth
from support.programs import REC, run
from support.tables import table

pytestmark = pytest.mark.native

UNITS_NS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}


def record_with_both(path, tool, scenario, *options):
    """Returns planted's truth and perf's file."""
    perf, data = need_program("perf"), path.with_suffix(".data")
    trial = run(perf, tool, "record", "-o", data, "--", "true", status=None)
    if trial.returncode:
        pytest.skip(f"perf {tool} cannot record here: {trial.stderr.strip()[:200]}")
    ours = [REC, *options, "-o", path, "--", PLANTED, scenario]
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


def net_rx_spread(data):
    """By perf's clock: of ten stretches of as many runs, the slowest over the fastest."""
    printed = run("perf", "script", "-i", data, "--ns", "-C", "0", "-F", "time,event,trace").stdout
    times = re.findall(r"(\S+): +irq:softirq_e(ntry|xit): vec=3", printed)
    runs = [float(b) - float(a) for (a, kind), (b, _) in pairwise(times) if kind == "ntry"]
    step = len(runs) // 10
    parts = [sum(runs[i * step : (i + 1) * step]) for i in range(10)]
    return max(parts) / min(parts)


def net_rx_by_both(path, *options):
    """Returns our row, perf's total in nanoseconds, and perf's file."""
    _, data = record_with_both(path, "kwork", "softirq", *options)
    printed = run("perf", "kwork", "report", "-i", data).stdout
    theirs = re.findall(r"NET_RX:3 +\| \d+ \| +(\S+) ms \| +(\d+)", printed)
    (row,) = table("kwork", path, "--work", "NET_RX", "--by", "name")
    assert row["count"] == pytest.approx(sum(int(count) for _, count in theirs), rel=0.01)
    return row, sum(float(ms) for ms, _ in theirs) * 1e6, data


def test_net_rx_with_every_run_timed(path):
    row, total_ns, _ = net_rx_by_both(path, "--budget", "off")
    assert row["estimated_count"] == 0
    # A run lasts a few microseconds, so each tool's own hook is a fair part of it.
    assert row["total_ns"] == pytest.approx(total_ns, rel=0.25)


def test_net_rx(path):
    row, total_ns, data = net_rx_by_both(path)
    # Most of the total is estimated from the first runs, which stand for the rest only if the
    # host keeps its speed. A busy sibling of a virtual CPU can add 40% to a run.
    is_close = row["total_ns"] == pytest.approx(total_ns, rel=0.25)
    said = f"{row['total_ns']} ns, against perf's {total_ns:.0f}"
    if not is_close and (spread := net_rx_spread(data)) > 1.25:
        raise UnsteadyError(f"{said}, whose runs differ by {spread - 1:.0%} over time")
    assert is_close, said
