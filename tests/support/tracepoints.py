"""A simulated machine, as the kernel's tracepoints would tell of it, and its true waits."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace

from support.trace import MS, SECOND, US

HARDIRQ = 0x08
START_NS = 100 * SECOND


@dataclass(frozen=True)
class Event:
    ns: int
    cpu: int
    tid: int  # What the CPU was running.
    name: str
    fields: dict
    flags: int = 0


def name_of(tid, cpu=0):
    return f"job {tid}" if tid else f"swapper/{cpu}"


def switch(ns, cpu, prev, state, next_tid):
    fields = {"prev_comm": name_of(prev, cpu), "prev_pid": prev, "prev_prio": 120}
    fields |= {"prev_state": state, "next_comm": name_of(next_tid, cpu), "next_pid": next_tid}
    return Event(ns, cpu, prev, "sched_switch", fields | {"next_prio": 120})


def waking(ns, cpu, waker, tid, target_cpu):
    fields = {"comm": name_of(tid), "pid": tid, "prio": 120, "target_cpu": target_cpu}
    return Event(ns, cpu, waker, "sched_waking", fields, 0 if waker else HARDIRQ)


def migration(ns, cpu, running, tid, from_cpu, to_cpu):
    fields = {"comm": name_of(tid), "pid": tid, "prio": 120, "orig_cpu": from_cpu}
    return Event(ns, cpu, running, "sched_migrate_task", fields | {"dest_cpu": to_cpu})


def with_letters(events, letters):
    """The same events, from a kernel that has other letters for the states."""
    return [
        replace(x, fields=x.fields | {"prev_state": letters[x.fields["prev_state"]]})
        if x.name == "sched_switch"
        else x
        for x in events
    ]


def as_ftrace(events):
    """Lines of the kernel's own text."""
    return [
        f"{name_of(x.tid, x.cpu):>16}-{x.tid:<7} [{x.cpu:03}] d.{'h' if x.flags else '.'}2. "
        f"{x.ns // SECOND}.{x.ns % SECOND:09}: {x.name}: "
        + " ".join(f"{key}={value}" for key, value in x.fields.items()).replace(
            " next_comm", " ==> next_comm"
        )
        for x in events
    ]


class Machine:
    """Threads sleep, are woken from any CPU and are preempted. Unless they are pinned, they are
    placed as they wake and pulled by CPUs that would idle. `waits` has (start, end) by tid."""

    def __init__(self, seed, steps=300, pinned=False):
        self.random, self.pinned = random.Random(seed), pinned
        self.cpus = range(self.random.randint(2, 4))
        self.running = dict.fromkeys(self.cpus, 0)
        self.queues = {cpu: [] for cpu in self.cpus}
        tids = range(10, 10 + self.random.randint(2, 3) * len(self.cpus))
        self.asleep = {tid: tid % len(self.cpus) for tid in tids}
        self.events, self.waits, self.since = [], defaultdict(list), {}
        self.now = START_NS
        for _ in range(steps):
            self.now += self.random.choice([60 * US, 300 * US, MS, 7 * MS]) + self.random.randrange(
                US
            )
            self.random.choice([self._wake, self._preempt, self._sleep])(
                self.random.choice(self.cpus)
            )
        for tid, since in self.since.items():
            self.waits[tid].append((since, self.events[-1].ns + 1))

    def _wake(self, cpu):
        if not self.asleep:
            return
        tid = self.random.choice(list(self.asleep))
        last = self.asleep.pop(tid)
        target = (
            last if self.pinned or self.random.random() < 0.7 else self.random.choice(self.cpus)
        )
        self.events.append(waking(self.now, cpu, self.running[cpu], tid, last))
        self.since[tid] = self.now
        self.now += 2 * US
        if target != last:
            self.events.append(migration(self.now, cpu, self.running[cpu], tid, last, target))
        self.queues[target].append(tid)
        if not self.running[target]:
            self.now += self.random.randint(5, 90) * US
            self._switch(target, "R")

    def _preempt(self, cpu):
        if self.running[cpu] and self.queues[cpu]:
            self.since[self.running[cpu]] = self.now
            self.queues[cpu].append(self.running[cpu])
            self._switch(cpu, self.random.choice(["R", "R+"]))

    def _sleep(self, cpu):
        tid, busiest = self.running[cpu], max(self.cpus, key=lambda x: len(self.queues[x]))
        if not tid:
            return
        if not self.pinned and not self.queues[cpu] and self.queues[busiest]:
            self.queues[cpu].append(self.queues[busiest].pop())
            self.events.append(migration(self.now, cpu, tid, self.queues[cpu][0], busiest, cpu))
            self.now += 2 * US
        self.asleep[tid] = cpu
        self._switch(cpu, self.random.choice("SSSDI"))

    def _switch(self, cpu, state):
        tid = self.queues[cpu].pop(0) if self.queues[cpu] else 0
        self.events.append(switch(self.now, cpu, self.running[cpu], state, tid))
        self.running[cpu] = tid
        if tid:
            self.waits[tid].append((self.since.pop(tid), self.now))

    def runnable_ns(self):
        """By name, up to the last event."""
        end_ns = self.events[-1].ns
        return {
            name_of(tid): sum(min(end, end_ns) - start for start, end in waits)
            for tid, waits in self.waits.items()
        }
