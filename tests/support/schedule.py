"""A random scheduler that knows its own history.

It decides what each thread and CPU does, notes that as the truth, and then emits the events that
a kernel would. It never interprets events, so it shares no logic with the replay.
"""

import random
from dataclasses import dataclass, field

ON_A_QUEUE = ("runnable", "throttled")
ASLEEP = ("sleeping", "blocked")


@dataclass(eq=False)
class Thread:
    tid: int
    name: str
    cpu: int
    limited: bool = False  # In the cgroup that has a quota.
    state: str = "sleeping"
    changed_ns: int = -1
    born_ns: int = 0
    died_ns: int | None = None
    history: list = field(default_factory=list)  # (time, state that a trace can show, CPU)
    wait_start_ns: int | None = None
    delays: list = field(default_factory=list)  # (start, end)
    switches: list = field(default_factory=list)  # (time, voluntary)
    migrations: list = field(default_factory=list)
    wakers: list = field(default_factory=list)  # (time, tid or None)

    @property
    def shown(self):
        return self.history[-1][1]


def spans(history, from_ns, to_ns):
    """(start, end, *what) for each stretch of a history that lies in the window."""
    ends = [entry[0] for entry in history[1:]] + [to_ns]
    for (start, *what), end in zip(history, ends, strict=True):
        if min(end, to_ns) > max(start, from_ns):
            yield (max(start, from_ns), min(end, to_ns), *what)


