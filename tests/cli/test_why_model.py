"""On random schedules, `rep why` sums to its window and agrees with an independent model."""

import os
from collections import Counter

import pytest

from support.programs import rep_json
from support.schedules import TICK, Schedule
from support.trace import Trace

SEEDS = range(int(os.environ.get("SCHEDREC_SEEDS", "25")))


def check_tree(steps, total_ns):
    assert sum(step["ns"] for step in steps) == total_ns
    assert [step["ns"] for step in steps] == sorted((step["ns"] for step in steps), reverse=True)
    for step in steps:
        if step["children"]:
            check_tree(step["children"], step["ns"])


def explain(path, tid, ticks, *options, **how):
    start_ns, end_ns = ticks.start * TICK, ticks.stop * TICK
    answer = rep_json(
        "why", path, "-t", tid, "--from", f"{start_ns}ns", "--to", f"{end_ns}ns", *options, **how
    )
    assert (answer["start_ns"], answer["end_ns"]) == (start_ns, end_ns)
    check_tree(answer["tree"], end_ns - start_ns)
    causes = Counter()
    for cause in answer["causes"]:
        causes[cause["kind"], cause["tid"]] += cause["ns"]
    assert causes.total() == end_ns - start_ns
    return causes


def questions(schedule):
    return [(10, range(schedule.ticks)), *(schedule.pick_question() for _ in range(3))]


@pytest.mark.parametrize("seed", SEEDS)
def test_causes_match_the_model(trace, seed):
    schedule = Schedule(trace, seed)
    path = schedule.play()
    for tid, ticks in questions(schedule):
        expected = schedule.causes(tid, ticks)
        assert explain(path, tid, ticks) == expected
        # With no room for history, the window is walked in many slices, or else many passes.
        for env in (os.environ, os.environ | {"TMPDIR": f"{path}.absent"}):
            assert explain(path, tid, ticks, "--memory", "1", env=env) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_causes_match_the_model_after_a_gap_on_every_cpu(trace, seed):
    schedule = Schedule(trace, seed)
    schedule.lose(everywhere=True)
    path = schedule.play()
    for tid, ticks in questions(schedule):
        assert explain(path, tid, ticks) == schedule.causes(tid, ticks, with_loss=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gap_on_one_cpu_never_blames_the_wrong_thread(tmp_path, seed):
    schedule = Schedule(Trace(tmp_path / "trace.sched"), seed)
    schedule.lose(everywhere=False)
    path = schedule.play()
    for tid, ticks in questions(schedule):
        truth = schedule.causes(tid, ticks)
        for (kind, culprit), ns in explain(path, tid, ticks).items():
            # A sleep whose waking was lost ends the path early, at the sleeper.
            if kind not in ("unknown", "sleep", "io"):
                assert ns <= truth[kind, culprit], (kind, culprit)
