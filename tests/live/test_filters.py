"""-e, -C, --work and the focus, all of which act in the kernel."""

import json
import os
import platform
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.captured import LIVES, assert_all_accounted_for, events, threads_by_tid
from support.live import (
    PLANTED,
    Cgroup,
    Recorder,
    background,
    need_program,
    need_root,
    net_rx_runs,
    parse_truth,
    record,
    record_planted,
)
from support.programs import REC, rep_json, rep_lines, run

TYPES_BY_CLASS = {
    "irq": {"irq_entry", "irq_exit"},
    "softirq": {"softirq_raise", "softirq_entry", "softirq_exit"},
    "workqueue": {"work_queue", "work_start", "work_end"},
}
ALWAYS = {"counter", "lost"}
NAMING = {"fork", "exec", "exit", "rename", "thread", "attributes", "cgroup", "snapshot"}
# Reading this file has every CPU fold its statistics, in a work item.
QUEUE_WORK = ("sh", "-c", "cat /proc/sys/vm/stat_refresh; sleep 0.3")


def types_in(path):
    return {name for name, count in rep_json("info", path)["events_by_type"].items() if count}


@pytest.mark.parametrize("name", TYPES_BY_CLASS)
def test_a_class_can_be_recorded_alone(path, name):
    record(path, "-e", name, "--no-stacks", command=QUEUE_WORK, status=None)
    assert rep_json("info", path)["classes"] == [name]
    assert types_in(path) - ALWAYS - NAMING == TYPES_BY_CLASS[name]
    rows = rep_json("kwork", path)["work"]
    assert rows
    assert all(row["class"] == name and row["name"] for row in rows)
    assert_all_accounted_for(path)


def test_a_class_that_the_kernel_lacks_is_a_warning_or_by_name_an_error(path):
    if b"btf_trace_contention_begin" in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("this kernel has every class")
    assert "contention_begin" in record(path, "-d", "10ms", "--no-stacks").stderr
    assert "lock" in rep_json("info", path)["properties"]["missing"]
    assert "contention_begin" in record(path, "-e", "lock", "-d", "10ms", status=1).stderr


def test_net_rx_runs_equal_packets_sent(path):
    before = net_rx_runs()
    # The flooder's CPU, with a ring that outlasts an emulator's neglect of rec's own.
    options = ["-e", "softirq", "--work", "NET_RX", "-C", "0", "--ring-size", "64M"]
    sent = record_planted(path, "softirq", *options)["flooder"]["ops"]
    counted = net_rx_runs() - before
    rows = rep_json("kwork", path)["work"]
    assert {row["name"] for row in rows} == {"NET_RX"}
    assert sent * 0.99 <= sum(row["count"] for row in rows) <= counted


def test_work_names_a_handler_a_vector_or_a_function(path):
    record(path, "--no-stacks", command=QUEUE_WORK, status=None)
    rows = rep_json("kwork", path)["work"]
    tick = max(
        (row for row in rows if row["class"] == "irq" and "timer" in row["name"]),
        key=lambda row: row["count"],
    )
    assert "refresh_vm_stats" in {row["name"] for row in rows} or os.geteuid() != 0

    for name in tick["name"], *(["refresh_vm_stats"] if os.geteuid() == 0 else []):
        record(path, "--no-stacks", "--work", name, command=QUEUE_WORK, status=None)
        assert {row["name"] for row in rep_json("kwork", path)["work"]} == {name}
        assert "switch" in types_in(path)


def test_work_that_does_not_exist_is_a_warning(path):
    result = record(path, "--no-stacks", "--work", "x" * 127, "-d", "50ms")
    assert "x" * 127 in result.stderr
    assert not types_in(path) & set().union(*TYPES_BY_CLASS.values())


def test_a_cpu_that_cannot_exist_is_an_error(path):
    assert "8191" in record(path, "-C", "0,8191", "-d", "10ms", status=2).stderr
    assert not path.exists()


def test_only_the_chosen_cpus_are_recorded(path):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs CPUs 0 and 1")
    truth = record_planted(path, "mmaplock", "-C", "0", "--no-stacks")
    elsewhere = [event for event in rep_lines("dump", path) if event["cpu"] not in (0, None)]
    crossing = {"waking", "wakeup_new", "migrate", "refill", "lost"}
    assert {event["type"] for event in elsewhere} - NAMING - crossing <= {"block", "ready", "timer"}
    # A timer is stored with the waking that it causes.
    woken = Counter(event["tid"] for event in elsewhere if event["type"] == "waking")
    assert Counter(event["tid"] for event in elsewhere if event["type"] == "timer") <= woken
    assert all(event["target_cpu"] == 0 for event in elsewhere if event["type"] == "waking")

    cpus = {row["cpu"]: row for row in rep_json("cpus", path)["cpus"]}
    assert cpus[1]["unknown_ns"] == rep_json("info", path)["duration_ns"]
    threads = threads_by_tid(path)
    mapper, faulter = threads[truth["mapper"]["tid"]], threads[truth["faulter-a"]["tid"]]
    assert mapper["name"] == "mapper" and mapper["unknown_ns"] > mapper["lifetime_ns"] / 2
    assert faulter["unknown_ns"] < faulter["lifetime_ns"] / 2
    assert_all_accounted_for(path)


