"""Cgroups, idle CPUs, migrations and noise."""

import pytest

from support.programs import rep, rep_json
from support.trace import MS, SECOND, US, Trace

SLEEP = {"kernel_stack": ["schedule", "do_nanosleep"]}


def machine(path, **flags):
    trace = Trace(path)
    trace.cpus(0, 2, idle=True)
    trace.event(-2, None, "cpu", id=1, state="online", cache=1, **flags)
    return trace


def crowd(trace, names, cpu=1, **attributes):
    for index, name in enumerate(names):
        trace.thread(100 + index, name, state="R", cpu=cpu, running=not index)
        trace.event(-1, None, "attributes", tid=100 + index, priority=120, **attributes)


def take_turns(trace, count):
    for turn in range(1, 500):
        trace.switch(turn * 4 * MS, 1, 100 + (turn - 1) % count, 100 + turn % count, "R")
    return trace.write(2 * SECOND)


@pytest.mark.parametrize(
    ("attributes", "flags", "reason"),
    [
        ({"affinity": "1"}, {}, "but the affinity 1 bars it"),
        ({"affinity": "1", "cpuset": "1"}, {}, "but the cpuset 1 bars it"),
        ({"affinity": "1", "cpuset": "0-2"}, {}, "but the affinity 1 bars it"),
        ({"affinity": "0-2"}, {"flags": "isolated"}, "to or from an isolated CPU"),
        ({"affinity": "0-2"}, {}, "points at the load balancer"),
    ],
)
def test_threads_that_queue_beside_an_idle_cpu_are_one_finding(tmp_path, attributes, flags, reason):
    trace = machine(tmp_path / "t", **flags)
    crowd(trace, ["ant", "bee", "cat", "dog"], **attributes)
    (finding,) = rep_json("summary", take_turns(trace, 4))["findings"]
    assert reason in finding["text"]
    assert len(finding["victims"]) == 4
    assert finding["total_ns"] == pytest.approx(6 * SECOND, rel=0.01)


def test_a_cpu_that_was_set_aside_is_meant_to_be_idle(tmp_path):
    trace = machine(tmp_path / "t")
    for cpu in 0, 2:
        trace.event(-1, None, "cpu", id=cpu, state="online", flags="isolated")
    crowd(trace, ["worker"] * 4, affinity="1")
    assert rep_json("summary", take_turns(trace, 4))["findings"] == []


@pytest.mark.parametrize(
    ("setting", "scheduler", "words"),
    [
        ({"weight": 1000}, None, "/pods/api (weight 100) {} /pods/noisy (weight 1000)"),
        ({"shares": 4096}, None, "/pods/api (1024 shares) {} /pods/noisy (4096 shares)"),
        ({"weight": 1000}, "lavd", "/pods/api {} /pods/noisy"),
    ],
)
def test_rivals_are_told_by_cgroup(tmp_path, setting, scheduler, words):
    trace = Trace(tmp_path / "t")
    trace.cpus(1, idle=False)
    crowd(trace, [f"job{n}" for n in range(6)], cgroup="/pods/noisy/main")
    trace.thread(7, "service")
    trace.event(-1, None, "attributes", tid=7, priority=120, cgroup="/pods/api")
    trace.event(-1, None, "cgroup", path="/pods/noisy", **setting)
    if scheduler:
        trace.event(-1, None, "scheduler", name=scheduler)
    for start in range(0, 2 * SECOND, 40 * MS):
        trace.waking(start + 5 * MS, 1, 7, 100, context="hardirq", flags="timer")
        for job in range(5):
            trace.switch(start + (10 + 5 * job) * MS, 1, 100 + job, 101 + job, "R")
        trace.switch(start + 35 * MS, 1, 105, 7, "R")
        trace.switch(start + 38 * MS, 1, 7, 100, **SLEEP)
    (finding,) = rep_json("summary", trace.write(2 * SECOND))["findings"]
    why = rep_json("why", trace.path, "1")["text"]
    assert words.format("lost 75% of its time to") + ", where 6 threads ran" in finding["text"]
    assert words.format("was behind") + " for 100% of that" in why
    assert all(
        ("sched_ext scheduler lavd" in each) == bool(scheduler) for each in (why, finding["text"])
    )


def test_a_noisy_cgroup_is_named_though_its_own_threads_wait_more_in_all(tmp_path):
    trace = Trace(tmp_path / "t")
    trace.cpus(1, idle=False)
    turns = [100, 101, 102, 103, 7]
    for tid in turns:
        name, tgid, cgroup = ("service", 7, "/api") if tid == 7 else ("job", 100, "/noisy")
        trace.thread(tid, name, tgid=tgid, cpu=1, running=tid == 100, state="R")
        trace.event(-1, None, "attributes", tid=tid, priority=120, cgroup=cgroup)
    for turn in range(1, 100):
        done, due = turns[(turn - 1) % 5], turns[turn % 5]
        trace.switch(turn * 20 * MS, 1, done, due, **SLEEP)
        trace.waking(turn * 20 * MS + 10 * US, 1, done, due, context="hardirq", flags="timer")
    (finding,) = rep_json("summary", trace.write(2 * SECOND))["findings"]
    assert [victim["tgid"] for victim in finding["victims"]] == [100, 7]
    assert finding["text"].startswith("Cgroup /api lost 80% of its time to /noisy, where 4 threads")


