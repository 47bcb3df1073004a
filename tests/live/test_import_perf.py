"""rep import on the text of the real perf, and rep export on a real recording."""

import re

import pytest

from support.live import PLANTED, need_program, parse_truth, record_planted
from support.programs import rep, rep_json, run
from support.tables import pick, table

ROUND_TRIPS = 200


@pytest.fixture(scope="module")
def perf(tmp_path_factory):
    """Runs perf script on one recording of a ping-pong. Also has the workload's own counts."""
    need_program("perf")
    data = tmp_path_factory.mktemp("perf") / "perf.data"
    events = "sched:sched_switch,sched:sched_waking,sched:sched_wakeup_new,sched:sched_process_fork"
    options = ["-q", "-a", "-g", "-N", "-m", "32M", "-e", events, "-o", data]
    recorded = run("perf", "record", *options, "--", PLANTED, "pingpong", ROUND_TRIPS, status=None)
    if recorded.returncode:
        pytest.skip(f"perf cannot record tracepoints here: {recorded.stderr.strip()[:200]}")

    def script(*words):
        return run("perf", "script", "-i", data, *words).stdout

    script.truth = parse_truth(recorded.stdout)
    return script


@pytest.mark.native
@pytest.mark.parametrize("options", ["-G", "--ns --header --show-lost-events -F +pid"])
def test_perf_script_gives_the_workloads_own_switch_counts(perf, path, options):
    text = perf(*options.split())
    rep("import", "-", "-o", path, input=text)
    info = rep_json("info", path)
    assert (info["properties"]["source"], info["skipped_lines"]) == ("perf", 0)
    assert info["events_by_type"]["switch"] == len(re.findall(" sched:sched_switch: ", text))
    assert len(perf.truth) == 2
    for name, truth in perf.truth.items():
        (row,) = table("threads", path, "-t", truth["tid"])
        assert row["name"] == name
        assert 0 <= row["voluntary_switches"] - truth["voluntary"] <= 3


@pytest.mark.native
def test_perfs_stacks_name_the_wait_and_the_waker(perf, path):
    rep("import", "-", "-o", path, input=perf())
    one, other = (truth["tid"] for truth in perf.truth.values())
    # On one CPU, the writer is preempted as often as the reader sleeps.
    stacks = table("stacks", path, "-t", f"{one},{other}", "--state", "sleeping", "--sort", "count")
    assert any("pipe_read" in frame for frame in stacks[0]["kernel"])
    wakeups = table("wakeups", path, "-t", f"{one},{other}", "--sort", "count")
    assert pick(wakeups, "tid", "waker_tid")[0] in [(one, other), (other, one)]


def test_a_recording_has_the_same_delays_after_ftrace_text(path, tmp_path):
    record_planted(path, "pingpong", arguments=[ROUND_TRIPS])
    rep("export", path, "--format", "ftrace", "-o", tmp_path / "text")
    rep("import", tmp_path / "text", "-o", tmp_path / "back.sched")
    assert sum(row["count"] for row in table("latency", path)) >= ROUND_TRIPS
    for command in ("latency", "threads"):
        assert rep_json(command, tmp_path / "back.sched") == rep_json(command, path)
