"""User stacks are whole and right, however a program was linked and wherever it sleeps."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

from support.binaries import CHAIN, build, contains, events_of, sleeps_of, strip, tool
from support.live import PLANTED, WORKLOADS, Recorder, background, record, wait_until
from support.programs import REC, rep_json, rep_lines, run

CALL_PATHS = WORKLOADS / "call_paths"
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="written in x86-64 assembly")


def sleep_in(path, *scenario, options=()):
    record(path, *options, command=[CALL_PATHS, *scenario])
    return sleeps_of(path, "call_paths")


def longest_wait(path, name):
    """With late stacks applied."""
    return max(rep_json("stacks", path, "--name", name)["stacks"], key=lambda row: row["total_ns"])


@pytest.mark.timed
def test_a_deleted_program_without_frame_pointers_is_named(path, tmp_path):
    copy = tmp_path / "planted"
    copy.write_bytes(PLANTED.read_bytes())
    copy.chmod(0o755)
    record(path, command=[copy, "chain"])
    copy.unlink()
    sleeps = [e for e in sleeps_of(path, "janitor") if "compact_index" in e["user_stack"]]
    assert sleeps
    for event in sleeps:
        assert event["user_stack_status"] == "complete"
        assert contains(event["user_stack"], ["compact_index", "janitor", "play_role"])
        assert event["kernel_stack"][:2] == ["__schedule", "schedule"]


def plain(*flags):
    return lambda program: build(program, *flags)


def with_lld(program):
    tool("ld.lld", "--version")
    build(program, "-fuse-ld=lld")


def with_two_code_segments(program):
    section = '-DMIDDLE=__attribute__((section(".far")))'
    build(program, "-no-pie", section, "-Wl,--section-start=.far=0x2000000")
    assert tool("readelf", "-lW", program).stdout.count(" R E ") == 2


def with_debug_link(*flags):
    def make(program):
        debug = strip(build(program, *flags))
        tool("objcopy", f"--add-gnu-debuglink={debug}", program)

    return make


def with_mini_debug_info(program):
    debug = strip(build(program))
    tool("xz", debug)
    tool("objcopy", "--add-section", f".gnu_debugdata={debug}.xz", program)


def with_dynamic_symbols_only(program):
    strip(build(program, "-rdynamic")).unlink()


LINKINGS = {
    "pie": plain("-fPIE", "-pie"),
    "no_pie": plain("-fno-PIE", "-no-pie"),
    "static": plain("-static"),
    "frame_pointers": plain("-fno-omit-frame-pointer"),
    "debug_frame": plain("-g", "-fno-asynchronous-unwind-tables"),
    "packed_frame": plain("-g", "-gz", "-fno-asynchronous-unwind-tables"),
    "debug_frame_4": plain("-g", "-fno-asynchronous-unwind-tables", "-Wa,--gdwarf-cie-version=4"),
    "lld": with_lld,
    "two_segments": with_two_code_segments,
    "debug_link": with_debug_link(),
    "link_by_crc": with_debug_link("-Wl,--build-id=none"),
    "mini_debug": with_mini_debug_info,
    "dynsym": with_dynamic_symbols_only,
}


@pytest.mark.native
def test_every_way_of_linking_gives_the_same_chain(path, tmp_path):
    for name, make in LINKINGS.items():
        make(tmp_path / name)
    script = "".join(f"./{name} 20000\n" for name in LINKINGS)
    record(path, command=["sh", "-ec", script], cwd=tmp_path)
    for name in LINKINGS:
        (event,) = sleeps_of(path, name)
        assert contains(event["user_stack"], CHAIN), (name, event["user_stack"])
        assert (event["user_stack"][-1], event["user_stack_status"]) == ("_start", "complete") or (
            name == "dynsym" and event["user_stack_status"] == "complete"
        ), name


@pytest.mark.native
def test_code_without_unwind_tables_is_followed_by_frame_pointers(path, tmp_path):
    flags = ["-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
    record(path, command=[build(tmp_path / "bare", *flags), "20000"])
    (event,) = sleeps_of(path, "bare")
    assert contains(event["user_stack"], CHAIN)
    assert event["user_stack_status"] == "guessed"


def test_a_signal_handler_leads_back_to_what_it_interrupted(path):
    (event,) = sleep_in(path, "in_handler", 0, 20_000)
    stack = event["user_stack"]
    assert contains(stack, ["nap", "on_signal"])
    assert contains(stack[stack.index("on_signal") :], ["interrupted"])
    assert event["user_stack_status"] == "complete"


@pytest.mark.timed
def test_a_handler_on_its_own_stack_is_read_afterwards(path):
    (event,) = sleep_in(path, "in_handler", 1, 1_500_000)
    assert event["user_stack_status"] == "truncated"
    assert {"on_signal", "interrupted", "_start"} <= set(longest_wait(path, "call_paths")["user"])


def test_large_frames_with_untouched_pages_are_crossed(path):
    (event,) = sleep_in(path, "deep", 4, 20_000, 20_000)
    assert event["user_stack"].count("descend") == 4
    assert event["user_stack_status"] == "complete"


@pytest.mark.timed
def test_a_stack_too_large_to_copy_is_marked_and_read_afterwards(path):
    (event,) = sleep_in(path, "deep", 8, 100_000, 1_500_000)
    assert event["user_stack_status"] == "truncated"
    late = longest_wait(path, "call_paths")["user"]
    assert (late.count("descend"), late[-1]) == (8, "_start")


@pytest.mark.parametrize(("options", "depth"), [((), 127), (("--max-stack", "3"), 3)])
def test_depth_is_limited(path, options, depth):
    record(path, *options, command=[CALL_PATHS, "deep", 300, 16, 20_000])
    events = [e for e in events_of(path, "switch", "call_paths") if e["prev_name"] == "call_paths"]
    deepest = max(events, key=lambda event: "nap" in (event["user_stack"] or []))
    assert (len(deepest["user_stack"]), deepest["user_stack_status"]) == (depth, "truncated")
    assert max(len(event["kernel_stack"] or []) for event in events) <= depth


def test_a_deep_stack_is_whole_if_allowed(path):
    (event,) = sleep_in(path, "deep", 300, 16, 20_000, options=["--max-stack", "400"])
    assert (event["user_stack"].count("descend"), event["user_stack_status"]) == (300, "complete")


@pytest.mark.timed
@pytest.mark.skipif(platform.machine() == "aarch64", reason="its vdso has no unwind table")
def test_samples_unwind_from_the_vdso(path):
    record(path, "--sample", "997", command=[CALL_PATHS, "vdso"])
    stacks = [event["user_stack"] for event in events_of(path, "sample", "call_paths")]
    inside = [s for s in stacks if s and "clock_gettime" in s[1:]]
    assert len(inside) > len(stacks) / 4 > 10
    assert all("read_the_clock" in stack and stack[-1] == "_start" for stack in inside)


@pytest.mark.native
def test_a_thread_asleep_since_before_the_start_has_both_stacks(path, tmp_path):
    program = build(tmp_path / "early")
    with background(program, stdin=subprocess.PIPE) as process:
        wait_until(lambda: "pipe" in Path(f"/proc/{process.pid}/wchan").read_text(), "it to sleep")
        program.unlink()
        record(path, "-d", "0.7")
    row = longest_wait(path, "early")
    assert contains(row["user"], CHAIN)
    assert any("pipe_read" in name for name in row["kernel"])


# Each sleeps in a function whose unwind record is wrong in its own way.
RECORDS = {
    "endless": ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff",
    "overflow": ".cfi_escape 0x0f, 12, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x09, 0xff, 0x1b",
    "far_column": ".cfi_return_column 120",
    "in_place": ".cfi_def_cfa_offset 0",
    "bad_opcode": ".cfi_escape 0x3f",
}
MALFORMED_SOURCE = r"""
#include <unistd.h>
void odd(void);
__asm__(".text; .type odd, @function; odd: .cfi_startproc; push %%rbx; %s;"
        "mov $20000, %%edi; call usleep@PLT; pop %%rbx; ret; .cfi_endproc; .size odd, . - odd");