def pair(path, cpu, delay_ns):
    trace = machine(path)
    trace.event(-1, None, "cpu", id=0, state="online", cache=1)
    trace.event(-1, None, "cpu", id=2, state="online", cache=3, node=1)
    trace.thread(5, "app", cpu=1, running=True)
    trace.thread(6, "consumer", cpu=cpu, tgid=5)
    for tid in 5, 6:
        trace.event(-1, None, "attributes", tid=tid, priority=120, cgroup="/shop")
    other = 5 if cpu == 1 else 0
    for start in range(MS, SECOND, 10 * MS):
        trace.waking(start, 1, 6, 5, target_cpu=cpu)
        trace.switch(start + delay_ns, cpu, other, 6, "R")
        trace.switch(start + delay_ns + 10 * US, cpu, 6, other)
    return trace.write(SECOND)


@pytest.mark.parametrize(
    ("cpu", "by", "who", "what"),
    [
        (1, "name", "consumer", "wakeups on the waker's CPU"),
        (1, "process", "app", "wakeups on the waker's CPU"),
        (2, "cgroup", "/shop", "wakeups on another node"),
    ],
)
def test_diff_puts_first_where_wakeups_land(tmp_path, cpu, by, who, what):
    files = pair(tmp_path / "good", 0, 10 * US), pair(tmp_path / "bad", cpu, 2 * MS)
    top = rep_json("diff", *files, "--by", by)["changes"][0]
    assert (top["name"], top["what"], top["before"], top["after"]) == (who, what, 0, 1)
    assert "0% to 100%" in rep("diff", *files).stdout


def test_diff_says_who_forced_migrations(tmp_path):
    def record(name, moves):
        trace = machine(tmp_path / name)
        trace.thread(5, "worker", cpu=1, running=True)
        trace.thread(6, "mover", cpu=2, running=True)
        for cpu in 0, 1:
            trace.thread(20 + cpu, f"migration/{cpu}", cpu=cpu, flags="kernel")
        for move in range(moves):
            at, old, new = MS + move * 2 * MS, 1 - move % 2, move % 2
            trace.waking(at, 2, 20 + old, 6, target_cpu=old)
            trace.event(at + US, old, "attributes", tid=5, priority=120, affinity=str(new))
            trace.switch(at + 2 * US, old, 5, 20 + old, "R")
            trace.event(at + 4 * US, old, "migrate", tid=5, from_cpu=old, to_cpu=new)
            trace.switch(at + 6 * US, old, 20 + old, 0)
            trace.switch(at + 9 * US, new, 0, 5)
        return trace.write(SECOND)

    top = rep_json("diff", record("still", 0), record("moved", 500))["changes"][0]
    assert (top["name"], top["what"]) == ("worker", "migrations forced by affinity, set by mover")
    assert (top["before"], top["after"]) == (0, 500)


def test_noise_lists_all_that_took_the_cpu_and_who_sent_it(tmp_path):
    trace = machine(tmp_path / "t", flags="isolated|tickless")
    trace.thread(5, "poller", cpu=1, running=True)
    trace.thread(6, "sh", cpu=0)
    trace.thread(7, "kworker/1:0", cpu=1, flags="kernel")
    trace.thread(8, "rec", cpu=1, flags="recorder")
    trace.waking(US, 0, 6)
    trace.switch(2 * US, 0, 0, 6)
    for at in MS, 2 * MS:
        item = {"work": 1, "name": "refresh_vm_stats"}
        trace.event(at, 0, "work_queue", tid=6, **item)
        trace.waking(at + US, 0, 7, 6, target_cpu=1)
        trace.event(at + 2 * US, 0, "ipi", tid=6, to_cpus="1", name="do_sync_core")
        trace.event(at + 3 * US, 1, "irq_entry", irq=0x1000FB, name="call_function_single")
        trace.event(at + 5 * US, 1, "irq_exit", irq=0x1000FB)
        trace.switch(at + 10 * US, 1, 5, 7, "R")
        trace.event(at + 12 * US, 1, "work_start", tid=7, **item)
        trace.event(at + 20 * US, 1, "irq_entry", irq=0x1000EC, name="local_timer")
        trace.event(at + 23 * US, 1, "irq_exit", irq=0x1000EC)
        trace.event(at + 40 * US, 1, "work_end", tid=7, work=1)
        trace.switch(at + 50 * US, 1, 7, 5, "I")
    trace.waking(3 * MS, 0, 8, 6, target_cpu=1)
    trace.switch(3 * MS + US, 1, 5, 8, "R")
    trace.switch(3 * MS + 8 * US, 1, 8, 5)
    trace.switch(4 * MS, 1, 5, 0)
    trace.event(5 * MS, 1, "irq_entry", irq=0x1000EC, name="local_timer")
    trace.event(5 * MS + US, 1, "irq_exit", irq=0x1000EC)
    rows = rep_json("noise", trace.write(10 * MS), "-C", "1")["noise"]
    keys = ("kind", "name", "sender", "count", "total_ns", "recorder")
    assert [tuple(row[key] for key in keys) for row in rows] == [
        ("workqueue", "refresh_vm_stats", "sh", 2, 74 * US, False),
        ("thread", "rec", "sh", 1, 7 * US, True),
        ("irq", "local_timer", None, 2, 6 * US, False),
        ("irq", "call_function_single", "sh", 2, 4 * US, False),
    ]
    assert rows[3]["function"] == "do_sync_core"
    assert rep_json("noise", trace.path, "--name", "sh")["noise"] == []
