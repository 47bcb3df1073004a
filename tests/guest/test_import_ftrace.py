"""rep import on the text of the real ftrace and trace-cmd, which take over a whole machine."""

import re
import shutil

import pytest

from guest.machine import run_guest
from support.live import PLANTED, parse_truth
from support.programs import rep, rep_json
from support.tables import pick, table

pytestmark = pytest.mark.skipif(not shutil.which("trace-cmd"), reason="trace-cmd is not installed")

SCRIPT = """
T=/sys/kernel/tracing
start() {
    for event in "$@"; do echo 1 >$T/events/$event/enable; done
    echo 1 >$T/tracing_on
}
show() {
    echo "$2" >$T/trace_options
    cat $T/trace >"$1"
}
echo 0 >$T/tracing_on
echo 8192 >$T/buffer_size_kb
start sched task irq workqueue
planted pingpong 200 >truth
echo 0 >$T/tracing_on
cat $T/trace >plain
show no-flags noirq-info
show tgid record-tgid
echo irq-info >$T/trace_options
trace-cmd extract -o /tmp/a.dat >/dev/null 2>&1
trace-cmd report -i /tmp/a.dat >report
trace-cmd report -N -i /tmp/a.dat >report-no-plugin
trace-cmd report -R -i /tmp/a.dat >report-raw
trace-cmd report -t -l -i /tmp/a.dat >report-ns

echo 8 >$T/buffer_size_kb
start sched/sched_switch sched/sched_waking
planted pingpong 500 >/dev/null
echo 0 >$T/tracing_on
cat $T/trace >overrun
trace-cmd extract -o /tmp/b.dat >/dev/null 2>&1
trace-cmd report -i /tmp/b.dat >report-overrun
"""


@pytest.fixture(scope="module", params=["6.1", "newest"])
def out(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ftrace")
    run_guest(SCRIPT, folder, kernel=request.param, cpus=2, programs=[PLANTED], timeout=900)
    return folder


def imported(text):
    rep("import", text, "-o", text.with_suffix(".sched"))
    return text.with_suffix(".sched")


def test_ftrace_gives_the_workloads_own_switch_counts(out):
    path = imported(out / "plain")
    info = rep_json("info", path)
    assert pick([info], "skipped_lines", "lost") == [(0, 0)]
    assert info["events_by_type"]["switch"] == (out / "plain").read_text().count(" sched_switch: ")
    truths = parse_truth((out / "truth").read_text())
    assert len(truths) == 2
    for name, truth in truths.items():
        (row,) = table("threads", path, "-t", truth["tid"])
        assert row["name"] == name
        assert 0 <= row["voluntary_switches"] - truth["voluntary"] <= 3


@pytest.mark.parametrize("name", ["no-flags", "tgid", "report", "report-no-plugin", "report-raw"])
def test_every_way_of_printing_gives_the_same_delays(out, name):
    keys = ("tid", "name", "count", "total_ns", "max_ns")
    expected = pick(table("latency", imported(out / "plain")), *keys)
    assert pick(table("latency", imported(out / name)), *keys) == expected
    assert rep_json("info", imported(out / name))["skipped_lines"] == 0


def test_nanoseconds_change_a_delay_by_less_than_a_microsecond(out):
    coarse = {row["tid"]: row for row in table("latency", imported(out / "plain"))}
    for row in table("latency", imported(out / "report-ns")):
        assert row["count"] == coarse[row["tid"]]["count"]
        assert abs(row["max_ns"] - coarse[row["tid"]]["max_ns"]) <= 1000


@pytest.mark.parametrize("name", ["overrun", "report-overrun"])
def test_overwritten_events_are_counted(out, name):
    counts = re.search(r"entries-written: (\d+)/(\d+)", (out / "overrun").read_text())
    assert rep_json("info", imported(out / name))["lost"] == int(counts[2]) - int(counts[1]) > 0
