"""Frames get the names of the binary that ran, or none, and keep them in the file."""

import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

import pytest

from support.binaries import CHAIN, build, contains, events_of, prefixed, sleeps_of, strip, tool
from support.disturbance import needs_quiet
from support.live import (
    WORKLOADS,
    Recorder,
    background,
    need_program,
    need_root,
    record,
    wait_until,
)
from support.programs import REC, REP, rep, rep_json, run

pytestmark = pytest.mark.native  # Nearly all of them compile.

CALL_PATHS = WORKLOADS / "call_paths"


def stoppable_recorder(path):
    """Other programs' stacks would fill the ring while it is stopped."""
    return Recorder(path, "-p", os.getpid())


def user_stacks(path, name):
    return [event["user_stack"] for event in sleeps_of(path, name)]


@pytest.mark.parametrize("build_id", ["uuid", "none"])
@pytest.mark.parametrize("replace", ["mv", "cp"])
def test_two_programs_at_one_path_keep_their_own_names(path, tmp_path, replace, build_id):
    build(tmp_path / "app", "-DP=a_", f"-Wl,--build-id={build_id}")
    build(tmp_path / "next", "-DP=b_", f"-Wl,--build-id={build_id}")
    script = f"./app 300000; {replace} next app; sleep 0.05; ./app 300000; rm app"
    record(path, command=["sh", "-ec", script], cwd=tmp_path)
    first, second = user_stacks(path, "app")
    assert contains(first, prefixed("a_"))
    assert contains(second, prefixed("b_"))


@pytest.mark.parametrize("replace", ["mv next app", "cp next app", "rm app; cp next app"])
def test_a_program_replaced_before_it_could_be_opened_gets_no_names(path, tmp_path, replace):
    build(tmp_path / "app", "-DP=a_")
    build(tmp_path / "next", "-DP=b_")
    with stoppable_recorder(path) as recorder:
        script = f"kill -STOP {recorder.pid}; sleep 0.05; ./app 20000; sleep 0.02; {replace}"
        run("sh", "-ec", f"{script}; kill -CONT {recorder.pid}", cwd=tmp_path)
    (stack,) = user_stacks(path, "app")
    assert any(name.startswith("app+0x") for name in stack), stack
    assert not any(name.startswith(("a_", "b_")) for name in stack)


def test_a_program_in_another_mount_namespace_is_not_ours_at_that_path(path, tmp_path):
    need_root()
    (tmp_path / "mount").mkdir()
    build(tmp_path / "mount" / "app", "-DP=host_")
    build(tmp_path / "guest", "-DP=guest_")
    script = "mount -t tmpfs none mount; cp guest mount/app; sleep 0.02; mount/app 300000"
    record(path, command=[need_program("unshare"), "-m", "sh", "-ec", script], cwd=tmp_path)
    (stack,) = user_stacks(path, "app")
    assert contains(stack, prefixed("guest_"))


def test_a_debug_file_is_found_by_build_id_in_a_container(path, tmp_path):
    need_root()
    strip(build(tmp_path / "app", "-Wl,--build-id=0x12345678abcdef01"))
    script = """mount -t tmpfs none /usr/lib/debug; mkdir -p /usr/lib/debug/.build-id/12
        cp app.debug /usr/lib/debug/.build-id/12/345678abcdef01.debug; ./app 1000000"""
    if not Path("/usr/lib/debug").is_dir():
        pytest.skip("there is no /usr/lib/debug to mount over")
    record(path, command=[need_program("unshare"), "-m", "sh", "-ec", script], cwd=tmp_path)
    (stack,) = user_stacks(path, "app")
    assert contains(stack, CHAIN)


def test_a_debug_file_of_another_build_is_not_used(path, tmp_path):
    debug = strip(build(tmp_path / "app"))
    tool("objcopy", f"--add-gnu-debuglink={debug}", tmp_path / "app")
    strip(build(tmp_path / "other", "-DP=b_")).replace(debug)
    record(path, command=[tmp_path / "app", "20000"])
    (stack,) = user_stacks(path, "app")
    assert sum(name.startswith("app+0x") for name in stack) == len(CHAIN) + 1


def test_short_lived_processes_are_named_before_and_after_exec(path, tmp_path):
    record(path, command=[CALL_PATHS, "spawn", 200, build(tmp_path / "brief")])
    before, after = user_stacks(path, "call_paths"), user_stacks(path, "brief")
    assert len(after) >= 198  # A nap can end before it begins.
    assert all(contains(stack, CHAIN) and "before_exec" not in stack for stack in after)
    assert len(before) > 150
    assert all(contains(stack, ["nap", "before_exec"]) for stack in before)


