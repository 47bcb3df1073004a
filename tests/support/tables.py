"""Reads rep's tables in the shapes that tests compare."""

from support.programs import rep_json

STATES = ["running", "runnable", "throttled", "sleeping", "blocked", "unknown"]


def table(command, *arguments):
    """The rows of a command's main table. Those of `threads` must add up."""
    key = {"latency": "threads", "kwork": "work", "map": "slots"}.get(command, command)
    rows = rep_json(command, *arguments)[key]
    if command == "threads":
        for row in rows:
            assert sum(row[f"{state}_ns"] or 0 for state in STATES) == row["lifetime_ns"], row
    return rows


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
