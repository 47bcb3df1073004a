"""Reads back what a live recording holds."""

from collections import Counter

from support.live import WORKLOADS, parse_truth, record
from support.programs import rep_json, rep_lines

LIVES = WORKLOADS / "lives"

# What rec says about threads and losses, as opposed to what a hook attempted to store.
DESCRIPTIONS = {"thread", "attributes", "cgroup", "snapshot", "lost"}


def record_lives(path, scenario, *options, prefix=()):
    """Records one of lives' scenarios, and returns its ground truth by thread name."""
    return parse_truth(record(path, *options, command=[*prefix, LIVES, scenario]).stdout)


def events(path, types, *options):
    return rep_lines("dump", path, "--type", types, *options)


def threads_by_tid(path):
    return {row["tid"]: row for row in rep_json("threads", path)["threads"]}


def assert_all_accounted_for(path):
    """Stored plus lost equals attempted, on each CPU. Returns the losses."""
    seen, attempted, losses = Counter(), Counter(), []
    for event in rep_lines("dump", path):
        if event["type"] == "counter" and event["kind"] == "attempted":
            attempted[event["of_cpu"]] = event["value"]
        elif event["type"] == "lost":
            losses.append(event)
            if event["cpu"] is not None and event["classes"]:
                seen[event["cpu"]] += event["count"]
        elif event["cpu"] is not None and event["type"] not in DESCRIPTIONS:
            seen[event["cpu"]] += 1
    assert +seen == +attempted, (seen, attempted, losses)
    assert attempted.total() > 0
    return losses
