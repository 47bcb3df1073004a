"""Reads rep's tables in the shapes that tests compare."""

from collections import defaultdict

from support.programs import BUILD, rep_json, run

STATES = ["running", "runnable", "throttled", "sleeping", "blocked", "unknown"]


def table(command, *arguments):
    """The rows of a command's main table. Those of `threads` must add up."""
    key = {"latency": "threads", "kwork": "work", "map": "slots"}.get(command, command)
    rows = rep_json(command, *arguments)[key]
    if command == "threads":
        for row in rows:
            assert sum(row[f"{state}_ns"] or 0 for state in STATES) == row["lifetime_ns"], row
    return rows


def window(from_ns, to_ns):
    return ["--from", f"{from_ns}ns", "--to", f"{to_ns}ns"]


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def states(*arguments):
    """For each thread's name, its time in each state that it was in."""
    return {
        row["name"]: {state: row[f"{state}_ns"] for state in STATES if row[f"{state}_ns"]}
        for row in table("threads", *arguments)
    }


def delays(*arguments):
    """For each thread's name, the count and the total of its delays."""
    return {row["name"]: (row["count"], row["total_ns"]) for row in table("latency", *arguments)}


def intervals(path, from_ns):
    """Replays from the checkpoint before `from_ns`. Gives the pass's start and end, and lists of
    (start, end, state, CPU) by ("thread", tid) and of (start, end, use, tid) by ("cpu", id)."""
    output = run(BUILD / "tests" / "tools" / "intervals", path, from_ns).stdout
    *lines, last = ([int(w) if w.isdigit() else w for w in x.split()] for x in output.splitlines())
    found = defaultdict(list)
    for kind, start, end, who, state, other in lines:
        found[kind, who].append((start, end, state, other))
    return last[1:], found
