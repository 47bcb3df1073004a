"""What does not reach the file is counted, placed and recovered from."""

import json
import os
import signal
import socket
import time
from contextlib import ExitStack

import pytest

from support.captured import assert_all_accounted_for, events, threads_by_tid
from support.live import (
    PLANTED,
    Recorder,
    background,
    kernel_objects,
    need_program,
    need_root,
    process_status,
    record,
    record_a_full_map,
    wait_until,
)
from support.programs import rep, rep_json, run
from support.tables import table
from support.trace import MS, SECOND

ENDLESS_PINGPONG = (PLANTED, "pingpong", 10**12)


def pause(recorder):
    recorder.send(signal.SIGSTOP)
    wait_until(lambda: process_status(recorder.pid)["State"].startswith("T"), "rec to stop")


def test_a_stopped_recorder_accounts_for_every_event(path):
    with (
        background(*ENDLESS_PINGPONG),
        Recorder(path, "--ring-size", "4k", "--no-stacks") as recorder,
    ):
        pause(recorder)
        paused_ns = time.monotonic_ns()
        time.sleep(0.5)
        resumed_ns = time.monotonic_ns()
        recorder.send(signal.SIGCONT)
    losses = assert_all_accounted_for(path)
    info = rep_json("info", path)
    assert info["lost"] == sum(loss["count"] for loss in losses) > 0
    assert "--ring-size" in recorder.stderr

    middle_ns = (paused_ns + resumed_ns) // 2 - info["start_monotonic_ns"]
    assert any(
        loss["time_ns"] < middle_ns < loss["time_ns"] + loss["duration_ns"]
        for loss in losses
        if loss["cause"] == "ring_full" and "sched" in loss["classes"]
    )
    assert sum(cpu["unknown_ns"] for cpu in rep_json("cpus", path)["cpus"]) > 250 * MS


def test_softirqs_around_a_gap_are_counted_once_and_paired(path):
    def send_packets(count):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as loop:
            loop.bind(("127.0.0.1", 0))
            for _ in range(count):
                loop.sendto(b"x", loop.getsockname())
                loop.recv(1)

    with Recorder(path, "--ring-size", "4k", "-e", "softirq") as recorder:
        send_packets(7)
        time.sleep(0.3)
        pause(recorder)
        send_packets(2000)
        recorder.send(signal.SIGCONT)
        time.sleep(0.6)
        resumed_ns = time.monotonic_ns()
        send_packets(5)
    lost = sum(loss["count"] for loss in assert_all_accounted_for(path))
    assert lost > 4000
    resumed_ns -= rep_json("info", path)["start_monotonic_ns"]
    runs = table("kwork", path, "--from", f"{resumed_ns}ns")
    assert sum(row["count"] for row in runs if row["name"] == "NET_RX") >= 5


def test_a_filling_ring_sheds_stacks_then_minor_events_then_the_rest(path):
    with Recorder(path, "--ring-size", "256k", "-e", "sched,wakeup") as recorder:
        pause(recorder)
        run(PLANTED, "pingpong", 4000)
        recorder.send(signal.SIGCONT)
    losses = [loss for loss in assert_all_accounted_for(path) if loss["cpu"] == 0]
    shed = min(loss["time_ns"] for loss in losses if loss["cause"] == "shed")
    full = min(loss["time_ns"] for loss in losses if loss["cause"] == "ring_full")
    assert {tuple(loss["classes"]) for loss in losses if loss["cause"] == "shed"} == {("wakeup",)}
    stackless = min(
        event["time_ns"]
        for event in events(path, "switch", "--stacks")
        if event["cpu"] == 0 and event.get("kernel_stack_status") == "shed"
    )
    assert stackless < shed < full


