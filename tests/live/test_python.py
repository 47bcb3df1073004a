"""CPython's frames are those of its own tracebacks, in their places among the native ones."""

import os
import platform
import re
import sys
import time
from itertools import permutations
from pathlib import Path
from subprocess import PIPE

import pytest

from guest.packages import conda_prefix
from support.binaries import contains, events_of
from support.live import Recorder, background, need_program, need_root, process_status, record
from support.programs import rep, rep_json, rep_lines, run
from support.spec_reader import Reader
from support.views import VIEWS, Frames, Played, own_frames, with_version

pytestmark = pytest.mark.native

ONE_THREAD = {"maze", "shapes", "through_c", "freed", "long_function", "coroutines"}
SCENES = ONE_THREAD | {"threads", "forked"}
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
CONTAINER = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def assert_all_is_true(played):
    assert played.assert_frames_are_true() == SCENES
    played.assert_cache_is_true()
    for scene, _, (_, frames) in played.sleeps():
        names = [frame[0] for frame in frames]
        assert "_PyEval_EvalFrameDefault" not in names
        if scene == "through_c" and names:
            in_libc = [at for at, frame in enumerate(frames) if "/libc" in frame[1]]
            between = [at for at in in_libc if names.index("compare") < at < names.index(scene)]
            assert between, names
    crunching = [
        [frame[0] for frame in own_frames(frames)]
        for _, frames in played.samples()
        if any("sort" in (frame[0] or "") or frame[0] == "crunch" for frame in frames)
    ]
    assert len(crunching) > 5
    for names in crunching:
        if "crunch" in names:
            assert re.fullmatch(r"(\S*<lambda> )?crunch <module>", " ".join(names))


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    path = tmp_path_factory.mktemp("python") / "trace.sched"
    return Played(path, [sys.executable, VIEWS / "view.py"], "--verify-stacks")


def test_frames_are_those_of_traceback(played):
    assert_all_is_true(played)


def test_redact_hides_functions_and_files(played, tmp_path):
    rep("redact", played.path, "-o", tmp_path / "out.sched")
    secrets = ["through_c", "view.py", "größe", "made007", "file007"]
    for path, shown in [(played.path, secrets), (tmp_path / "out.sched", [])]:
        strings = b"\0".join(Reader(path.read_bytes()).defined[0].values())
        assert [secret for secret in secrets if secret.encode() in strings] == shown


SLEEPER = "import os, time\ndef first(): time.sleep(0.5)\nfirst(); print(os.getpid())"


def longest_wait(path, result):
    rows = rep_json("stacks", path, "-p", result.stdout.split()[0])["stacks"]
    return max(rows, key=lambda row: row["total_ns"])["user"]


def test_a_program_that_waits_at_once_gets_its_frames_late(path):
    with Recorder(path, "-p", os.getpid()):
        result = run(sys.executable, "-IS", "-c", SLEEPER)
    assert contains(longest_wait(path, result), ["first", "<module>"])


CALLS_JAVA = """
import sys, threading, time
from ctypes import *
def call(env, index, *arguments):
    function = cast(env, POINTER(POINTER(c_void_p)))[0][index]
    return c_void_p(CFUNCTYPE(c_void_p)(function)(env, *arguments))
def call_java():
    option = (c_char_p * 2)(b"-Xint")
    jvm, env, arguments = c_void_p(), c_void_p(), (c_uint64 * 3)(0x100010008, addressof(option))
    assert CDLL(sys.argv[1]).JNI_CreateJavaVM(byref(jvm), byref(env), arguments) == 0
    FIND_CLASS, FIND_METHOD, CALL_METHOD, NEW_BYTES = 6, 113, 141, 176
    arrays = call(env, FIND_CLASS, b"java/util/Arrays")
    fill = call(env, FIND_METHOD, arrays, b"fill", b"([BB)V")
    array, end = call(env, NEW_BYTES, 1 << 20), time.monotonic() + 0.5
    while time.monotonic() < end:
        call(env, CALL_METHOD, arrays, fill, array, 1)
    time.sleep(0.2)
threading.Thread(target=call_java).start()
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="HotSpot is read on x86-64 only")
def test_a_stack_that_ends_in_java_has_the_python_that_called_it(path):
    libjvm = Path(need_program("java")).resolve().parents[1] / "lib/server/libjvm.so"
    with Recorder(path, "-p", os.getpid(), "--sample", 499):
        run(sys.executable, "-IS", "-c", CALLS_JAVA, libjvm)
    samples = [e["user_stack"] for e in Frames(path.read_bytes()).events() if e["type"] == "sample"]
    stacks = [[frame[0] for frame in frames] for _, frames in samples]
    in_java = [names for names in stacks if names[:2] == ["Interpreter", "java.util.Arrays.fill"]]
    assert len(in_java) > 5
    assert [names for names in in_java if not contains(names, ["call", "call_java"])] == []


def test_an_unknown_version_gets_native_frames_and_one_warning(path, tmp_path):
    python = with_version(sys.executable, tmp_path, 0x036300F0)
    twice = 'for _ in 1 2; do "$0" -IS -c "$1" & done; wait'
    result = record(path, command=["sh", "-c", twice, python, SLEEPER])
    assert result.stderr.count("CPython 3.99") == 1
    assert contains(longest_wait(path, result), ["_PyEval_EvalFrameDefault", "PyEval_EvalCode"])


ENDLESS_CODE = """
import time
for number in range(60_000):
    names = {"time": time}
    name = f"made_{number}_" + "x" * 900
    exec(compile(f"def {name}(): time.sleep(0.00001)", name, "exec"), names)
    names[name]()
    names.clear()
