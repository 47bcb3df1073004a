"""Samples of busy CPUs, which a recording has unless it is told otherwise or cannot."""

import ctypes
import errno
import platform
import struct
import sys

import pytest

from support.captured import events
from support.live import need_program, need_root, record
from support.programs import REC, rep_json, run

SPIN = """
import os, time
while time.process_time() < 0.6:
    sum(range(10000))
print(os.getpid(), time.process_time())
"""


def forbid_perf_events():
    """A seccomp filter, as container runtimes install."""
    perf_event_open = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    load_number, skip_unless_equal, give = 0x20, 0x15, 0x06
    steps = [
        (load_number, 0, 0, 0),
        (skip_unless_equal, 0, 1, perf_event_open),
        (give, 0, 0, 0x00050000 | errno.EPERM),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    no_new_privileges, set_seccomp, mode_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, mode_filter, program) == 0


@pytest.mark.native
def test_by_default_a_busy_thread_is_sampled_and_an_idle_cpu_is_not(path):
    pid, cpu_seconds = record(path, command=[sys.executable, "-c", SPIN]).stdout.split()
    assert rep_json("info", path)["properties"]["sample_hz"] == "49"
    samples = events(path, "sample", "--stacks")
    assert all(sample["tid"] for sample in samples)
    own = [sample for sample in samples if sample["tid"] == int(pid)]
    # Wide, since a thread that shares its CPU is sampled by chance.
    assert 0.3 < len(own) / (49 * float(cpu_seconds)) < 3
    assert sum(sample.get("user_stack_status") == "complete" for sample in own) > len(own) / 2


@pytest.mark.parametrize(
    ("options", "rate"),
    [
        (["--sample", "off"], None),
        (["--sample", "0", "--no-stacks"], None),
        (["--no-stacks"], None),
        (["-e", "sched"], None),
        (["-e", "sched", "--sample", "200"], "200"),
    ],
)
def test_options_turn_sampling_off_or_set_its_rate(path, options, rate):
    record(path, "-d", "10ms", *options)
    info = rep_json("info", path)
    assert info["properties"].get("sample_hz") == rate
    assert ("sample" in info["classes"]) == bool(rate)
    assert "sample" not in info["properties"].get("missing", "")


def test_without_perf_events_only_a_rate_that_was_asked_for_is_an_error(path):
    record(path, "-d", "10ms", preexec_fn=forbid_perf_events)
    info = rep_json("info", path)
    assert "class sample" in info["properties"]["missing"]
    assert "sample" not in info["classes"]
    assert "sample_hz" not in info["properties"]
    assert info["events_by_type"]["switch"]
    refused = record(path, "-d", "10ms", "--sample", "49", preexec_fn=forbid_perf_events, status=1)
    assert "--sample: cannot start a timer" in refused.stderr


def test_by_default_a_nohz_full_cpu_gets_no_timer(path):
    need_root()
    pretend = """set -e; cpus=/sys/devices/system/cpu; mkdir copy
        cp $cpus/possible $cpus/present $cpus/online copy; cp $cpus/online copy/nohz_full
        mount --bind copy $cpus; exec "$@" """
    inside = (need_program("unshare"), "--mount", "sh", "-c", pretend, "sh")
    run(*inside, REC, "-o", path, "--", sys.executable, "-c", SPIN, cwd=path.parent)
    assert "nohz_full" in rep_json("info", path)["properties"]["missing"]
    assert not events(path, "sample")