def names_with_stacks(path, focus, prefix=()):
    """Runs lives' family under the options that focus(tids by name) gives."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with background(*prefix, LIVES, "family", **pipes) as family:
        rows = [json.loads(family.stdout.readline()) for _ in range(3)]
        with Recorder(path, "-e", "sched", *focus({row["thread"]: row["tid"] for row in rows})):
            rows += map(json.loads, family.communicate()[0].splitlines())
    names = {row["tid"]: row["thread"] for row in rows}
    assert set(names) <= set(threads_by_tid(path))
    stacked = {row["tid"] for row in rep_json("stacks", path)["stacks"] if row["kernel"]}
    return {names.get(tid, tid) for tid in stacked}


FAMILY = {"head", "sibling", "early-child", "late-child", "late-thread"}


def test_a_process_brings_its_threads_and_descendants(path):
    assert names_with_stacks(path, lambda tids: ("-p", tids["head"])) == FAMILY


def test_a_thread_brings_its_descendants_but_not_its_siblings(path):
    assert names_with_stacks(path, lambda tids: ("-t", tids["head"])) == FAMILY - {"sibling"}


def test_a_cgroup_brings_those_below_it(path):
    with Cgroup("cpu") as outer, Cgroup("cpu", outer) as inner:
        assert names_with_stacks(path, lambda _: ("--cgroup", outer.name), inner.prefix) == FAMILY


def test_a_cgroup_that_is_made_again_stays_in_focus(path):
    with Cgroup("cpu") as group, Recorder(path, "--cgroup", group.name):
        group.directory.rmdir()
        group.directory.mkdir()
        truth = parse_truth(run(*group.prefix, PLANTED, "chain").stdout)
    sleeps = rep_lines("dump", path, "--stacks", "--type", "switch", "-t", truth["janitor"]["tid"])
    last = [each for each in sleeps if each["prev_name"] == "janitor" and each["state"] == "S"][-1]
    assert last["kernel_stack_status"] != "filtered"


def test_a_focus_that_does_not_exist_is_an_error(path):
    assert "4194303" in record(path, "-p", 4194303, "-d", "10ms", status=1).stderr
    assert "/no/such" in record(path, "--cgroup", "/no/such", "-d", "10ms", status=1).stderr


def test_locks_have_names_and_owners_and_keep_to_the_focus(path):
    if b"btf_trace_contention_begin" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("this kernel has no lock tracepoints")
    with Cgroup("cpu") as group:
        options = ("-e", "lock", "--no-stacks", "--cgroup", group.directory)
        truth = record_planted(path, "mmaplock", *options, prefix=group.prefix)
    begins = events(path, "lock_begin")
    faulters = {truth["faulter-a"]["tid"], truth["faulter-b"]["tid"]}
    threads = threads_by_tid(path)
    members = {tid for tid, row in threads.items() if row["tgid"] == threads[min(faulters)]["tgid"]}
    assert {each["tid"] for each in begins} <= members
    waits = [each for each in begins if each["tid"] in faulters and each["name"] == "mmap_lock"]
    assert len({each["lock"] for each in waits}) == 1
    assert {each["owner_tid"] for each in waits} <= members | {None}


@pytest.mark.parametrize(("ticks", "has_vectors"), [("0 0", True), ("0 1040", False)])
def test_hyper_vs_ticks_are_listed_as_missing(path, ticks, has_vectors):
    need_root()
    if platform.machine() != "x86_64":
        pytest.skip("elsewhere that timer has an ordinary handler")
    fake = path.with_name("interrupts")
    fake.write_text(f" LOC: 0 0 Local timer interrupts\n HVS: {ticks} Hyper-V stimer0 interrupts\n")
    pretend = ("sh", "-c", 'mount --bind "$0" /proc/interrupts && exec "$@"', fake)
    run(need_program("unshare"), "--mount", *pretend, REC, "-o", path, "-e", "irq", "-d", "10ms")
    info = rep_json("info", path)
    assert ("vectors" in info["facts"]) == has_vectors
    assert ("Hyper-V" in info["properties"].get("missing", "")) != has_vectors
