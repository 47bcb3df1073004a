"""What `rep waits`, `stacks` and `kwork` make of the schedules that give findings."""

import pytest

from support import stories
from support.harms import convoy, mutex
from support.programs import rep, rep_json
from support.stories import EPOLL, Stage, at
from support.trace import MS, SECOND, US


def test_waits_gives_place_role_waker_and_share(trace):
    path = trace.write(stories.chain(Stage(trace), stalls=(5, 10, 15)))
    rows = rep_json("waits", path, "--name", "*end")["waits"]
    assert [(r["name"], r["role"], r["site"], r["waker_name"], r["count"]) for r in rows[:2]] == [
        ("frontend", "reply", ["call_backend"], "backend", 20),
        ("backend", "lock", ["lookup_index"], "janitor", 3),
    ]
    assert rows[1]["total_ns"] == 3 * (80 * MS - 20 * US)
    assert rows[1]["share"] == pytest.approx(240 / 341, abs=0.001)
    rest = {(r["name"], r["mechanism"]): r["role"] for r in rows[2:]}
    assert (rest["backend", "pipe read"], rest["frontend", "nanosleep"]) == ("work", "pause")


def test_waits_and_running_add_up_to_the_threads_lives(trace):
    path = convoy(Stage(trace), 2 * MS)
    waited_ns = sum(row["total_ns"] for row in rep_json("waits", path)["waits"])
    (process,) = rep_json("threads", path, "--by", "process")["threads"]
    assert waited_ns == pytest.approx(process["lifetime_ns"] - process["running_ns"], rel=1e-4)


def test_stacks_leads_with_the_wait_that_harms_and_not_with_idle_daemons(trace):
    stage = Stage(trace, "backend")
    stage.add("daemon", stacks=at(EPOLL, "await_work"))
    stage.alarm(0, "backend")
    stage.sleep(MS, "backend", **mutex("lock_row"))
    stage.alarm(300 * MS, "backend")
    path = trace.write(SECOND)
    assert "backend" in rep("stacks", path).stdout.splitlines()[1]
    rows = rep_json("stacks", path)["stacks"]
    assert [(row["name"], row["idle"]) for row in rows[:2]] == [
        ("daemon", True),
        ("backend", False),
    ]


def test_exclude_leaves_out_a_threads_kernel_work(trace):
    stage = Stage(trace, "hog", "service")
    for name in stage.tids:
        stage.alarm(0, name)
        trace.event(MS, stage.cpus[name], "irq_entry", irq=9, name=f"eth-{name}")
        trace.event(2 * MS, stage.cpus[name], "irq_exit", irq=9)
    rows = rep_json("kwork", trace.write(3 * MS), "--exclude", "hog")["work"]
    assert [row["name"] for row in rows] == ["eth-service"]
