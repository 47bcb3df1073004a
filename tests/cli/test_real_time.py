"""Lateness and the scheduler's own decisions, on traces whose every nanosecond is chosen."""

import random

import pytest

from support.programs import rep_json, rep_lines
from support.trace import MS, US, Trace, an_object

AUDIO, OTHER, LOW = 10, 20, 30
TICK = {"irq": 0x1000EC, "name": "local_timer"}
ENTRY = ["try_to_wake_up", "hrtimer_interrupt", "asm_sysvec_apic_timer_interrupt"]
FUTEX = {"kernel_stack": ["schedule", "futex_wait"]}
OWNED = {"on": an_object("futex", 1, holder=LOW)}
MUTEXES = {
    "known by its stack": {
        **FUTEX,
        "user_stack": ["__lll_lock_wait@libc.so.6", "pthread_mutex_lock@libc.so.6", "mix"],
    },
    "with no user stack": {**FUTEX, **OWNED},
    "in a stripped library": {**FUTEX, **OWNED, "user_stack": ["syscall@libc.so.6", "mix"]},
    "with no stacks": OWNED,
}


def fifo(priority):
    return {"priority": 99 - priority, "policy": 1}


class Loop:
    """One CPU, where `other` runs whenever audio does not. A wakeup takes 5 us."""

    def __init__(self, path, audio=None, other=None, **header):
        self.trace = trace = Trace(path / "trace.sched", **header)
        trace.cpus(0, idle=False)
        trace.thread(AUDIO, "audio")
        trace.thread(OTHER, "other", running=True)
        self.rank(-1, AUDIO, **(audio or fifo(80)))
        self.rank(-1, OTHER, **(other or {"priority": 120}))

    def rank(self, ns, tid, **attributes):
        self.trace.event(ns, 0 if ns >= 0 else None, "attributes", tid=tid, **attributes)

    def wake(self, due, late=0, slack=0, inside=(), **timer):
        """Returns when the interrupt ends."""
        at, trace = due + late, self.trace
        fields = {"overdue_ns": late + US, "slack_ns": slack, "flags": "own", **timer}
        trace.event(at, 0, "irq_entry", **TICK)
        trace.event(at + US, 0, "timer", tid=AUDIO, **fields)
        stack = [*ENTRY, *inside]
        trace.waking(
            at + 2 * US, 0, AUDIO, OTHER, context="hardirq", flags="timer", kernel_stack=stack
        )
        trace.event(at + 3 * US, 0, "irq_exit", irq=TICK["irq"])
        return at + 3 * US

    def run(self, at, work=200 * US, prev=OTHER):
        self.trace.switch(at, 0, prev, AUDIO, "R")
        self.trace.switch(at + work, 0, AUDIO, OTHER, kernel_stack=["schedule", "do_nanosleep"])
        return at + work

    def play(self, incident=None, period=MS, cycles=60):
        """The incident takes the place of cycle 40, and returns when it is over."""
        due = period
        for cycle in range(cycles):
            end = incident(due) if incident and cycle == 40 else self.run(self.wake(due) + 2 * US)
            due += ((end - due) // period + 1) * period
        self.path = self.trace.write(due)
        return self

    def findings(self, *arguments):
        return rep_json("summary", self.path, *arguments)["findings"]

    def only_finding(self, *arguments):
        (finding,) = self.findings(*arguments)
        return finding

    def why(self, *arguments):
        return rep_json("why", self.path, *(arguments or ["1"]))

    def late(self):
        return rep_json("latency", self.path, "--late", "--name", "audio")["threads"][0]


@pytest.fixture
def loop(tmp_path):
    return Loop(tmp_path)


def test_a_healthy_loop_is_no_finding_and_its_lateness_runs_from_the_timer(loop):
    assert loop.play().findings() == []
    (row,) = rep_json("latency", loop.path, "--name", "audio")["threads"]
    assert (row["max_ns"], row["late_count"], row["late_max_ns"]) == (3 * US, 60, 5 * US)
    assert row["late_p99_ns"] == 5 * US


def test_lateness_is_null_where_it_was_not_recorded(tmp_path):
    trace = Trace(tmp_path / "old.sched", facts="wakings|timers|snapshot")
    trace.cpus(0)
    trace.thread(AUDIO, "audio")
    trace.waking(MS, 0, AUDIO, flags="timer")
    trace.switch(2 * MS, 0, 0, AUDIO)
    (row,) = rep_json("latency", trace.write(3 * MS))["threads"]
    assert (row["late_count"], row["late_max_ns"]) == (None, None)


def test_a_late_interrupt_names_who_kept_interrupts_off(loop):
    inside = ["_raw_spin_unlock_irq", "eventfd_write", "__x64_sys_write", "do_syscall_64"]
    loop.play(lambda due: loop.run(loop.wake(due, 3 * MS, inside=inside) + 2 * US))
    finding = loop.only_finding()
    assert (finding["kind"], finding["cause"]) == ("late", "late_interrupt")
    assert (finding["worst_ns"], finding["culprit"]["tid"]) == (3005 * US, OTHER)
    assert "interrupts off, in eventfd_write." in finding["text"]
    assert "runs every 1.00 ms and missed 1 of 60 periods" in finding["text"]
    cause = loop.why()["causes"][0]
    assert (cause["kind"], cause["ns"], cause["name"]) == ("late_interrupt", 3 * MS, "other")
    assert loop.late()["timer_ns"] == 3 * MS


def test_a_late_interrupt_on_an_idle_cpu_names_the_state(loop):
    def incident(due):
        loop.trace.switch(due - 100 * US, 0, OTHER, 0, "R")
        return loop.run(loop.wake(due, 400 * US, idle_state="C6") + 2 * US, prev=0)

    text = loop.play(incident).only_finding()["text"]
    assert "fired 400 us late, while CPU 0 was idle, in state C6" in text
    assert "in state C6" in loop.why()["text"]


def test_a_timer_that_another_thread_set_in_the_past_is_not_late(loop):
    def incident(due):
        loop.trace.event(due + MS, 0, "irq_entry", **TICK)
        loop.trace.event(due + MS + US, 0, "irq_exit", irq=TICK["irq"])
        return loop.run(loop.wake(due, 3 * MS, flags=0) + 2 * US)

    assert loop.play(incident).findings() == []
    assert (loop.late()["count"], loop.late()["max_ns"]) == (59, 5 * US)


@pytest.mark.parametrize(
    ("other", "facts", "cause"),
    [
        (None, {}, "unpreempted"),
        (fifo(90), {}, "thread"),
        (None, {"facts": "wakings|timers|snapshot|attributes|context"}, "thread"),
    ],
)
def test_only_a_lower_class_is_said_to_be_unpreemptible(tmp_path, other, facts, cause):
    loop = Loop(tmp_path, other=other, **facts)
    loop.play(lambda due: loop.run(loop.wake(due, inside=["do_sys_poll"]) + 2 * MS))
    finding = loop.only_finding()
    assert (finding["cause"], finding["culprit"]["name"]) == (cause, "other")
    assert ("preempted on CPU 0, in do_sys_poll" in finding["text"]) == (cause == "unpreempted")
    assert ("be preempted in do_sys_poll" in loop.why()["text"]) == (cause == "unpreempted")


@pytest.mark.parametrize(("other", "found"), [(None, True), (fifo(90), False)])
def test_a_wait_for_a_higher_priority_that_misses_nothing_is_by_design(tmp_path, other, found):
    loop = Loop(tmp_path, other=other)
    loop.play(lambda due: loop.run(loop.wake(due) + 500 * US))
    assert bool(loop.findings()) == found
    worst = {each["name"]: each["worst_ns"] for each in loop.findings("--min-delay", "100us")}
    assert worst == {"audio": 503 * US, "other": 200 * US}
    assert next(iter(worst)) == ("other" if other else "audio")
    assert loop.findings("--min-delay", "600us") == []


def test_a_fast_loop_is_judged_down_to_tens_of_microseconds(loop):
    due = 0
    for cycle in range(60):
        due += 100 * US
        loop.run(loop.wake(due, 40 * US * (cycle == 40)) + 2 * US, work=10 * US)
    loop.path = loop.trace.write(due + MS)
    assert loop.only_finding()["worst_ns"] == 45 * US


@pytest.mark.parametrize("kind", ["rt_throttling", "fair_server"])
def test_a_spent_budget_is_blamed_on_who_spent_it(tmp_path, kind):
    loop = Loop(tmp_path, other=fifo(50))
    loop.trace.thread(LOW, "bystander", state="R")
    loop.rank(-1, LOW, priority=120)

    def incident(due):
        loop.trace.switch(due - 100 * US, 0, OTHER, LOW, "R")
        loop.trace.event(due - 99 * US, 0, "reserved", kind=kind, runtime_ns=950 * MS)
        return loop.run(loop.wake(due) + 50 * MS, prev=LOW)

    finding = loop.play(incident).findings()[0]
    assert (finding["cause"], finding["culprit"]["name"], finding["tid"]) == (kind, "other", AUDIO)
    why = loop.why()
    assert "behind other (real-time priority 50), which used up the real-time budget" in why["text"]
    assert "bystander" not in str(why)


@pytest.mark.parametrize("yielded", [True, False])
def test_a_deadline_task_pauses_if_it_yields_and_is_throttled_if_not(tmp_path, yielded):
    loop = Loop(tmp_path, audio={"priority": -1, "policy": 6})
    trace, limit = loop.trace, {"runtime_ns": 2 * MS, "period_ns": 200 * MS}
    loop.wake(MS - 5 * US)
    for start in range(MS, 2000 * MS, 200 * MS):
        trace.switch(start + 4 * US, 0, OTHER, AUDIO, "R")
        trace.switch(start + 2 * MS, 0, AUDIO, OTHER, "R")
        flags = "yielded" if yielded else 0
        trace.event(
            start + 2 * MS, 0, "depleted", tid=AUDIO, flags=flags, duration_ns=198 * MS, **limit
        )
        trace.end_round(start + 3 * MS, new_segment=True)
    loop.path = trace.write(1900 * MS)
    (row,) = rep_json("threads", loop.path, "--name", "audio")["threads"]
    assert row["sleeping_ns" if yielded else "throttled_ns"] >= 9 * 198 * MS
    assert row["runnable_ns"] < 100 * US
    if yielded:
        assert loop.findings() == []
        return
    assert "deadline runtime (2.00 ms in 200 ms)" in loop.only_finding()["text"]
    why = loop.why("-t", AUDIO, "--from", "1100ms", "--to", "1200ms")
    assert "throttled for 100 ms: it had used up its deadline runtime" in why["text"]


@pytest.mark.parametrize("inherits", [False, True])
@pytest.mark.parametrize("mutex", MUTEXES)
def test_a_lock_shows_an_inversion_or_a_boost(tmp_path, inherits, mutex):
    loop = Loop(tmp_path, other=fifo(50))
    trace = loop.trace
    trace.thread(LOW, "low")
    loop.rank(-1, LOW, **fifo(10))

    def incident(due):
        trace.waking(due - 50 * US, 0, LOW, OTHER)
        trace.switch(loop.wake(due) + 2 * US, 0, OTHER, AUDIO, "R")
        if inherits:
            loop.rank(due + 9 * US, LOW, **fifo(80), boost=70)
        trace.switch(due + 10 * US, 0, AUDIO, LOW if inherits else OTHER, **MUTEXES[mutex])
        if not inherits:
            trace.switch(due + 3 * MS, 0, OTHER, LOW, "R")
        trace.waking(due + 3100 * US, 0, AUDIO, LOW)
        loop.rank(due + 3101 * US, LOW, **fifo(10))
        trace.switch(due + 3102 * US, 0, LOW, AUDIO)
        trace.switch(due + 3200 * US, 0, AUDIO, OTHER)
        return due + 3200 * US

    text, why = loop.play(incident).only_finding()["text"], loop.why()["text"]
    assert "missed 1 of 60 periods" in text
    if inherits:
        assert all("boosted from real-time priority 10 to 80" in each for each in (text, why))
    else:
        assert all("riority inversion" in each for each in (text, why))
        assert all(f"priority {n}" in each for n in (10, 50, 80) for each in (text, why))


def test_slack_is_told_from_a_late_interrupt(tmp_path):
    loop = Loop(tmp_path, audio={"priority": 120})
    for due in range(MS, 80 * MS, 4 * MS):
        loop.run(loop.wake(due, 3 * MS + 7 * US, slack=3 * MS) + 2 * US)
    loop.path = loop.trace.write(81 * MS)
    assert "timer slack of 3.00 ms" in loop.only_finding()["text"]
    assert (loop.late()["slack_ns"], loop.late()["timer_ns"]) == (3 * MS, 7 * US)
    assert loop.why()["causes"][0]["kind"] == "timer_slack"


def test_the_recorder_is_marked_and_a_name_is_that_of_the_moment(tmp_path):
    loop = Loop(tmp_path)
    loop.trace.event(-1, None, "thread", tid=OTHER, tgid=OTHER, name="rec", flags="recorder")

    def incident(due):
        end = loop.run(loop.wake(due) + 2 * MS)
        loop.trace.event(end + US, 0, "rename", tid=AUDIO, name="later")
        return end

    assert loop.play(incident).only_finding()["text"].startswith("The recorder's own rec")
    assert loop.why()["text"].startswith(
        "audio waited 2.00 ms for CPU 0 behind rec (the recorder's own)"
    )


def test_a_real_time_thread_is_asked_about_its_lost_time(loop):
    loop.play(lambda due: loop.run(loop.wake(due) + 76 * US, work=900 * US))
    assert (
        "waited 77.0 us of 980 us"
        in loop.why("-t", AUDIO, "--from", "41ms", "--to", "+980us")["text"]
    )
    assert loop.why("--name", "audio")["start_ns"] == 41 * MS


def test_the_lateness_that_tripped_the_recorder_is_first_however_small(loop):
    def incident(due):
        at = loop.wake(due, 30 * US) + 2 * US
        loop.trace.switch(at, 0, OTHER, AUDIO, "R")
        fields = {"kind": "late", "tid": AUDIO, "threshold_ns": 20 * US, "waited_ns": 36 * US}
        loop.trace.event(at + US, None, "trigger", **fields)
        loop.trace.switch(at + 200 * US, 0, AUDIO, OTHER)
        return at + 200 * US

    finding = loop.play(incident).only_finding()
    assert (finding["kind"], finding["worst_ns"]) == ("trigger", 35 * US)
    assert finding["text"].startswith("Saved by late>20.0 us: The timer fired 30.0 us late")


@pytest.mark.parametrize("seed", range(3))
def test_the_split_sums_to_the_lateness_and_agrees_with_why(tmp_path, seed):
    choose, loop = random.Random(seed), Loop(tmp_path)
    slack, late, soft, stuck = (choose.randint(300 * US, 2 * MS) for _ in range(4))

    def incident(due):
        at = loop.wake(due, slack + late, slack)
        loop.trace.event(at, 0, "softirq_entry", vector=3)
        loop.trace.event(at + soft, 0, "softirq_exit", vector=3)
        return loop.run(at + soft + stuck)

    row = loop.play(incident).late()
    parts = [row[f"{part}_ns"] for part in ("slack", "timer", "interrupts", "unpreempted")]
    assert parts == [slack, late, soft + 3 * US, stuck]
    assert sum(parts) == row["max_ns"] == row["late_max_ns"]
    causes = {cause["kind"]: cause["ns"] for cause in loop.why()["causes"]}
    kinds = ("timer_slack", "late_interrupt", "softirq", "unpreempted")
    assert [causes[kind] for kind in kinds] == [slack, late, soft, stuck]


def test_each_turn_has_its_lateness_beside_its_delay(loop):
    loop.play(lambda due: loop.run(loop.wake(due, 3 * MS) + 2 * US))
    rows = rep_lines("timehist", loop.path, "--name", "audio")
    assert [row["late_ns"] for row in rows[39:42]] == [5 * US, 3 * MS + 5 * US, 5 * US]
    assert {row["delay_ns"] for row in rows} == {3 * US}


@pytest.mark.parametrize(("late", "work"), [(3 * MS, 200 * US), (0, 3200 * US)])
def test_a_stolen_cpu_is_not_blamed_on_what_it_was_running(loop, late, work):
    def incident(due):
        at = loop.wake(due, late) + 2 * US
        loop.trace.event(at - US + (0 if late else work), 0, "steal", duration_ns=3 * MS)
        return loop.run(at, work)

    first = loop.play(incident).findings()[0]
    assert (first["kind"], first["cause"], first["name"]) == ("late", "steal", "audio")


@pytest.mark.parametrize(("waited", "found"), [(30 * MS, False), (150 * MS, True)])
def test_a_kernel_thread_gives_way_to_real_time_work_for_a_while(tmp_path, waited, found):
    trace = Trace(tmp_path / "t")
    trace.cpus(0, idle=False)
    trace.thread(AUDIO, "audio", running=True)
    trace.thread(OTHER, "kworker/0:1", flags="kernel")
    trace.event(-1, None, "attributes", tid=AUDIO, **fifo(80))
    trace.event(-1, None, "attributes", tid=OTHER, priority=120)
    trace.waking(MS, 0, OTHER, AUDIO, context="hardirq")
    trace.switch(MS + waited, 0, AUDIO, OTHER)
    assert bool(rep_json("summary", trace.write(2 * MS + waited))["findings"]) == found
