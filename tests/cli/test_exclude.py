"""--exclude takes threads away. It takes nothing else, and asks for nothing."""

import pytest

from support.programs import SOURCE, rep, rep_json
from support.stories import Stage
from support.trace import MS, SECOND

REPORTS = "waits|threads|latency|cpus|wakeups|wakeups --waker|map|stacks|kwork|locks|io|noise"


@pytest.mark.parametrize("report", REPORTS.split("|"))
def test_leaving_out_nobody_changes_nothing(report):
    call = [*report.split(), SOURCE / "samples/shop.sched"]
    assert rep_json(*call, "--exclude", "nobody") == rep_json(*call)


def test_dump_keeps_the_events_of_no_thread():
    call = ["dump", SOURCE / "samples/shop.sched"]
    assert rep(*call, "--exclude", "nobody").stdout.split("\n") == rep(*call).stdout.split("\n")


def test_an_interrupt_on_an_idle_cpu_stays(trace):
    stage = Stage(trace, "hog", "sleeper")
    for name in stage.tids:
        stage.alarm(0, name)
    stage.sleep(MS, "sleeper")
    trace.event(2 * MS, stage.cpus["sleeper"], "irq_entry", irq=9, name="eth0")
    trace.event(302 * MS, stage.cpus["sleeper"], "irq_exit", irq=9)
    call = [trace.write(SECOND), "--exclude", "hog"]
    assert [(row["name"], row["total_ns"]) for row in rep_json("kwork", *call)["work"]] == [
        ("eth0", 300 * MS)
    ]
    assert [finding["kind"] for finding in rep_json("summary", *call)["findings"]] == ["interrupt"]


def test_noise_is_of_the_other_threads_that_own_a_cpu(trace):
    stage = Stage(trace, "first", "second", "brief")
    for name in stage.tids:
        stage.alarm(0, name)
        trace.event(MS, stage.cpus[name], "irq_entry", irq=9, name=f"eth-{name}")
        trace.event(2 * MS, stage.cpus[name], "irq_exit", irq=9)
    stage.sleep(3 * MS, "brief")
    rows = rep_json("noise", trace.write(SECOND), "--exclude", "first")["noise"]
    assert [row["name"] for row in rows] == ["eth-second"]