def test_a_library_that_was_unloaded_is_named(path, tmp_path):
    library = build(tmp_path / "plugin.so", "-shared", "-fPIC", "-DLIBRARY_US=1000")
    record(path, command=[CALL_PATHS, "libraries", library, "enter"])
    (stack,) = user_stacks(path, "call_paths")
    assert contains(stack, ["inner", "middle", "outer", "enter", "call_library"])


def test_jit_code_is_named_from_a_containers_map_that_is_then_deleted(path):
    need_root()
    script = (
        'exec 3<"$0"; mount -t tmpfs none /tmp; cat <&3 >/tmp/jit; chmod +x /tmp/jit; /tmp/jit "$@"'
    )
    container = [need_program("unshare"), "--mount", "--pid", "--fork", "sh", "-ec", script]
    record(path, command=[*container, CALL_PATHS, "jit", 300_000])
    (event,) = sleeps_of(path, "jit")
    assert contains(event["user_stack"], ["nap", "JS:*hot loop.js:1", "call_compiled"])
    assert event["user_stack_status"] == "guessed"


def test_damaged_symbols_cost_only_their_names(path, tmp_path):
    program = build(tmp_path / "app")
    image = bytearray(program.read_bytes())
    sections = int.from_bytes(image[40:48], "little")
    image[sections:] = b"\xfe" * (len(image) - sections)
    program.write_bytes(image)
    record(path, command=[program, "20000"])
    (event,) = sleeps_of(path, "app")
    assert event["user_stack_status"] == "complete"
    assert "usleep" in event["user_stack"]
    assert "inner" not in event["user_stack"]


def test_a_file_truncated_while_open_costs_only_its_names(path, tmp_path):
    """rec is stopped while the program runs a second time, by a new path, and is emptied."""
    source = """#include <unistd.h>
        __attribute__((noinline)) void first(void) { usleep(300000); __asm__ volatile(""); }
        __attribute__((noinline)) void second(void) { usleep(20000); __asm__ volatile(""); }
        int main(int argc, char **argv) { if (argc > 1) second(); else first(); return 0; }"""
    build(tmp_path / "app", source=source)
    with stoppable_recorder(path) as recorder:
        stopped = f"kill -STOP {recorder.pid}; ./app 2; : >app; kill -CONT {recorder.pid}"
        run("sh", "-ec", f"./app; {stopped}; sleep 0.1", cwd=tmp_path)
    first, second = user_stacks(path, "app")
    assert contains(first, ["usleep", "first", "main"])
    assert second[second.index("usleep") + 1].startswith("app+0x")


def test_a_killed_recording_has_names(path, tmp_path):
    program = build(tmp_path / "app")

    def is_named():
        return "inner" in rep("dump", path, "--stacks", status=None).stdout

    with Recorder(path) as recorder:
        run(program, "20000")
        wait_until(is_named, "the name to be written")
        recorder.kill()
    assert contains(user_stacks(path, "app")[0], CHAIN)


def test_a_trace_reads_the_same_in_an_empty_root(path, tmp_path):
    need_root()
    if os.environ.get("SCHEDREC_SANITIZED"):
        pytest.skip("the sanitizers need /proc")
    program = build(tmp_path / "app")
    record(path, command=[program, "20000"])
    expected = rep("stacks", path, "--folded").stdout
    assert ";main;outer;middle;inner;" in expected
    root = tmp_path / "root"
    libraries = [word for word in tool("ldd", REP).stdout.split() if word.startswith("/")]
    build(program, "-DP=other_")
    for file in map(Path, [REP, path, program, *libraries]):
        (root / file.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file.relative_to("/"))
    assert tool("chroot", root, REP, "stacks", path, "--folded").stdout == expected


def test_hidden_kernel_addresses_give_one_warning(path):
    """Without CAP_SYSLOG the kernel shows zeros, unless its settings are lax."""
    prefix = [need_program("setpriv"), "--bounding-set=-syslog", "--inh-caps=-syslog"]
    if int(run(*prefix, "grep", "-m1", " T ", "/proc/kallsyms").stdout.split()[0], 16):
        pytest.skip("this kernel shows addresses to everyone")
    with Recorder(path, prefix=prefix) as recorder:
        run(CALL_PATHS, "deep", 1, 16, 200_000)
    assert recorder.stderr.count("kptr_restrict") == 1
    assert all(event["kernel_stack"] is None for event in events_of(path, "switch", "*"))
    row = next(
        row
        for row in rep_json("stacks", path, "--name", "call_paths")["stacks"]
        if "nap" in row["user"]
    )
    assert row["total_ns"] > 190_000_000


def test_rec_in_a_pid_namespace_unwinds_its_own_processes(path, tmp_path):
    need_root()
    prefix = [need_program("unshare"), "--pid", "--fork", "--mount-proc"]
    run(*prefix, REC, "-o", path, "--", build(tmp_path / "app"), "20000")
    assert contains(user_stacks(path, "app")[0], CHAIN)