class Schedule:
    def __init__(self, trace, seed, cpu_count, steps=800, gaps=False, quota=False, cpu_ids=4096):
        self.trace = trace
        self.random = random.Random(seed)
        self.now = 0
        self.cpus = sorted(self.random.sample(range(cpu_ids), cpu_count))
        self.running = dict.fromkeys(self.cpus)
        self.cpu_history = {cpu: [(0, "idle", 0)] for cpu in self.cpus}
        self.threads, self.live, self.free_tids = [], [], []
        self.gap_cpu, self.gap_end_ns = None, 0
        self.throttled, self.freed = set(), set()  # CPUs, by the state of the cgroup's queue.
        self.quota = quota
        trace.cpus(*self.cpus)
        trace.event(-2, None, "cgroup", path="/limited", quota_ns=1, period_ns=2)
        for _ in range(min(3 * cpu_count + 2, 60)):
            thread = self._add_thread(self.random.choice(self.cpus))
            trace.thread(thread.tid, thread.name, cpu=thread.cpu)
            self._describe(thread, -1, None)
        actions = [self._wake, self._switch] * 4 + [self._migrate, self._fork, self._wake_in_vain]
        actions += [self._wake_early] + [self._throttle, self._refill] * quota
        for _ in range(steps):
            self._advance()
            (self._lose if gaps and self.random.random() < 0.02 else self.random.choice(actions))()
        self.end_ns = self.now = max(self.now, self.gap_end_ns) + 1000

    def _advance(self):
        step = self.random.choice([0, 0, 1, 50, 20_000, 3_000_000])
        step = self.random.randint(min(step, 1), step)
        if self.random.random() < 0.002:
            step += 2**32
        if step and self.random.random() < 0.03:
            self.trace.end_round(self.now + 1, new_segment=self.random.random() < 0.5)
        self.now += step

    def _in_gap(self):
        return self.now < self.gap_end_ns

    def _is_blind(self, cpu):
        return self._in_gap() and cpu == self.gap_cpu

    def _emit(self, cpu, event_type, **fields):
        if not self._is_blind(cpu):
            self.trace.event(self.now, cpu, event_type, **fields)

    def _enter(self, thread, state, cpu):
        hidden = self._is_blind(cpu) if state == "running" else self._in_gap()
        thread.state, thread.cpu, thread.changed_ns = state, cpu, self.now
        thread.history.append((self.now, "unknown" if hidden else state, cpu))

    def _pick(self, *states, at_once=False):
        """Two things happen to a thread in one instant only if the second is its switch-in."""
        found = [t for t in self.live if t.state in states and (at_once or t.changed_ns < self.now)]
        return self.random.choice(found) if found else None

    def _add_thread(self, cpu):
        reuse = self.free_tids and self.free_tids[0][1] < self.now and self.random.random() < 0.7
        tid = self.free_tids.pop(0)[0] if reuse else 2**22 - 1 - 1031 * len(self.threads)
        limited = self.quota and self.random.random() < 0.6
        thread = Thread(tid, f"t{len(self.threads)}", cpu, limited, born_ns=self.now)
        self._enter(thread, "sleeping", cpu)
        self.threads.append(thread)
        self.live.append(thread)
        return thread

    def _describe(self, thread, time_ns, cpu):
        cgroup = "/limited/inner" if thread.limited else "/"
        self.trace.event(time_ns, cpu, "attributes", tid=thread.tid, cgroup=cgroup)

    def _emit_waking(self, thread, cpu, event_type="waking", flags=0):
        current = self.running[cpu]
        by_task = current and self.random.random() < 0.7
        self._emit(
            cpu,
            event_type,
            tid=thread.tid,
            waker_tid=current.tid if current else 0,
            context="task" if by_task else self.random.choice(["hardirq", "softirq"]),
            target_cpu=thread.cpu,
            flags=flags,
        )
        return current.tid if by_task else None

    def _wake(self, thread=None, cpu=None, event_type="waking"):
        thread = thread or self._pick(*ASLEEP)
        cpu = self.random.choice(self.cpus) if cpu is None else cpu
        if not thread:
            return
        held = thread.limited and thread.cpu in self.throttled
        waker = self._emit_waking(thread, cpu, event_type, "throttled" if held else 0)
        if not self._is_blind(cpu):
            thread.wakers.append((self.now, waker))
        self._enter(thread, "throttled" if held else "runnable", thread.cpu)
        thread.wait_start_ns = None if self._in_gap() else self.now

    def _wake_in_vain(self):
        thread = self._pick("running")
        if thread and thread.shown == "running":
            self._emit_waking(thread, self.random.choice(self.cpus))
            thread.changed_ns = self.now

    def _wake_early(self):
        thread = self._pick("running")
        if not thread or thread.shown != "running" or self._in_gap():
            return
        cpu = thread.cpu
        waker = self._emit_waking(thread, self.random.choice(self.cpus))
        self.now += 2
        self._hand_over(cpu, None, "S")
        thread.wakers.append((self.now, waker))
        self._enter(thread, "runnable", cpu)
        thread.wait_start_ns = self.now
        self.now += 7
        if not self.quota and self.random.random() < 0.5:
            self._move(thread, self.random.choice([c for c in self.cpus if not self.running[c]]))
        self.now += 40
        self._hand_over(thread.cpu, thread)

    def _move(self, thread, to_cpu):
        observer = self.random.choice(self.cpus)
        self._emit(observer, "migrate", tid=thread.tid, from_cpu=thread.cpu, to_cpu=to_cpu)
        if to_cpu != thread.cpu and not self._is_blind(observer):
            thread.migrations.append(self.now)
        thread.cpu, thread.changed_ns = to_cpu, self.now
        thread.history.append((self.now, thread.shown, to_cpu))

    def _migrate(self):
        thread = self._pick("runnable")
        to_cpu = self.random.choice(self.cpus)
        if thread and not (thread.limited and to_cpu in self.throttled):
            self._move(thread, to_cpu)

    def _fork(self):
        parent = self._pick("running")
        if not parent or self._in_gap():
            return
        child = self._add_thread(self.random.choice(self.cpus))
        facts = {"tid": child.tid, "tgid": child.tid, "parent_tid": parent.tid, "name": child.name}
        self._emit(parent.cpu, "fork", **facts)
        self._describe(child, self.now, parent.cpu)
        self.now += 3
        self._wake(child, parent.cpu, "wakeup_new")

    def _leave(self, prev, state, flags):
        runnable = state == "R" or flags == "preempt"
        if not self._is_blind(prev.cpu):
            prev.switches.append((self.now, not runnable))
        if runnable:
            self._enter(prev, "throttled" if flags == "throttled" else "runnable", prev.cpu)
            prev.wait_start_ns = None if self._in_gap() else self.now
        elif state == "X":
            prev.state, prev.died_ns = "dead", self.now
            self.live.remove(prev)
            self.free_tids.append((prev.tid, self.now))
        else:
            self._enter(prev, "blocked" if state == "D" else "sleeping", prev.cpu)

    def _hand_over(self, cpu, incoming, state="R", flags=0):
        prev = self.running[cpu]
        tids = {"prev_tid": prev.tid if prev else 0, "next_tid": incoming.tid if incoming else 0}
        self._emit(cpu, "switch", state=state if prev else "R", flags=flags, **tids)
        if prev:
            self._leave(prev, state, flags)
        if incoming:
            if incoming.wait_start_ns is not None:
                incoming.delays.append((incoming.wait_start_ns, self.now))
            incoming.wait_start_ns = None
            self._enter(incoming, "running", cpu)
            if incoming.limited:
                self.freed.discard(cpu)
        self.running[cpu] = incoming
        use = ("busy", incoming.tid) if incoming else ("idle", 0)
        self.cpu_history[cpu].append((self.now, *(("unknown", 0) if self._is_blind(cpu) else use)))

    def _switch(self):
        incoming = self._pick("runnable", at_once=True) if self.random.random() < 0.7 else None
        chosen = incoming or self._pick("running")
        prev = self.running[chosen.cpu] if chosen else None
        if not chosen or (prev and prev.changed_ns == self.now):
            return
        state, flags = self.random.choice(
            [("R", 0), ("R", "preempt"), ("S", "preempt"), ("D", "iowait"), ("X", 0)]
            + [(letter, 0) for letter in "SSSSDITtPF"]
        )
        if state == "X" and (self._in_gap() or len(self.live) < 4):
            state = "S"
        self._hand_over(chosen.cpu, incoming, state, flags)

    def _throttle(self):
        thread = self._pick("running")
        if not thread or not thread.limited:
            return
        self.now += 1
        self._hand_over(thread.cpu, None, "R", "throttled")
        self.throttled.add(thread.cpu)
        for sibling in self.live:
            if sibling.limited and sibling.state == "runnable" and sibling.cpu == thread.cpu:
                self._enter(sibling, "throttled", sibling.cpu)
        self.now += 1

    def _refill(self):
        """A freed queue runs before the next refill, or no trace could tell which one freed it."""
        if self.freed or not self.throttled:
            return
        self.now += 1
        self._emit(self.cpus[0], "refill", cgroup="/limited")
        self.freed, self.throttled = self.throttled, set()
        for thread in self.live:
            if thread.state == "throttled":
                self._enter(thread, "runnable", thread.cpu)
        self.now += 1

    def _lose(self):
        if self._in_gap():
            return
        self.now += 1
        cpu = self.gap_cpu = self.random.choice(self.cpus)
        self.gap_end_ns = self.now + self.random.randint(1, 10_000_000)
        self.trace.lost(self.now, cpu, self.gap_end_ns - self.now)
        self.cpu_history[cpu].append((self.now, "unknown", 0))
        for thread in self.live:
            if thread.state != "running" or thread.cpu == cpu:
                thread.history.append((self.now, "unknown", thread.cpu))
                thread.wait_start_ns = None
        self.now += 1

    def thread_spans(self, thread, from_ns, to_ns):
        end_ns = self.end_ns if thread.died_ns is None else thread.died_ns
        return spans(thread.history, from_ns, min(to_ns, end_ns))

    def time_in(self, thread, state, from_ns, to_ns):
        found = self.thread_spans(thread, from_ns, to_ns)
        return sum(end - start for start, end, shown, _ in found if shown == state)