int main(void) { odd(); usleep(20000); return 0; }
"""


@x86_only
@pytest.mark.native
def test_a_malformed_unwind_record_costs_only_its_own_stack(path, tmp_path):
    for name, directive in RECORDS.items():
        build(tmp_path / name, source=MALFORMED_SOURCE % directive)
    with Recorder(path):
        for name in RECORDS:
            tool(str(tmp_path / name))
    for name in RECORDS:
        inside, after = sleeps_of(path, name)
        assert "odd" in inside["user_stack"]
        assert inside["user_stack_status"] != "complete", name
        assert after["user_stack_status"] == "complete"


VFORK_SOURCE = """#include <unistd.h>
__attribute__((noinline)) void launch(void) { if (!vfork()) { usleep(20000); _exit(0); } }
int main(void) { launch(); return 0; }"""


@pytest.mark.native
def test_a_vfork_parent_has_its_return_address_in_a_register(path, tmp_path):
    """It waits just after waking its child, so the two stacks share one copy."""
    record(path, command=[build(tmp_path / "forker", source=VFORK_SOURCE)])
    events = [e for e in events_of(path, "switch", "forker") if e["prev_name"] == "forker"]
    waits = [e for e in events if "kernel_clone" in (e["kernel_stack"] or []) and e["state"] == "D"]
    assert waits
    assert all(contains(event["user_stack"], ["launch", "main"]) for event in waits)


@pytest.mark.timed
def test_the_command_has_stacks_before_its_exec_too(path):
    """On one CPU, the command has usually been replaced by the time rec looks at its stack."""
    for _ in range(3):
        run("taskset", "-c", max(os.sched_getaffinity(0)), REC, "-o", path, "--", "sleep", "0.1")
        events = rep_lines("dump", path, "--stacks", "--name", "sleep")
        assert "complete" in (statuses := {event.get("user_stack_status") for event in events})
        assert "unreadable" not in statuses