print(flush=True)
input()
"""


@pytest.mark.slow
def test_endless_new_functions_take_bounded_memory(path):
    """Their text alone is 110 MB."""
    with Recorder(path) as recorder:
        before = int(process_status(recorder.pid)["VmHWM"].split()[0])
        with background(sys.executable, "-c", ENDLESS_CODE, stdin=PIPE, stdout=PIPE) as process:
            process.stdout.readline()
            assert int(process_status(recorder.pid)["VmHWM"].split()[0]) - before < 80 * 1024
    stacks = (event["user_stack"] or [] for event in events_of(path, "switch", "python*"))
    numbers = [int(f.split("_")[1]) for stack in stacks for f in stack if f.startswith("made_")]
    assert numbers == sorted(numbers)
    assert len(set(numbers)) > 1000


WAITS = {
    "at_a_lock": ("futex (lock)", "lock"),
    "at_a_condition": ("futex (condition)", "work"),
    "at_a_full_queue": ("full queue", "write"),
    "at_an_empty_queue": ("empty queue", "work"),
    "at_a_simple_queue": ("empty queue", "work"),
    "at_a_future": ("future", "reply"),
    "at_a_join": ("thread join", "work"),
    "at_the_gil": ("GIL", "lock"),
}


def assert_frames_decide_roles(path, python):
    with background(python, VIEWS / "roles.py", stdin=PIPE, stdout=PIPE) as process:
        process.stdout.readline()
        with Recorder(path, "-p", process.pid):
            time.sleep(0.2)
            process.communicate(b"\n")
    rep("redact", path, "-o", path.with_suffix(".redacted"))
    plain, redacted = (
        rep_json("waits", each, "--top", "all")["waits"]
        for each in (path, path.with_suffix(".redacted"))
    )
    found = {}
    for row in sorted(plain, key=lambda row: row["total_ns"]):
        if row["site"] and row["role"] != "cpu":
            found[row["site"][0]] = row["mechanism"], row["role"]
    assert {name: found.get(name) for name in WAITS} == WAITS
    at_the_gil = {
        event["prev_tid"]
        for event in events_of(path, "switch", "*")
        if "at_the_gil" in (event["user_stack"] or [])
    }
    holders = {(e["tid"], e["holder_tid"]) for e in rep_lines("dump", path, "--type", "wait")}
    assert len(at_the_gil) == 2
    assert holders & set(permutations(at_the_gil))
    assert [(r["mechanism"], r["role"], r["total_ns"]) for r in redacted] == [
        (r["mechanism"], r["role"], r["total_ns"]) for r in plain
    ]


def test_frames_decide_a_waits_role(path):
    assert_frames_decide_roles(path, sys.executable)


CONTENDS = """
import sys, threading, time
def spin():
    while time.monotonic() < end:
        pass
sys.setswitchinterval(1e-5)
time.sleep(0.3)
end = time.monotonic() + 1
for _ in range(3):
    threading.Thread(target=spin).start()
"""


def test_a_sample_just_after_a_wait_for_the_gil_is_not_taken_for_it(path):
    """It has the same instruction and stack, but is in no system call."""
    with Recorder(path, "-p", os.getpid(), "--verify-stacks", "--sample", 4999):
        run(sys.executable, "-IS", "-c", CONTENDS)
    stacks = rep_json("info", path)["stacks"]
    assert stacks["verified"] > 1000
    assert stacks["mismatched"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_roles_in_each_version(path, version):
    assert_frames_decide_roles(path, conda_prefix(f"python={version}") / "bin" / "python")


@pytest.mark.slow
@pytest.mark.parametrize("in_container", [False, True])
@pytest.mark.parametrize("package", [*(f"python={v}" for v in VERSIONS), "python-freethreading"])
def test_each_version(path, package, in_container):
    command = [conda_prefix(package) / "bin" / "python", VIEWS / "view.py"]
    if in_container:
        need_root()
        played = Played(path, [need_program("unshare"), *CONTAINER, *command])
        assert played.assert_frames_are_true(is_in_container=True) == ONE_THREAD
    else:
        assert_all_is_true(Played(path, command, "--verify-stacks"))
