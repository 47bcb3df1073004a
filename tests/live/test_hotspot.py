"""HotSpot's frames are those of its own stack traces, with no flag, agent or attach."""

import platform
import re
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from guest.packages import conda_prefix
from support.binaries import tool
from support.live import Recorder, background, need_program, need_root, process_status, record
from support.programs import rep, rep_json
from support.scenes import CONTAINER, PROGRAMS, judge, judge_levels, play, strings_of

pytestmark = [
    pytest.mark.native,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="HotSpot is read on x86-64 only"),
]

VERSIONS = ["11", "17", "21", "25"]
PLAYER = "player-with-a-long-name-é世"


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    sources = sorted(PROGRAMS.glob("*.java"))
    tool("javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-d", folder, *sources)
    return folder


def java_of(version):
    return conda_prefix(f"openjdk={version}") / "bin" / "java"


def play_java(path, java, classes, scene, seconds, *flags):
    command = [*java, "-Xmx32m", *flags, "-cp", classes, "Paths", scene, seconds]
    return play(path, command, "--verify-stacks", "--sample", "999")


def is_compared(name):
    return name == "java.lang.Thread.run" or re.match(r"Paths(?!\$\$Lambda)", name)


def assert_true(scene, least_share):
    verdict = judge(scene, scene.events_of(PLAYER), is_compared)
    assert verdict.wrong == []
    assert verdict.right > 10
    assert verdict.share >= least_share, verdict.lacking[:5]
    scene.assert_cache_is_true()


@pytest.fixture(scope="module")
def wandered(tmp_path_factory, classes):
    path = tmp_path_factory.mktemp("java") / "trace.sched"
    return play_java(path, [need_program("java")], classes, "wander", 0.5)


def test_frames_are_those_of_stack_traces(wandered):
    assert_true(wandered, 0.95)


def test_a_thread_has_its_whole_name_after_a_cut_too(wandered, tmp_path):
    rep("cut", wandered.path, "--from", "0.5s", "-o", tmp_path / "cut.sched")
    for path in (wandered.path, tmp_path / "cut.sched"):
        assert PLAYER in [thread["name"] for thread in rep_json("threads", path)["threads"]]


def test_redact_hides_methods_files_and_whole_names(wandered, tmp_path):
    rep("redact", wandered.path, "-o", tmp_path / "out.sched")
    secrets = ["Paths.north", "Paths.java", "player-with", "long-name"]
    assert [secret for secret in secrets if secret not in strings_of(wandered.path)] == []
    assert [secret for secret in secrets if secret in strings_of(tmp_path / "out.sched")] == []


def test_no_name_holds_an_address(wandered):
    assert "$$Lambda" in strings_of(wandered.path)
    assert not re.search(r"Lambda.*0x", strings_of(wandered.path))


def test_the_hooks_recognise_deep_stacks_and_tell_them_apart(path, classes):
    scene = play_java(path, [need_program("java")], classes, "dive", 0.3, "-Xint")
    assert_true(scene, 0.9)
    sleeps = sum(event.get("state") == "S" for event in scene.events_of(PLAYER))
    # Kernel stacks count as hits too.
    in_kernel = sum(bool(event.get("kernel_stack")) for event in scene.events)
    assert rep_json("info", path)["stacks"]["cache_hits"] - in_kernel > sleeps / 2


