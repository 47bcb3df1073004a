"""rep on the files of the real perf, whose own text is the truth."""

import re
import signal
import subprocess
from collections import Counter

import pytest

from support.foreign import KERNELS, perf_data
from support.live import PLANTED, background, need_program, parse_truth, wait_until
from support.programs import rep, rep_json, rep_lines, run
from support.tables import pick, table
from support.tracepoints import Machine
from support.tracer_text import differences, printed_events, read_events

pytestmark = pytest.mark.native
slow = pytest.mark.slow

SCHED = "-a -e sched:sched_switch,sched:sched_waking"
# It takes perf a second to notice that it may stop listening for BPF programs.
QUICK = ["-q", "--no-bpf-event"]
PINGPONG = [PLANTED, "pingpong", 200]


@pytest.fixture
def data(tmp_path, monkeypatch):
    need_program("perf")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "perf.data"


def record(data, options, command=PINGPONG):
    """Returns what the command printed."""
    words = options.split()
    at = words.index("record") + 1
    result = run("perf", *words[:at], *QUICK, "-o", data, *words[at:], "--", *command, status=None)
    if result.returncode:
        pytest.skip(f"perf cannot record that here: {result.stderr.strip()[:200]}")
    return result.stdout


def script(data, *options):
    return run("perf", "script", "--ns", "-i", data, *options).stdout


@pytest.mark.parametrize(
    "options",
    [
        "sched record -N",
        f"record -N -z --overwrite -m 8 {SCHED}",
        pytest.param(f"record -z {SCHED}", marks=slow),
        pytest.param(f"record --overwrite -m 8 {SCHED}", marks=slow),
        pytest.param("kwork record", marks=slow),
        pytest.param("lock record -a", marks=slow),
        pytest.param("record -a -e sched:*", marks=slow),
        pytest.param(f"record {SCHED} -e cpu-clock -s -d -W --call-graph dwarf,512", marks=slow),
        pytest.param("record -a -e {sched:sched_switch,cpu-clock}:S", marks=slow),
    ],
)
def test_events_equal_perf_scripts(data, options):
    record(data, options, ["perf", "bench", "sched", "messaging", "-g", 1, "-l", 20])
    assert differences(data, script(data, "-G")) == [[], []]


@slow
def test_what_went_through_a_pipe_reads_like_a_file(data):
    piped = run("perf", "record", *QUICK, *SCHED.split(), "-o", "-", "--", *PINGPONG, binary=True)
    data.write_bytes(piped.stdout)
    text = run("perf", "script", "--ns", "-i", "-", input=piped.stdout, binary=True).stdout
    assert differences(data, text.decode(errors="replace")) == [[], []]
    assert (
        rep("dump", "-", input=piped.stdout, binary=True).stdout.decode()
        == rep("dump", data).stdout
    )


CALLS = """
#include <unistd.h>
void knead(void) { for (volatile int i = 0; i < 30000000; i++); }
void bake(void) { knead(); usleep(1000); }
int main(void) { if (fork()) return bake(), usleep(50000); bake(); bake(); }
"""


def test_callchains_are_named_here_and_left_for_symbolize_elsewhere(data, tmp_path):
    program, moved = tmp_path / "oven", tmp_path / "elsewhere"
    run("gcc", "-xc", "-", "-fno-omit-frame-pointer", "-o", program, input=CALLS)
    record(data, "record -N -g -e sched:sched_switch -e cpu-clock/freq=999/", [program])

    def stacks(path, key="user_stack"):
        rows = rep_lines("dump", path, "--stacks", "--type", "switch,sample")
        return Counter(name for row in rows for name in row[key] or [])

    text, user = script(data, "--no-inline"), stacks(data)
    assert user["knead"] > 3
    for name, key in [
        *((x, "user_stack") for x in ("knead", "bake", "main")),
        ("do_nanosleep", "kernel_stack"),
    ]:
        assert stacks(data, key)[name] == text.count(f" {name}+0x") > 0
    assert "main;bake;knead" in rep("stacks", data, "--on-cpu", "--folded").stdout

    program.rename(moved)
    run(
        "gcc",
        "-xc",
        "-",
        "-o",
        program,
        input=CALLS.replace("knead", "other").replace("3000", "4000"),
    )
    assert not {"knead", "other", "bake"} & set(stacks(data))
    rep("symbolize", data, "--symbols", moved, "-o", tmp_path / "named")
    assert stacks(tmp_path / "named") == user


@slow
def test_lost_records_are_gaps_with_perfs_count(data):
    record(
        data,
        f"record -N -m 1 {SCHED}",
        ["sh", "-c", f"kill -STOP $PPID; {PLANTED} pingpong 500; kill -CONT $PPID; sleep 0.05"],
    )
    counts = re.findall(r"PERF_RECORD_LOST lost (\d+)", script(data, "--show-lost-events"))
    assert rep_json("info", data)["lost"] >= sum(map(int, counts)) > 500


def test_a_killed_recorders_file_gives_its_scheduler_events(data):
    command = ["perf", "sched", "record", *QUICK, "-m", "16", "-o", data]
    with background(*command, stderr=subprocess.DEVNULL) as perf:
        wait_until(
            lambda: run(*PINGPONG) and data.exists() and data.stat().st_size > 1 << 19, "events"
        )
        perf.send_signal(signal.SIGKILL)
    result = rep("check", data, status=3)
    assert "unfinished" in result.stdout
    assert "lacks the formats" in result.stderr
    assert {"ping", "pong"} <= {row["name"] for row in table("latency", data)}


@slow
def test_a_cut_file_has_a_part_of_the_same_events(data):
    record(data, "sched record -N")
    whole, content = printed_events(script(data)), data.read_bytes()
    start, size = (int.from_bytes(content[at : at + 8], "little") for at in (40, 48))
    data.write_bytes(content[: start + size - 1000])
    part = read_events(data)
    assert not part - whole
    assert {event[2] for event in part} >= {"switch", "waking", "wakeup_new"}
    assert part.total() > whole.total() * 0.9


@slow
def test_one_cpu_or_one_task_gives_no_false_delay(data):
    for options in ("-C 0", ""):
        record(
            data, f"record -e sched:sched_switch,sched:sched_waking {options}", [PLANTED, "chain"]
        )
        assert not [row for row in pick(table("latency", data), "name", "max_ns") if row[1] > 2e8]


@slow
def test_switch_events_stand_in_for_the_tracepoint(data):
    truth = parse_truth(record(data, "record -a --switch-events -e cpu-clock"))
    for name, counts in truth.items():
        (row,) = table("threads", data, "-t", counts["tid"])
        assert row["name"] == name
        assert abs(row["voluntary_switches"] - counts["voluntary"]) <= 3


@slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_perf_reads_the_same_from_our_files_of_other_machines(data, kernel):
    data.write_bytes(perf_data(Machine(1).events, KERNELS[kernel]))
    assert differences(data, script(data).replace("=D|N", "=I")) == [[], []]
