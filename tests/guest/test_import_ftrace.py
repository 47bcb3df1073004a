"""The text and the files of the real ftrace and trace-cmd, which take over a whole machine."""

import re
import shutil

import pytest

from guest.machine import run_guest
from support.foreign import KERNELS, trace_dat_6, trace_dat_7
from support.live import PLANTED, parse_truth
from support.programs import rep, rep_json, rep_lines
from support.tables import pick, table
from support.tracepoints import Machine
from support.tracer_text import differences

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
echo 8192 >$T/buffer_size_kb
# A report does not say when a CPU's tracing began, so a wait before its first line is doubted.
for cpu in 0 1; do taskset -c $cpu sh -c "echo here >$T/trace_marker"; done
echo 0 >$T/tracing_on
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
trace-cmd report --ts-diff -i /tmp/a.dat >report-steps
cp /tmp/a.dat 7.dat
trace-cmd convert --compression none -i 7.dat -o 7-plain.dat >/dev/null 2>&1
trace-cmd convert --file-version 6 -i 7.dat -o 6.dat >/dev/null 2>&1

echo 8 >$T/buffer_size_kb
start sched/sched_switch sched/sched_waking
planted pingpong 500 >/dev/null
echo 0 >$T/tracing_on
cat $T/trace >overrun
trace-cmd extract -o /tmp/b.dat >/dev/null 2>&1
trace-cmd report -i /tmp/b.dat >report-overrun
cp /tmp/b.dat overrun.dat

echo nooverwrite >$T/trace_options
start sched/sched_switch sched/sched_waking
planted pingpong 500 >/dev/null
echo 0 >$T/tracing_on
cat $T/per_cpu/cpu*/stats >dropped-stats
trace-cmd extract -o /tmp/e.dat >/dev/null 2>&1
cp /tmp/e.dat dropped.dat
echo overwrite >$T/trace_options

trace-cmd reset
trace-cmd record -T -e sched_switch -e sched_waking -o /tmp/c.dat planted pingpong 9 >/dev/null 2>&1
trace-cmd reset
trace-cmd record -e sched_waking -B a -e sched_switch -B b -e irq -o /tmp/d.dat \\
    planted pingpong 20 >/dev/null 2>&1
cp /tmp/c.dat stacks.dat
trace-cmd report -t -i stacks.dat >report-stacks
cp /tmp/d.dat instances.dat
trace-cmd convert --file-version 6 -i instances.dat -o instances-6.dat >/dev/null 2>&1
cp /in/*.dat .
for file in *.dat; do trace-cmd report -t -N -i "$file" >"$file.txt"; done
"""
REAL = ["7", "7-plain", "6", "overrun", "stacks", "instances", "instances-6"]
MADE = [f"{version}-{index}" for version in ("made-6", "made-7") for index in range(len(KERNELS))]


@pytest.fixture(scope="module", params=["6.1", "newest"])
def out(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ftrace")
    made, events = tmp_path_factory.mktemp("made"), Machine(1).events
    for index, kernel in enumerate(KERNELS.values()):
        (made / f"made-6-{index}.dat").write_bytes(trace_dat_6(events, kernel))
        (made / f"made-7-{index}.dat").write_bytes(trace_dat_7({"": events}, kernel))
    settings = {"programs": [PLANTED], "files": list(made.iterdir()), "timeout": 1500}
    run_guest(SCRIPT, folder, kernel=request.param, cpus=2, **settings)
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


@pytest.mark.parametrize(
    "name", ["no-flags", "tgid", "report", "report-no-plugin", "report-raw", "report-steps"]
)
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


@pytest.mark.parametrize("name", ["overrun", "report-overrun", "overrun.dat"])
def test_overwritten_events_are_counted(out, name):
    counts = re.search(r"entries-written: (\d+)/(\d+)", (out / "overrun").read_text())
    info = rep_json("info", imported(out / name))
    told = re.findall(r"CPU:(\d+) \[(\d*) ?EVENTS DROPPED", (out / "report-overrun").read_text())
    if name == "overrun" or all(count for _, count in told):
        assert info["lost"] == int(counts[2]) - int(counts[1]) > 0
    else:
        # The kernel leaves the count out of a page that has no room for it.
        gaps = {(gap["cpu"], gap["count"]) for gap in info["gaps"] if gap["cause"] == "ring_full"}
        assert gaps == {(int(cpu), int(count) if count else None) for cpu, count in told}


def test_events_that_a_full_buffer_dropped_are_counted(out):
    counts = re.findall(
        r"(?m)^(?:dropped events|overrun): (\d+)", (out / "dropped-stats").read_text()
    )
    assert rep_json("info", imported(out / "dropped.dat"))["lost"] == sum(map(int, counts)) > 0


@pytest.mark.parametrize("name", REAL + MADE)
def test_a_files_events_equal_trace_cmds_report_of_it(out, name):
    text = (out / f"{name}.dat.txt").read_text(errors="replace").replace("=D|N", "=I")
    assert differences(out / f"{name}.dat", text) == [[], []]
    rep("check", out / f"{name}.dat")


def test_a_files_stacks_equal_those_of_its_report(out):
    def stacks(name):
        return [row.get("kernel_stack") for row in rep_lines("dump", out / name, "--stacks")]

    assert stacks("stacks.dat") == stacks("report-stacks")
    assert any("pipe_read" in frame for stack in stacks("stacks.dat") for frame in stack or [])


@pytest.mark.parametrize("name", ["7", "7-plain", "6"])
def test_a_cut_file_has_a_part_of_the_same_events(out, name):
    (out / "cut").write_bytes((out / f"{name}.dat").read_bytes()[:-1500])
    assert differences(out / "cut", (out / f"{name}.dat.txt").read_text())[0] == []
    assert "unfinished" in rep("check", out / "cut", status=3).stdout
