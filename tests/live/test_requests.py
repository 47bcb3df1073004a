"""rec --request on the real kernel, against a workload's own clock."""

import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from support.live import (
    WORKLOADS,
    Recorder,
    background,
    need_program,
    record,
    truth_rows,
    wait_until,
)
from support.programs import SOURCE, rep, rep_json, run

QUICK = ("-e", "sched", "--no-stacks")
FIRST_ID = 0xFEDCBA9800000000


@pytest.fixture
def program(tmp_path):
    """A copy, since a probe is in every process that runs its file."""
    return shutil.copy(WORKLOADS / "requests", tmp_path / "shop")


def test_each_kind_of_probe_agrees_with_the_programs_clock(path, program):
    probes = [
        f"func:{program}:handle:id=arg1",
        f"usdt:{program}:shop:order__start,order-done:id=arg1:name=order",
        f"marks:{program}",
    ]
    options = [word for probe in probes for word in ("--request", probe)]
    script = '"$0" calls; echo; "$0" probes; echo; "$0" pool; echo; "$0" loop'
    result = record(path, *QUICK, *options, command=["sh", "-c", script, program])
    report = rep_json("requests", path)
    rows = sorted(report["requests"], key=lambda row: row["start_ns"])
    truth = truth_rows(result.stdout)

    marked = [("search" if number % 2 else "checkout", FIRST_ID + number) for number in range(100)]
    assert [(row["name"], row["id"]) for row in rows] == [
        *(("handle", FIRST_ID + number) for number in range(100) if number % 10 != 4),
        *(("order", number) for number in range(100)),
        *marked * 2,
    ]
    for row, true in zip(rows, truth, strict=True):
        assert true["inner_ns"] <= row["duration_ns"] <= true["outer_ns"]
    assert {row["name"]: row["abandoned"] for row in report["names"] if row["abandoned"]} == {
        "handle": 10
    }

    last_of_pool = rows[-101]
    why = rep_json("why", path, "--request", last_of_pool["number"])
    assert last_of_pool["tid"] != last_of_pool["end_tid"] == why["tid"]
    assert sum(cause["ns"] for cause in why["causes"]) == last_of_pool["duration_ns"]
    assert "queued" in [cause["kind"] for cause in why["causes"]]

    recorder = rep_json("info", path)["recorder"]
    assert recorder["probe_hits"] == (100 * 3 + 90 * 3) + 100 * 2 + 200 * 4
    assert 0 < recorder["probe_ns"] < recorder["hook_ns"]
    assert "Probes: 400 requests" in result.stderr
    rep("check", path)


