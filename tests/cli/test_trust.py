"""What a trace lacks: one sentence, the same on the first screen and in rep info."""

import re

import pytest

from support.programs import SOURCE, rep, rep_json
from support.trace import MS, SECOND, US

ALARM = "A stall may be hidden"


@pytest.fixture
def trace(trace):
    """For ten seconds, one thread wakes every 5 ms and runs for 1 ms."""
    trace.cpus(0)
    trace.thread(10, "ticker")
    return trace


def tick(trace, skip=lambda time_ns: False, stack=lambda turn: ["f"], turns=2000):
    for turn in range(turns):
        at = turn * 5 * MS + MS
        trace.waking(at, 0, 10, flags="timer")
        if not skip(at):
            trace.switch(at + US, 0, 0, 10)
        trace.switch(at + MS, 0, 10, 0, user_stack=stack(turn))
    return trace.write(turns * 5 * MS)


def judged(path):
    summary, info = rep_json("summary", path), rep_json("info", path)
    assert summary["trust"].startswith(info["lacks"])
    assert summary["trusted"] == info["trusted"]
    assert info["lacks"] in " ".join(rep("info", path).stdout.split())
    return summary["trusted"], summary["trust"]


def test_a_whole_trace_lacks_nothing(trace):
    assert judged(tick(trace)) == (True, "Nothing lost.")


def test_a_skipped_lock_event_is_no_alarm(trace):
    trace.lost(SECOND, None, 250 * MS, classes="lock", cause="recursion")
    trusted, text = judged(tick(trace))
    assert trusted and text.startswith("Scheduling is complete, but 1 lock event was lost in 1 gap")
    assert "states do not need them" in rep("threads", trace.path).stderr


def test_shed_stacks_are_counted(trace):
    path = tick(
        trace, stack=lambda turn: [["f"], ["#shed"], ["#not_unwound"], ["#filtered"]][turn % 4]
    )
    assert judged(path) == (True, "Scheduling is complete, but 1,000 of 2,000 stacks were shed.")


def test_a_full_map_loses_no_event(trace):
    trace.lost(SECOND, 0, MS, classes="", cause="map_full", count=1443)
    trusted, text = judged(tick(trace))
    assert trusted and "lost" not in text
    assert "escaped the focus or the triggers 1,443 times" in text
    info = rep_json("info", trace.path)
    assert (info["lost"], info["lost_by_cause"]["map_full"]) == (0, 1443)


def test_names_that_were_not_kept_are_no_lost_events(trace):
    trace.lost(SECOND, 0, MS, classes="", cause="name_limit", count=2500)
    trusted, text = judged(tick(trace))
    assert trusted and "lost" not in text
    assert "2,500 names were not kept" in text
    info = rep_json("info", trace.path)
    assert (info["lost"], info["lost_by_cause"]["name_limit"]) == (0, 2500)


def test_info_names_the_threads_that_escaped_the_focus(trace):
    trace.lost(MS, 0, 9 * MS, classes="", cause="map_full")
    stacks = {True: ["f"], False: ["#filtered"]}
    for tid, (creator, child) in enumerate([(True, True), (True, False), (False, False)], 11):
        at = (tid - 10) * MS
        trace.event(at, 0, "fork", tid=tid, name=f"child{tid}")
        trace.event(at, 0, "wakeup_new", tid=tid, waker_tid=10, kernel_stack=stacks[creator])
        trace.switch(at + US, 0, 0, tid)
        trace.switch(at + 2 * US, 0, tid, 0, kernel_stack=stacks[child])
    assert rep_json("info", trace.write(10 * MS))["escaped_tids"] == [12]
    assert "child12 (12) is outside the focus" in rep("info", trace.path).stdout


@pytest.mark.parametrize(("gap_ns", "hides"), [(0, False), (US, False), (50 * MS, True)])
def test_a_gap_alarms_only_if_a_stall_fits_in_it(trace, gap_ns, hides):
    trace.lost(SECOND, 0, gap_ns, count=3)
    trusted, text = judged(tick(trace))
    assert (trusted, ALARM in text, text.startswith("Incomplete")) == (not hides, hides, hides)
    assert "3 scheduling events were lost in 1 gap" in text


def test_what_a_buffer_lost_before_the_start_is_no_alarm(trace):
    trace.lost(0, 0, 0, count=89400)
    trusted, text = judged(tick(trace))
    assert trusted and ALARM not in text and rep("threads", trace.path).stderr == ""


def test_a_short_gap_alarms_if_it_may_hold_the_start_of_a_long_wait(trace):
    trace.thread(11, "late")
    trace.lost(SECOND, 0, US)
    trace.switch(3 * SECOND, 0, 0, 11)
    trace.switch(3 * SECOND + US, 0, 11, 0)
    trusted, text = judged(tick(trace))
    assert not trusted and ALARM in text


@pytest.mark.parametrize(("every_ms", "share"), [(2000, "under 1"), (100, "5")])
def test_withheld_switches_are_told_with_what_they_leave_unknown(trace, every_ms, share):
    path = tick(trace, skip=lambda time_ns: time_ns // MS % every_ms == 6)
    assert judged(path) == (
        True,
        f"The kernel withheld at least {10000 // every_ms} switches; "
        f"{share}% of CPU time is unknown, at most 5.00 ms at a time.",
    )


def test_a_long_unknown_stretch_alarms_however_small_its_share(trace):
    trace.switch(MS, 0, 0, 10)
    trace.switch(2 * SECOND, 0, 0, 10)
    trusted, text = judged(trace.write(1000 * SECOND))
    assert not trusted and "under 1% of CPU time is unknown, at most 2.00 s at a time" in text


def test_an_exec_that_changes_a_tid_is_no_withheld_switch(trace):
    trace.thread(11, "worker", tgid=10)
    trace.switch(MS, 0, 0, 11)
    trace.event(2 * MS, 0, "exec", tid=10, old_tid=11)
    trace.switch(3 * MS, 0, 10, 0)
    assert rep_json("info", trace.write(4 * MS))["withheld_switches"] == 0


def test_the_warning_places_damage_where_the_check_does(tmp_path):
    content = (SOURCE / "tests/golden/v1-chain.sched").read_bytes()
    middle = len(content) // 2
    (path := tmp_path / "hole.sched").write_bytes(content[:middle] + content[middle + 1000 :])
    gaps = rep_json("check", path, status=3)["gaps"]
    start_ns, end_ns = gaps[0]["start_ns"], max(g["start_ns"] + g["duration_ns"] for g in gaps)
    told = re.search(r"from ([\d.]+) s to ([\d.]+) s", rep("threads", path).stderr).groups()
    assert end_ns > start_ns
    assert [float(s) * SECOND for s in told] == pytest.approx([start_ns, end_ns], abs=US)
