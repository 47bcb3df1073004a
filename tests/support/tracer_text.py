"""Events as a tracer's own tool prints them, and as rep finds them in its binary file.

This reads only the kernel's own wording, which `perf script` and `trace-cmd report -N` print. It
shares nothing with rep's reader of text.
"""

import re
from collections import Counter

from support.programs import rep_json, rep_lines

LINE = re.compile(r"\[(\d+)\] +(\d+)\.(\d{9}): +(?:\w+:)?(\w+): +(.*)")
WAKING = (r" pid=(\d+) .*target_cpu=(\d+)", "tid", "target_cpu")
# The tool's name for each event; rep's; and the fields that both have.
FORMS = {
    "sched_switch": (
        *("switch", r"prev_pid=(\d+) .*prev_state=(\S+) .*next_pid=(\d+)"),
        *("prev_tid", "state", "next_tid"),
    ),
    "sched_waking": ("waking", *WAKING),
    "sched_wakeup": ("wakeup", *WAKING),
    "sched_wakeup_new": ("wakeup_new", *WAKING),
    "sched_migrate_task": (
        *("migrate", r" pid=(\d+) .*orig_cpu=(\d+) dest_cpu=(\d+)"),
        *("tid", "from_cpu", "to_cpu"),
    ),
    "sched_process_fork": ("fork", r" pid=(\d+) .*child_pid=(\d+)", "parent_tid", "tid"),
    "sched_process_exit": ("exit", r" pid=(\d+)", "tid"),
    "sched_process_exec": ("exec", r" pid=(\d+) old_pid=(\d+)", "tid", "old_tid"),
    "irq_handler_entry": ("irq_entry", r"irq=(\d+) name=(.*)", "irq", "name"),
    "softirq_raise": ("softirq_raise", ""),
    "softirq_entry": ("softirq_entry", ""),
    "softirq_exit": ("softirq_exit", ""),
    "workqueue_execute_start": ("work_start", r"function (\S+)", "name"),
    "contention_begin": ("lock_begin", ""),
    "contention_end": ("lock_end", ""),
}
VECTOR_BASE = 1 << 20


def printed_events(text):
    """Counts (nanoseconds, CPU, type, fields...)."""
    found, births = Counter(), {}
    for cpu, seconds, ns, event, body in LINE.findall(text):
        # Two events tell of a birth, and rep keeps the first.
        place = int(seconds + ns), int(cpu)
        if event == "task_newtask":
            births[body.split()[0]] = place
        elif event == "sched_process_fork":
            place = births.pop(body.split("child_")[-1].strip(), place)
        if event in FORMS:
            kind, pattern, *_ = FORMS[event]
            fields = (int(x) if x.isdigit() else x for x in re.search(pattern, body).groups())
            found[*place, kind, *fields] += 1
    return found


def read_events(path):
    keys = {kind: keys for kind, _, *keys in FORMS.values()}
    start_ns = rep_json("info", path)["start_monotonic_ns"]
    found = Counter()
    for row in rep_lines("dump", path):
        if row["type"] == "switch" and "preempt" in row["flags"]:
            row["state"] += "+"
        if row["type"] in keys and row.get("irq", 0) < VECTOR_BASE:
            fields = (row[key] for key in keys[row["type"]])
            found[start_ns + row["time_ns"], row["cpu"], row["type"], *fields] += 1
    return found


def differences(path, text, but=()):
    """The first few events that only rep has, and that only the text has."""
    ours, theirs = read_events(path), printed_events(text)
    assert len(theirs) > 10
    return [
        sorted(event for event in extra.elements() if event[2] not in but)[:5]
        for extra in (ours - theirs, theirs - ours)
    ]