def test_names_are_added_later_from_a_debug_file(path, tmp_path):
    (tmp_path / "symbols").mkdir()
    strip(build(tmp_path / "app")).rename(tmp_path / "symbols" / "anything")
    record(path, command=[tmp_path / "app", "20000"])
    assert not contains(user_stacks(path, "app")[0], CHAIN)
    rep("symbolize", path, "--symbols", tmp_path / "symbols", "-o", tmp_path / "named.sched")
    assert contains(user_stacks(tmp_path / "named.sched", "app")[0], CHAIN)


MAPPED_CODE = r"""
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __x86_64__
static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
#else
static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
static FILE *map;
static void list(void *at, const char *name) {
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    map = map ? map : fopen(path, "w");
    fprintf(map, "%lx %zx %s\n", (long)at, sizeof(code), name);
    fflush(map);
}
static int finish(void) {
    char path[64];
    usleep(100000);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    return unlink(path);
}
"""


def test_code_in_a_file_that_is_not_elf_is_named_from_the_perf_map(path, tmp_path):
    source = r"""
        void rest(void) { usleep(50000); __asm__ volatile(""); }
        int main(int count, char **arguments) {
            int fd = open(arguments[1], O_RDWR | O_CREAT, 0755);
            if (pwrite(fd, "MZ", 2, 0) < 0 || pwrite(fd, code, sizeof(code), 65536) < 0) return 1;
            void *at = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 65536);
            list(at, "Cart::Total");
            ((void (*)(void *))at)(rest);
            return finish();
        }"""
    program = build(tmp_path / "app", source=MAPPED_CODE + source)
    record(path, command=[program, tmp_path / "shop.dll"])
    assert contains(sleeps_of(path, "app")[0]["user_stack"], ["rest", "Cart::Total", "main"])


# Copies the pages of `moved` to anonymous memory in place, as programs do to get huge pages. With
# -DCHANGED the copy is other code than the file's.
MOVER = r"""
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#define MOVED __attribute__((noinline, section("moved"), aligned(65536)))
static char copy[65536];
MOVED void baked(void) { char byte; if (read(0, &byte, 1)) _exit(1); }
MOVED void padding(void) {}
int main(void) {
    char *start = (char *)baked;
    memcpy(copy, start, sizeof(copy));
    mmap(start, sizeof(copy), PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(start, copy, sizeof(copy));
#ifdef CHANGED
    start[512] ^= 1;
#endif
    __builtin___clear_cache(start, start + sizeof(copy));
    mprotect(start, sizeof(copy), PROT_READ | PROT_EXEC);
    if (write(1, "", 1)) baked();
    return 0;
}
"""


@pytest.mark.parametrize("case", ["before", "during", "changed"])
def test_code_moved_to_anonymous_pages_keeps_its_names(path, tmp_path, case):
    flags = ["-fno-toplevel-reorder", *(["-DCHANGED"] if case == "changed" else [])]
    program = build(tmp_path / "app", *flags, source=MOVER)
    with ExitStack() as stack:
        if case != "before":
            recorder = stack.enter_context(Recorder(path))
        process = stack.enter_context(background(program, stdin=PIPE, stdout=PIPE))
        process.stdout.read(1)
        if case == "before":
            recorder = stack.enter_context(Recorder(path))
        time.sleep(0.3)
        recorder.stop()
    rows = rep_json("stacks", path, "--name", "app")["stacks"]
    user = max(rows, key=lambda row: row["total_ns"])["user"]
    assert contains(user, ["read", "baked", "main"]) == (case != "changed"), user


@pytest.mark.load_sensitive
def test_reused_jit_code_has_the_name_that_it_had_at_the_time(path, tmp_path):
    source = r"""
        #include <string.h>
        #include <sys/prctl.h>
        void rest(void) { usleep(4000); __asm__ volatile(""); }
        int main(void) {
            void *at = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(at, code, sizeof(code));
            __builtin___clear_cache(at, at + sizeof(code));
            for (char name[] = "job0"; name[3] < '3'; name[3]++) {
                list(at, name);
                prctl(PR_SET_NAME, name);
                for (int i = 0; i < 50; i++) ((void (*)(void *))at)(rest);
            }
            return finish();
        }"""
    record(path, command=[build(tmp_path / "app", source=MAPPED_CODE + source)])
    for name in ("job0", "job1", "job2"):
        frames = [frame for stack in user_stacks(path, name) for frame in stack or []]
        assert {frame for frame in frames if frame.startswith("job")} <= {name}
        with needs_quiet():
            assert name in frames