def test_killing_rec_leaves_a_running_program_as_it_was(path, program):
    options = ["--request", f"func:{program}:handle"]
    options += ["--request", f"usdt:{program}:shop:order__start,order__done"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with background(program, "guard", **pipes) as process:

        def look():
            print(file=process.stdin, flush=True)
            return process.stdout.readline().split()

        semaphore, code = before = process.stdout.readline().split()
        with Recorder(path, *QUICK, *options) as recorder:
            probed = look()
            assert (probed[0] != semaphore, probed[1] != code) == (True, True)
            recorder.kill()
        wait_until(lambda: look() == before, "the probes to go")


def test_a_request_that_never_ends_saves_the_flight_recorder(path, program):
    options = ["--request", f"marks:{program}", "--trigger", "request>30ms", "--after", "0"]
    saved = path.with_name("trace.1.sched")
    with Recorder(path, *QUICK, *options), background(program, "stuck") as process:
        wait_until(saved.exists, "the save")
    (row,) = rep_json("requests", saved)["requests"]
    assert (row["tid"], row["finished"]) == (process.pid, False)
    assert rep_json("summary", saved)["findings"][0]["text"].startswith("Saved by request>30")


def test_a_slow_request_saves_the_flight_recorder(path, program):
    options = ["--request", f"func:{program}:handle", "--trigger", "request>20us"]
    record(path, *QUICK, *options, command=[program, "calls", 1])
    (row,) = rep_json("requests", path.with_name("trace.1.sched"))["requests"]
    assert row["finished"]


@pytest.mark.native
def test_containers_are_covered_once_whenever_they_start(path, program, tmp_path):
    """Each has the program at a path that this host lacks: two share an image, and one is later."""
    inside = tmp_path / "inside"
    for folder in "inside", "empty", "image", "later":
        (tmp_path / folder).mkdir()
        if folder in ("image", "later"):
            shutil.copy(program, tmp_path / folder)

    def container(image):
        layers = f"lowerdir={tmp_path / image}:{tmp_path / 'empty'}"
        script = f'mount -t overlay -o {layers} overlay "$0" && exec "$0/shop" guard'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return background("unshare", "--mount", "sh", "-c", script, inside, **pipes)

    def serve(process):
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert process.stdout.readline()

    with container("image") as first, container("image") as second:
        assert first.stdout.readline() and second.stdout.readline()
        options = ["--request", f"func:{inside}/shop:handle"]
        with Recorder(path, *QUICK, *options) as recorder, container("later") as third:
            assert third.stdout.readline()
            recorder.wait_for("a new copy")
            for process in first, second, third:
                serve(process)
    tids = {first.pid, second.pid, third.pid}
    report = rep_json("requests", path)
    assert {row["tid"] for row in report["requests"]} == tids
    assert rep_json("info", path)["recorder"]["probe_hits"] <= 2 * len(report["requests"]) + 1


def test_a_program_that_is_overwritten_in_place_is_probed_anew(path, tmp_path):
    """As cp does it, so that the inode stays and the function moves."""
    handle = """
        __attribute__((noinline)) void handle(void) { __asm__ volatile("nop"); }
        int main(void) { for (int i = 0; i < CALLS; i++) handle(); }"""
    newer = "#define CALLS 7\nlong before(long x) { return x * 0x123456789; }" + handle
    newer = compiled(tmp_path, newer).rename(tmp_path / "newer")
    server = compiled(tmp_path, "#define CALLS 3" + handle)
    with Recorder(path, *QUICK, "--request", f"func:{server}:handle") as recorder:
        run(server)
        shutil.copyfile(newer, server)
        recorder.wait_for("has changed", timeout=30)
        run(server)
    assert len(rep_json("requests", path)["requests"]) == 3 + 7
    assert rep_json("info", path)["recorder"]["probe_hits"] == 2 * (3 + 7)


@pytest.mark.slow
@pytest.mark.native
@pytest.mark.parametrize("files", [256, 257])
def test_a_file_past_the_limit_is_told_of(path, tmp_path, files):
    source = "int pause(void); int main(void) { pause(); } void handle(void) {}"
    program, server = compiled(tmp_path, source), tmp_path / "server"
    with ExitStack() as running:
        for _ in range(files):
            server.unlink(missing_ok=True)
            shutil.copy(program, server)
            running.enter_context(background(server))
        said = record(path, *QUICK, "-d", "600ms", "--request", f"func:{server}:handle").stderr
    assert said.count("too many files") == files - 256


def compiled(tmp_path, source):
    (tmp_path / "a.c").write_text(source)
    run(need_program("cc"), "-O2", "-o", tmp_path / "a", tmp_path / "a.c")
    return tmp_path / "a"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("func:{}p:handle", "no file .*shopp.*nearest are shop"),
        ("func:{}:handel", "no function handel; the nearest are handle"),
        ("usdt:{}:shop:order__start,order__dne", "nearest are shop:order__done"),
        ("usdt:{}:shop:order__start,order__done:id=arg2", "order__start has no arg2"),
        ("marks:/bin/sh", "no marks"),
        ("func:/etc/passwd:main", "no ELF"),
    ],
)
def test_what_is_missing_is_named_before_anything_is_recorded(path, program, spec, message):
    path.write_text("earlier")
    result = record(path, *QUICK, "--request", spec.format(program), "-d", "1ms", status=2)
    assert re.search(message, result.stderr)
    assert path.read_text() == "earlier"


@pytest.mark.native
@pytest.mark.parametrize(
    ("sign", "message"),
    [
        ('__attribute__((section(".gopclntab"), used)) char table[1];', "Go moves its stacks"),
        ("void __gxx_personality_v0(void) {}", "an exception .* a pointer.* add :nothrow"),
        ("void jump_fcontext(void) {}", "switches between stacks"),
    ],
)
def test_a_return_probe_is_refused_where_it_can_crash(path, tmp_path, sign, message):
    binary = compiled(tmp_path, f"{sign}\nint (*next)(void); int main(void) {{ return next(); }}")
    result = record(path, *QUICK, "--request", f"func:{binary}:main", "-d", "1ms", status=2)
    assert re.search(message, result.stderr)


THROWING = """
#include <schedrec.h>
extern "C" int usleep(unsigned), pthread_mutex_unlock(void *);
long mutex[8];
namespace shop {
__attribute__((noinline)) int settle(int id) { usleep(2000); return id; }
__attribute__((noinline)) int handle(int id)
{
    SCHEDREC_BEGIN(order, &id);
    if (id % 5 == 1)
        throw id;
    SCHEDREC_END(&id);
    if (id % 2)
        return settle(id);
    usleep(2000);
    return id == 8 ? settle(0), pthread_mutex_unlock(mutex) : settle(0) + 1;
}
}
int main(int count, char **)
{
    for (int id = 0; id < 10; id++)
        try { count += shop::handle(id); } catch (int) { count = 0; }
    return count != 7 + 0 + 9;
}
"""


@pytest.mark.native
def test_exceptions_pass_through_a_probed_function(path, tmp_path):
    """It also ends by jumping: to a function that it calls too, and to a library's."""
    (tmp_path / "a.cc").write_text(THROWING)
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{SOURCE}/include"]
    run("clang++", *flags, "-o", tmp_path / "a", tmp_path / "a.cc")
    options = ["--request", f"func:{tmp_path}/a:shop::handle", "--request", f"marks:{tmp_path}/a"]
    record(path, *QUICK, *options, command=[tmp_path / "a"])
    report = rep_json("requests", path, "--sort", "start")
    assert {(row["count"], row["abandoned"]) for row in report["names"]} == {(8, 2)}
    rows = [row for row in report["requests"] if row["name"] == "shop::handle"]
    least_ms = [4, 4, 2, 4, 2, 2, 4, 2]
    assert all(row["duration_ns"] > ms * 1e6 for row, ms in zip(rows, least_ms, strict=True))
