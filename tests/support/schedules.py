"""Random schedules with their ground truth, and a model of `rep why` that reads only that truth.

The model takes each tick by itself and chases pointers, which is slow and plainly right. It
shares no code or method with the program, which walks intervals backwards.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

TICK = 1000


@dataclass
class Sleep:
    """Shared by the ticks of one sleep, and filled in when it ends."""

    iowait: bool = False
    ended: int | None = None
    timer: bool = False
    waker: int | None = None
    work: tuple | None = None  # When the waker's work item was queued, and by whom.


@dataclass
class Thread:
    tid: int
    born: int = 0
    parent: int | None = None
    died: int | None = None
    state: str = "asleep"
    cpu: int = 0
    sleep: Sleep = field(default_factory=Sleep)
    work: tuple | None = None
    past: dict = field(default_factory=dict)


class Schedule:
    """One thing happens at the start of each tick."""

    def __init__(self, trace, seed, ticks=400):
        self.trace, self.random, self.ticks = trace, random.Random(seed), ticks
        self.cpus = range(self.random.randint(1, 3))
        self.threads = {tid: Thread(tid) for tid in range(10, 10 + self.random.randint(2, 7))}
        self.current = dict.fromkeys(self.cpus, 0)
        self.interrupts = {cpu: [] for cpu in self.cpus}
        self.cpu_past = {cpu: {} for cpu in self.cpus}
        self.queued, self.work_ids = [], iter(range(1, 1 << 20))
        self.gap, self.gap_cpu = range(0), None
        self.revealed = {}  # Of a thread or ("cpu", n): the first tick after the gap that shows it.
        self.now = 0

    def lose(self, everywhere):
        start = self.random.randrange(20, self.ticks - 60)
        self.gap = range(start, start + self.random.randint(1, 40))
        self.gap_cpu = None if everywhere else self.random.choice(self.cpus)

    def play(self):
        self.trace.cpus(*self.cpus)
        for tid in self.threads:
            self.trace.thread(tid, f"t{tid}")
        actions = [self._switch] * 6 + [self._wake] * 5 + [self._interrupt] * 2
        actions += [self._migrate, self._fork] + [self._queue_work, self._run_work] * 3
        for self.now in range(self.ticks):  # noqa: B020
            if self.gap and self.now == self.gap.start:
                self.trace.lost(
                    self.now * TICK,
                    self.gap_cpu,
                    len(self.gap) * TICK - 1,
                    classes="sched|irq|softirq|workqueue",
                )
            if self.now:
                self.random.choice(actions)(self.random.choice(self.cpus))
            self._remember()
        return self.trace.write(self.ticks * TICK)

    def _remember(self):
        for thread in self.threads.values():
            thread.past[self.now] = (thread.state, thread.cpu, thread.sleep)
        for cpu in self.cpus:
            self.cpu_past[cpu][self.now] = (self.current[cpu], *self.interrupts[cpu][-1:])

    def _emit(self, cpu, event_type, shows=(), **fields):
        if self.now in self.gap and self.gap_cpu in (None, cpu):
            return
        self.trace.event(self.now * TICK, cpu, event_type, **fields)
        if self.now >= self.gap.stop:
            for subject in shows:
                self.revealed.setdefault(subject, self.now)

    def _pick(self, *states, cpu=None):
        found = [t for t in self.threads.values() if t.state in states and cpu in (None, t.cpu)]
        return self.random.choice(found) if found else None

    def _switch(self, cpu):
        old = self.threads.get(self.current[cpu])
        new = self._pick("runnable", "throttled", cpu=cpu) if self.random.random() < 0.9 else None
        if self.interrupts[cpu] or not (old or new):
            return
        how = self._leave(old) if old else {"state": "R"}
        if new:
            new.state = "running"
        tids = {"prev_tid": self.current[cpu], "next_tid": new.tid if new else 0}
        self._emit(cpu, "switch", (*tids.values(), ("cpu", cpu)), **tids, **how)
        self.current[cpu] = tids["next_tid"]

    def _leave(self, thread):
        way = self.random.choice("SSSSSDIIPPTX")
        if way == "X" and thread.parent and not thread.work:
            thread.state, thread.died = "dead", self.now
            return {"state": "X"}
        if way in "PT":
            thread.state = "runnable" if way == "P" else "throttled"
            return {"state": "R", "flags": "preempt" if way == "P" else "throttled"}
        thread.state, thread.sleep = "asleep", Sleep(iowait=way == "I")
        return {"state": "D" if way in "DI" else "S", **({"flags": "iowait"} if way == "I" else {})}

    def _wake(self, cpu):
        thread, current = self._pick("asleep"), self.threads.get(self.current[cpu])
        if not thread:
            return
        fields = {"tid": thread.tid, "waker_tid": self.current[cpu], "target_cpu": thread.cpu}
        if current and not self.interrupts[cpu] and self.random.random() < 0.85:
            thread.sleep.waker, thread.sleep.work = current.tid, current.work
            fields["context"] = "task"
        else:
            fields["context"] = "softirq" if self._serving(cpu) == "softirq" else "hardirq"
            thread.sleep.timer = self.random.random() < 0.5
            fields.update({"flags": "timer"} if thread.sleep.timer else {})
        thread.state, thread.sleep.ended = "runnable", self.now
        self._emit(cpu, "waking", (thread.tid,), **fields)

    def _serving(self, cpu):
        return self.interrupts[cpu][-1][0] if self.interrupts[cpu] else None

    def _interrupt(self, cpu):
        stack, kind = self.interrupts[cpu], self._serving(cpu)
        which = {"irq": {"irq": 9}, "softirq": {"vector": 4}}
        if kind == "irq" or (kind and self.random.random() < 0.8):
            self._emit(cpu, f"{kind}_exit", **which[kind])
            stack.pop()
        elif kind or self.random.random() < 0.3:
            kind = "irq" if kind else self.random.choice(list(which))
            self._emit(cpu, f"{kind}_entry", **which[kind])
            stack.append((kind, self.now))

    def _migrate(self, cpu):
        thread = self._pick("runnable")
        if thread and thread.cpu != cpu:
            self._emit(cpu, "migrate", tid=thread.tid, from_cpu=thread.cpu, to_cpu=cpu)
            thread.cpu = cpu

    def _fork(self, cpu):
        parent, tid = self.current[cpu], max(self.threads) + 1
        if not parent or self.interrupts[cpu] or self.now in self.gap:
            return
        self.threads[tid] = Thread(tid, born=self.now, parent=parent)
        self._emit(cpu, "fork", (tid,), tid=tid, tgid=tid, parent_tid=parent, name=f"t{tid}")

    def _queue_work(self, cpu):
        by_task = bool(self.current[cpu]) and not self.interrupts[cpu]
        work = (self.now, self.current[cpu] if by_task else None, next(self.work_ids))
        # What a gap does to work items is left to the replay's own tests.
        if not self.gap:
            self.queued.append(work)
            context = "task" if by_task else "hardirq"
            fields = {"tid": self.current[cpu], "work": work[2], "name": "job", "context": context}
            self._emit(cpu, "work_queue", **fields)

    def _run_work(self, cpu):
        thread = self.threads.get(self.current[cpu])
        if not thread or self.interrupts[cpu]:
            return
        if thread.work:
            self._emit(cpu, "work_end", tid=thread.tid, work=thread.work[2])
            thread.work = None
        elif self.queued:
            thread.work = self.queued.pop()
            self._emit(cpu, "work_start", tid=thread.tid, work=thread.work[2], name="job")

    def hidden(self, subject, tick):
        return bool(self.gap) and self.gap.start <= tick < self.revealed.get(subject, self.ticks)

    def cause(self, tid, tick, with_loss, io_tid=None):
        thread = self.threads[tid]
        if tick < thread.born:
            return self.cause(thread.parent, tick, with_loss, io_tid)
        state, cpu, sleep = thread.past[tick]
        if with_loss and self.hidden(tid, tick):
            return ("unknown", None)
        if state == "throttled":
            return ("throttled", tid)
        if state != "asleep":
            return self._cpu_cause(tid, cpu, tick, with_loss)
        if with_loss and tick < self.gap.start <= (sleep.ended or self.ticks):
            sleep = Sleep(iowait=sleep.iowait)
        waker = sleep.work[1] if sleep.work and tick < sleep.work[0] else sleep.waker
        if waker:
            return self.cause(waker, tick, with_loss, io_tid or (tid if sleep.iowait else None))
        if sleep.iowait or io_tid:
            return ("io", tid if sleep.iowait else io_tid)
        return ("timer" if sleep.timer else "sleep", tid)

    def _cpu_cause(self, tid, cpu, tick, with_loss):
        occupant, *interrupt = self.cpu_past[cpu][tick]
        for kind, entered in interrupt:
            if not with_loss or tick < self.gap.start or entered >= self.gap.stop:
                return (kind, None)
        if with_loss and self.hidden(("cpu", cpu), tick):
            return ("unknown", None)
        if occupant == tid:
            return ("running", tid)
        return ("cpu_taken", occupant) if occupant else ("cpu_idle", None)

    def causes(self, tid, ticks, with_loss=False):
        """Nanoseconds by (kind, culprit). `with_loss` hides what a gap on all CPUs hides."""
        totals = Counter()
        for tick in ticks:
            totals[self.cause(tid, tick, with_loss)] += TICK
        return totals

    def pick_question(self):
        thread = self.random.choice(list(self.threads.values()))
        start, end = sorted(
            self.random.sample(range(thread.born, (thread.died or self.ticks) + 1), 2)
        )
        return thread.tid, range(start, end)