def test_threads_are_right_again_after_a_gap(path):
    with (
        background("sleep", "1000") as doomed,
        Recorder(path, "--ring-size", "4k", "-e", "sched", "--no-stacks") as recorder,
    ):
        pause(recorder)
        for cpu in os.sched_getaffinity(0):
            run("taskset", "-c", cpu, "sh", "-c", "for i in $(seq 20); do sleep 0; done")
        doomed.kill()
        doomed.wait()
        with background("sleep", "2000") as newborn:
            wait_until(lambda: process_status(newborn.pid)["State"].startswith("S"), "sleep")
            recorder.send(signal.SIGCONT)
            size = path.stat().st_size if path.exists() else 0
            time.sleep(1.5)
            wait_until(lambda: path.stat().st_size > size, "a round")
            recorder.stop()
    assert doomed.pid not in {each["tid"] for each in events(path, "exit")}
    threads = threads_by_tid(path)
    assert threads[doomed.pid]["lifetime_ns"] < rep_json("info", path)["duration_ns"]
    assert threads[newborn.pid]["name"] == "sleep"
    assert threads[newborn.pid]["sleeping_ns"] > 0


def test_a_miswired_ring_is_caught_counted_and_reported(path):
    need_root()
    bpftool = need_program("bpftool")
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs CPUs 0 and 1")

    def ask(*words):
        return json.loads(run(bpftool, "--json", "map", *words).stdout)

    with Recorder(path, "-e", "sched", "--no-stacks") as recorder:
        held = {number for kind, number in kernel_objects(recorder.pid) if kind == "map"}
        (rings,) = (
            each["id"]
            for each in ask("show")
            if each["id"] in held and each.get("name") == "sr_rings"
        )
        entry = ask("lookup", "id", rings, "key", 1, 0, 0, 0)
        second_ring = int.from_bytes(bytes(int(byte, 16) for byte in entry["value"]), "little")
        ask("update", "id", rings, "key", 0, 0, 0, 0, "value", "id", second_ring)
        run(PLANTED, "pingpong", 500)
        recorder.send(signal.SIGINT)
        recorder.process.wait(60)

    misplaced = [loss for loss in assert_all_accounted_for(path) if loss["cause"] == "ownership"]
    assert {loss["cpu"] for loss in misplaced} == {0}
    violations = rep_json("info", path)["ownership_violations"]
    assert violations == sum(loss["count"] for loss in misplaced) >= 1000
    assert "wrong CPU's ring" in recorder.stderr
    check = rep("check", path, status=3)
    assert "ownership violated" in check.stdout


def test_a_full_map_is_a_loss_that_names_its_option(path):
    recorder = record_a_full_map(path)
    assert rep_json("info", path)["lost_by_cause"]["map_full"] > 0
    assert "--map-entries" in recorder.stderr
    assert_all_accounted_for(path)


@pytest.mark.timed
def test_400_busy_processes_lose_nothing(path):
    need_root()
    messaging = (need_program("perf"), "bench", "sched", "messaging", "-g", 10, "-l", 100)
    record(path, "-e", "sched,wakeup", command=messaging)
    info = rep_json("info", path)
    assert (info["complete"], info["lost"], info["ownership_violations"]) == (True, 0, 0)
    assert info["events_by_type"]["fork"] >= 400 and info["events_by_type"]["wakeup"] > 0
    rep("check", path)


@pytest.mark.timed
def test_a_saturated_machine_does_not_keep_the_recorder_from_ending(path):
    need_root()
    perf = need_program("perf")
    pairs = [
        ("taskset", "-c", cpu, perf, "bench", "sched", "pipe", "-T", "-l", 10**9)
        for cpu in sorted(os.sched_getaffinity(0))
    ]
    with ExitStack() as stack:
        for pair in pairs:
            stack.enter_context(background(*pair))
        for options, end in (("-d", "1"), Recorder.wait), ((), Recorder.stop):
            with Recorder(path, *options) as recorder:
                time.sleep(1)
                asked_ns = time.monotonic_ns()
                end(recorder)
                assert time.monotonic_ns() - asked_ns < SECOND
            assert rep_json("info", path)["complete"]
