"""The first finding of each staged incident, against what its threads' own clocks saw."""

import json

import pytest

from guest.machine import STEADY_CLOCK, run_guest
from guest.scheduling import (
    AUDIO,
    FOUR_CPU_GUEST,
    FOUR_CPUS,
    LATE,
    ONE_CPU,
    PERIODIC,
    PREEMPTIBLE,
    check_late,
    stage,
)
from support.programs import REC, rep_json
from support.trace import US

KERNELS = ["6.1", "6.1-rt", "6.12"]


@pytest.fixture(scope="module", params=KERNELS)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def one(tmp_path_factory, kernel):
    return stage(tmp_path_factory.mktemp("one"), ONE_CPU, kernel)


@pytest.fixture(scope="module")
def four(tmp_path_factory, kernel):
    return stage(tmp_path_factory.mktemp("four"), FOUR_CPUS, kernel, **FOUR_CPU_GUEST)


@pytest.mark.parametrize("name", LATE)
def test_a_miss_is_the_first_finding(one, kernel, name):
    if kernel == "6.1-rt" and name in PREEMPTIBLE:
        assert (one[name].truth["audio"]["missed"], one[name].findings()) == (0, [])
    else:
        check_late(one[name], name)


@pytest.mark.parametrize("name", ["healthy", "deadline_yield"])
def test_a_healthy_system_has_no_finding(one, name):
    assert all(row["jobs"] and not row["missed"] for row in one[name].truth.values())
    assert one[name].findings() == []


def test_timer_slack(one):
    first = one["slack"].findings()[0]
    assert (first["cause"], first["name"]) == ("timer_slack", "audio")
    assert "slack of 3.00 ms" in first["text"]


def test_the_budget_names_who_used_it(one, kernel):
    first = one["budget"].findings()[0]
    cause = "fair_server" if kernel == "6.12" else "rt_throttling"
    assert (first["cause"], first["name"], first["culprit"]["name"]) == (cause, "audio", "rthog")


@pytest.mark.parametrize(
    ("name", "victim", "rival"),
    [
        ("weight", "/web (weight 1)", "/batch (weight 100)"),
        ("noisy", "/api (weight 100)", "/noisy (weight 1000), where 12 threads ran"),
    ],
)
def test_cgroups_are_named_with_their_weights(one, name, victim, rival):
    (finding,) = one[name].findings()
    assert finding["text"].startswith(f"Cgroup {victim} lost ")
    assert f"of its time to {rival}" in finding["text"]


def test_lateness_agrees_with_cyclictest(one):
    scene = one["cyclictest"]
    theirs = json.loads((scene.trace.parent / "cyclictest.out").read_text())["thread"]["0"]
    rows = scene.report("latency", "--late", "--name", "cyclictest")["threads"]
    ours = max(rows, key=lambda row: row["count"])
    assert ours["count"] == pytest.approx(theirs["cycles"], abs=1)
    for figure, key in (("max", "max_ns"), ("avg", "mean_ns")):
        assert ours[key] == pytest.approx(theirs[figure] * US, rel=0.02, abs=5 * US)


# By the host's clock an emulated interrupt can take milliseconds, which is rightly a finding and
# a change. So these look only at the scene's own threads.
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("affinity", "but the affinity 1 bars it"),
        ("cpuset", "but the cpuset 1 bars it"),
        ("isolated", "the balancer moves no thread to or from an isolated CPU"),
    ],
)
def test_a_queue_beside_idle_cpus_has_its_reason(four, name, reason):
    assert reason in four[name].findings("--name", "worker")[0]["text"]


def test_noise_names_the_work_and_its_sender(four):
    rows = four["noise"].report("noise", "--cpu", "3")["noise"]
    work = max((row for row in rows if row["kind"] == "workqueue"), key=lambda row: row["count"])
    assert (work["victim"], work["name"], work["sender"]) == ("poller", "refresh_vm_stats", "sh")


@pytest.mark.parametrize(
    ("before", "after", "who", "what"),
    [
        ("apart", "together", "consumer", "wakeups on the waker's CPU"),
        ("still", "moved", "worker", "migrations forced by affinity, set by balancer"),
    ],
)
def test_diff_puts_placement_first(four, before, after, who, what):
    top = rep_json("diff", four[before].trace, four[after].trace, "--name", who)["changes"][0]
    assert (top["what"], top["before"]) == (what, 0)


def test_the_recorder_keeps_off_isolated_cpus(four):
    whole = four["noise"].trace.with_name("all.sched")
    assert rep_json("threads", whole, "--name", "rec*", "--cpu", "0,1")["threads"]
    assert rep_json("threads", whole, "--name", "rec*", "--cpu", "2,3")["threads"] == []


@pytest.mark.parametrize(("release", "arguments"), [("6.1-rt", ""), ("6.12", "preempt=full")])
def test_a_recording_makes_a_loop_miss_nothing_on_a_preemptible_kernel(release, arguments):
    script = (
        f"rec -q -o /tmp/warm -d 100ms; periodic 6000 {AUDIO} & /busybox/usleep 100000;"
        " rec -q -o /tmp/trace -d 1s; kill -0 $!; wait"
    )
    guest = {"kernel": release, "kernel_arguments": arguments, "programs": [REC, PERIODIC]}
    result = run_guest(script, cpus=1, instruction_ns=1, skip_idle=True, timeout=1800, **guest)
    truth = json.loads(result.stdout)
    assert (truth["missed"], truth["jobs"]) == (0, 6000)


def test_a_recording_keeps_cyclictest_within_20_us(tmp_path):
    test = "cyclictest -q -m -p 80 -i 1000 -D"
    # khugepaged would otherwise look at rec's memory only every ten seconds.
    script = (
        "echo 500 >/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs;"
        f" {test} 1; rec -q -o /tmp/trace -- sh -c 'sleep 0.5; {test} 4 --json=result'"
    )
    run_guest(script, tmp_path, cpus=1, programs=[REC], skip_idle=True, **STEADY_CLOCK)
    assert json.loads((tmp_path / "result").read_text())["thread"]["0"]["max"] <= 20
