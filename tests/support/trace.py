"""Builds synthetic traces through the real writer, by way of tests/tools/mktrace.

Times are nanoseconds from the trace's start; a negative one goes into the opening checkpoint.
Types and fields are those of format/event_table.h. A choice is given by name (state="S"), flags as
"preempt|iowait", None is "no thread" or "no CPU", and a stack is a list of function names, leaf
first. A name may be "function@module", or "0x1a2b@module#BUILD_ID" for a frame without one; a
kernel one may end in "!scheduler" or "!locking", and any in "!elsewhere", for another place in
that function. A first item such as "#truncated" sets the stack's status.
"""

from urllib.parse import quote

from support.programs import MKTRACE, run

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000
START_NS = 1000 * SECOND


def _word(value):
    if value is None:
        return "-"
    if isinstance(value, (list, tuple)):
        return ";".join(_word(item) for item in value)
    if isinstance(value, int):
        return str(value)
    return quote(value, safe="", errors="surrogateescape")


def _pairs(fields):
    return " ".join(f"{key}={_word(value)}" for key, value in fields.items())


def _with_flag(fields, flag):
    return {**fields, "flags": "|".join(filter(None, [fields.get("flags"), flag]))}


def an_object(kind, number, holder=None, **fields):
    """For `on` and `ready`. The other fields are flags, name, device and port."""
    return {"kind": kind, "object": number, "holder_tid": holder, **fields}


class Trace:
    def __init__(self, path, **header):
        """The header takes classes, facts (both "a|b"; all by default), wall_offset_ns,
        segment_events and any property."""
        self.path = path
        self.header = {"start_ns": START_NS, "host": "test-host", "kernel": "6.1.0", **header}
        self.lines = []

    def event(self, time_ns, cpu, event_type, /, **fields):
        time_ns += self.header["start_ns"]
        self.lines.append(f"{time_ns} {_word(cpu)} {event_type} {_pairs(fields)}")

    def cpus(self, *cpus, idle=True):
        """Declares CPUs that are online, and idle, at the start."""
        for cpu in cpus:
            self.event(-2, None, "cpu", id=cpu, state="online", core=cpu)
            if idle:
                self.event(-2, None, "snapshot", tid=0, flags="on_cpu", task_cpu=cpu)

    def thread(self, tid, name, state="S", cpu=0, running=False, stacks=None, on=None, **fields):
        """Declares a thread that exists at the start; with no state, that is unknown. It may be
        asleep `on` an object."""
        self.event(-1, None, "thread", tid=tid, name=name, **{"tgid": tid, **fields})
        if running or state:
            found = {"state": "R", "flags": "on_cpu"} if running else {"state": state}
            self.event(-1, None, "snapshot", tid=tid, task_cpu=cpu, **found, **(stacks or {}))
        if on:
            self.event(-1, None, "wait", tid=tid, **_with_flag(on, "found"))

    def switch(self, time_ns, cpu, prev_tid, next_tid, state="S", on=None, **fields):
        """The outgoing thread may sleep `on` an object."""
        if on:
            self.event(time_ns, cpu, "wait", tid=prev_tid, **on)
            fields = _with_flag(fields, "object")
        state = state if prev_tid else "R"
        self.event(
            time_ns, cpu, "switch", prev_tid=prev_tid, next_tid=next_tid, state=state, **fields
        )

    def waking(self, time_ns, cpu, tid, waker_tid=0, ready=None, **fields):
        """By default the waker is a task, or an interrupt if the CPU is idle. An object that has
        become `ready` may be what ends a poll."""
        if ready:
            self.event(time_ns, cpu, "ready", tid=tid, **ready)
            fields = _with_flag(fields, "ready")
        defaults = {"target_cpu": cpu, "context": "task" if waker_tid else "hardirq"}
        self.event(time_ns, cpu, "waking", tid=tid, waker_tid=waker_tid, **{**defaults, **fields})

    def lost(self, time_ns, cpu, duration_ns, **fields):
        defaults = {"count": 1, "classes": "sched", "cause": "ring_full"}
        self.event(time_ns, cpu, "lost", duration_ns=duration_ns, **{**defaults, **fields})

    def end_round(self, watermark_ns, new_segment=False):
        self.lines.append(f"round {watermark_ns + self.header['start_ns']}")
        if new_segment:
            self.lines.append("segment")

    def text(self):
        """What has been added so far, as mktrace reads it."""
        return "\n".join([f"header {_pairs(self.header)}", *self.lines, ""])

    def write(self, end_ns=None):
        """Writes the file, which is left unfinished if there is no end."""
        end = "" if end_ns is None else f"end {end_ns + self.header['start_ns']}\n"
        run(MKTRACE, self.path, input=self.text() + end)
        return self.path
