"""Storms by an unprivileged user keep rec within the manual's memory, and spare other processes."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from bench.measure import measure
from support.captured import events, threads_by_tid
from support.live import (
    WORKLOADS,
    Cgroup,
    Recorder,
    background,
    need_root,
    process_status,
    truth_rows,
)
from support.programs import REP, SOURCE, rep, rep_json, run

NOBODY = 65534
STORMS = ["renames", "others", "cgroups", "stacks", "mappings", "threads", "processes"]
HISTORY_MIB = 16
IS_SANITIZED = bool(os.environ.get("SCHEDREC_SANITIZED"))

pytestmark = pytest.mark.native


def manuals_mib():
    """The manual's figure for two CPUs, and the rows that grow with their number."""
    manual = " ".join((SOURCE / "docs" / "memory.md").read_text().split())
    figure = re.search(r"keep it under (\d+) MiB", manual)[1]
    return int(figure) + max(os.cpu_count() - 2, 0) * 10


def run_storms(recorder, storms, seconds):
    """All at once, as siblings of the bystander and as its user. Gives the rows that they print,
    and rec's peak memory."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        churn = shutil.copy(WORKLOADS / "churn", folder)
        os.chmod(churn, 0o755)
        output = stack.enter_context(open(folder / "rows", "a+"))
        commands = [[churn, mode, seconds] for mode in ["bystander", *storms] if mode != "cgroups"]
        unprivileged = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "stdout": output}
        running = [stack.enter_context(background(*each, **unprivileged)) for each in commands]
        if "cgroups" in storms:
            running.append(start_cgroup_storm(stack, churn, seconds, unprivileged))
        assert [process.wait(seconds + 60) for process in running] == [0] * len(running)
        peak_mib = int(process_status(recorder.pid)["VmHWM"].split()[0]) / 1024
        output.seek(0)
        return truth_rows(output.read()), peak_mib


def start_cgroup_storm(stack, churn, seconds, options):
    """In a cgroup that is delegated to the user, as systemd does."""
    group = stack.enter_context(Cgroup("cpu"))
    if group.version == 2:
        (group.directory / "cgroup.subtree_control").write_text("+cpu")
    for owned in (group.directory, group.directory / "cgroup.procs"):
        os.chown(owned, NOBODY, NOBODY)
    home = group.directory / "home"
    home.mkdir()
    os.chown(home / "cgroup.procs", NOBODY, NOBODY)
    stack.callback(home.rmdir)
    command = (
        "sh",
        "-c",
        'read -r _ && exec "$@"',
        "sh",
        churn,
        "cgroups",
        seconds,
        group.directory,
    )
    process = stack.enter_context(background(*command, stdin=subprocess.PIPE, **options))
    (home / "cgroup.procs").write_text(str(process.pid))
    process.stdin.write(b"\n")
    process.stdin.flush()
    return process


def follow_bystanders(path, rows):
    """Each has a name and a stack that nothing had before. Gives their names, those that the trace
    shows asleep in the right function, and the statuses of their stacks."""
    names = {row["thread"] for row in rows if re.fullmatch(r"b\d+", row["thread"])}
    tids = {row["tid"] for row in rows if row["thread"] in names}
    shown = ("--name", "b[0-9]*")
    sleeps = [
        event
        for event in events(path, "switch", "--stacks", *shown)
        if event["state"] == "S" and event["prev_tid"] in tids and event["prev_name"] in names
    ]
    statuses = Counter(event["user_stack_status"] for event in sleeps)
    named = {event["prev_name"] for event in sleeps if "wait_in_peace" in event["user_stack"]}
    return names, named, statuses


def test_a_short_storm_is_cut_off_and_spares_a_bystander(path):
    need_root()
    with Recorder(path) as recorder:
        rows, peak_mib = run_storms(recorder, ["renames", "others"], 2)
    assert IS_SANITIZED or peak_mib < manuals_mib()
    names, named, _ = follow_bystanders(path, rows)
    assert len(named) >= 0.9 * len(names) > 0
    (renamer,) = (row for row in rows if row["thread"] == "renames")
    # Its last rename was one too many, but its name is still right.
    assert threads_by_tid(path)[renamer["tid"]]["name"] == "renames"
    kept = sum(event["tid"] == renamer["tid"] for event in events(path, "rename"))
    given_up = rep_json("info", path)["lost_by_cause"]["name_limit"]
    assert kept < renamer["turns"] / 4
    assert kept + given_up >= renamer["turns"]
    assert f"{given_up:,} names were not kept" in recorder.stderr
    assert f"{given_up:,} names were not kept" in rep(path).stdout


@pytest.mark.slow
@pytest.mark.parametrize("storms", [STORMS[:3], STORMS[3:5], STORMS[5:], STORMS], ids="+".join)
def test_two_minutes_of_storm_stay_within_the_manuals_figure(path, storms):
    """A plain recording and a flight recorder watch the same storm."""
    need_root()
    flight_options = ("--last", "30s", "--memory", f"{HISTORY_MIB}M")
    with Recorder(path) as plain, Recorder(path.with_name("f.sched"), *flight_options) as flight:
        rows, peak_mib = run_storms(plain, storms, 120)
        flight.send(signal.SIGUSR1)
        flight.wait_for("Saved")
        flight_mib = int(process_status(flight.pid)["VmHWM"].split()[0]) / 1024
    names, named, statuses = follow_bystanders(path, rows)
    readers = {
        command: round(measure(REP, *command.split(), path).peak_mib)
        for command in ("", "info", "threads", "stacks")
    }
    print(f"\n{storms}: plain {peak_mib:.0f} MiB, flight {flight_mib:.0f} MiB, rep {readers}")
    print(f"{len(named)} of {len(names)} bystanders named; {statuses}\n{plain.stderr}")
    assert peak_mib < manuals_mib()
    assert flight_mib < manuals_mib() + HISTORY_MIB
    assert len(named) >= 0.9 * len(names) > 0
    # What the storms may add to the file in two minutes, beside what rep takes for any trace.
    assert max(readers.values()) <= 32 + 64
    assert rep_json("info", path.with_name("f.1.sched"))["events_by_type"]["switch"]
    if {"renames", "others"} & set(storms):
        assert "names were not kept" in plain.stderr
    if "stacks" in storms:
        assert "stacks were shed" in plain.stderr


@pytest.mark.slow
def test_a_million_short_connections_stay_within_the_manual(path):
    with Recorder(path) as recorder:
        run(WORKLOADS / "connections", 1_000_000, timeout=1200)
        peak_kib = int(process_status(recorder.pid)["VmHWM"].split()[0])
    assert rep_json("info", path)["events_by_type"]["wait"] > 500_000
    assert peak_kib < manuals_mib() * 1024 or IS_SANITIZED