def test_unloaded_classes_leave_no_name_behind_in_a_container(path, classes):
    need_root()
    java = [need_program("unshare"), *CONTAINER, need_program("java")]
    assert_true(play_java(path, java, classes, "churn", 0.3, "-Xbatch"), 0.8)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("scene", "flags"),
    [
        ("wander", ""),
        ("wander", "-Xint"),
        ("wander", "-XX:+PreserveFramePointer -Xshare:off -XX:-UseCompressedOops"),
        ("spin", ""),
        ("churn", "-Xbatch"),
        ("churn", "-Xbatch -XX:-UsePerfData -XX:+UnlockExperimentalVMOptions -XX:+UseZGC -Xmx256m"),
    ],
)
def test_each_version_in_a_container(path, classes, version, scene, flags):
    need_root()
    java = [need_program("unshare"), *CONTAINER, java_of(version)]
    assert_true(play_java(path, java, classes, scene, 2, *flags.split()), 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("flag", ["-Xmixed", "-Xint", "-XX:-Inline", "-XX:TieredStopAtLevel=3"])
def test_samples_in_prologues_and_stubs_skip_no_caller(path, classes, version, flag):
    scene = play_java(path, [java_of(version)], classes, "calls", 2, flag)
    verdict = judge_levels(scene.events_of(PLAYER))
    assert verdict.wrong == []
    assert verdict.right > 100
    assert verdict.share >= 0.95, verdict.lacking[:5]


@pytest.mark.slow
def test_an_unknown_version_gets_native_frames_and_one_note(path, classes):
    scene = play_java(path, [java_of("20")], classes, "wander", 0.5)
    note = "will have only native frames: only 11, 17, 21 and 25 are known"
    assert scene.stderr.count(note) == 1
    assert rep_json("info", path)["stacks"]["unread_runtimes"] == ["HotSpot 20"]
    assert "HotSpot 20 has only native frames" in rep("info", path).stdout
    assert "Unsafe_Park" in strings_of(path)
    assert "Paths" not in strings_of(path)


def write_many_methods(folder, class_count, method_count):
    for number in range(class_count):
        methods = "".join(
            f"static void aMethodWithARatherLongName{index}() {{ Many.rest(); }}\n"
            for index in range(method_count)
        )
        calls = "".join(f"aMethodWithARatherLongName{index}();\n" for index in range(method_count))
        text = f"class Part{number} {{ {methods} static void all() {{ {calls} }} }}"
        Path(folder, f"Part{number}.java").write_text(text)
    parts = "".join(f"Part{number}.all();" for number in range(class_count))
    Path(folder, "Many.java").write_text(
        """public class Many {
            static void rest() { java.util.concurrent.locks.LockSupport.parkNanos(100_000); }
            public static void main(String[] arguments) throws Exception {
                System.out.println("ready"); System.in.read();"""
        f"""{parts} System.out.println("done"); System.in.read(); }} }}"""
    )
    tool("javac", "-d", folder, *folder.glob("*.java"))


@pytest.mark.slow
def test_a_hundred_thousand_methods_take_bounded_memory(path, tmp_path):
    write_many_methods(tmp_path, 100, 1000)
    command = [need_program("java"), "-cp", tmp_path, "Many"]
    with background(*command, stdin=PIPE, stdout=PIPE, bufsize=0) as java:
        java.stdout.readline()
        with Recorder(path, "-p", java.pid) as recorder:
            time.sleep(0.5)
            before_kib = int(process_status(recorder.pid)["VmRSS"].split()[0])
            java.stdin.write(b"g")
            java.stdout.readline()
            grown_kib = int(process_status(recorder.pid)["VmRSS"].split()[0]) - before_kib
    # The rest are past the process's share of the dictionary.
    assert len(set(re.findall(r"Part\d+\.aMethod\w+", strings_of(path)))) > 10_000
    assert grown_kib < 64 << 10


WAITS = {
    "at-a-monitor": ("monitor", "lock"),
    "at-a-lock": ("futex (mutex)", "lock"),
    "at-a-read-lock": ("futex (rwlock)", "lock"),
    "at-a-full-queue": ("full queue", "write"),
    "at-an-empty-queue": ("empty queue", "work"),
    "at-a-future": ("future", "reply"),
    "at-a-join": ("thread join", "work"),
    "at-a-sleep": ("sleep", "pause"),
    "in-an-idle-pool": ("idle in the runtime", "work"),
}


def assert_frames_decide_roles(path, java, classes):
    """Every thread is asleep before the recording starts, and all but one stay so."""
    with background(java, "-cp", classes, "Waits", stdin=PIPE, stdout=PIPE) as program:
        program.stdout.readline()
        record(path, "-p", program.pid, "-d", "500ms")
    found = {}
    for name in WAITS:
        wait = rep_json("waits", path, "--name", name)["waits"][0]
        found[name] = (wait["mechanism"], wait["role"])
        assert not any(frame.startswith("java.") for frame in wait["site"])
    assert found == WAITS


def test_frames_decide_roles(path, classes):
    assert_frames_decide_roles(path, need_program("java"), classes)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_frames_decide_roles_in_each_version(path, classes, version):
    assert_frames_decide_roles(path, java_of(version), classes)
