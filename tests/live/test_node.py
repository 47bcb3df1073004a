"""Node's frames are those of Error.stack, with no flag."""

import platform
import re

import pytest

from guest.packages import conda_prefix
from support.binaries import build
from support.live import need_program, need_root
from support.programs import rep, rep_json, rep_lines
from support.scenes import CONTAINER, PROGRAMS, judge, judge_levels, play, strings_of
from support.spec_reader import Reader

pytestmark = [
    pytest.mark.native,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="V8 is read on x86-64 only"),
]

VERSIONS = ["20", "22", "24", "26"]
SCRIPT = PROGRAMS / "paths.js"
COMPARED = re.compile(
    r"rest|north|east|south|west|turn|wander|visit|churn|processImmediate|(step|run)\d+"
)


def node_of(version):
    return conda_prefix(f"nodejs={version}") / "bin" / "node"


def play_node(path, node, scene, seconds, *flags):
    command = [*node, "--expose-gc", *flags, SCRIPT, scene, seconds]
    return play(path, command, "--verify-stacks", "--sample", "999")


def assert_true(scene, least_share):
    verdict = judge(scene, scene.events_of(scene.pid), COMPARED.fullmatch)
    assert verdict.wrong == []
    assert verdict.right > 10
    assert verdict.share >= least_share, verdict.lacking[:5]
    scene.assert_cache_is_true()


@pytest.fixture(scope="module")
def wandered(tmp_path_factory):
    path = tmp_path_factory.mktemp("node") / "trace.sched"
    return play_node(path, [need_program("node")], "wander", 0.5)


def test_frames_are_those_of_error_stack(wandered):
    assert_true(wandered, 0.8)


def test_a_function_has_its_script_and_its_first_line(wandered):
    lines = SCRIPT.read_text().splitlines()
    places = Reader(wandered.path.read_bytes()).source_frames()
    assert ("turn", str(SCRIPT), lines.index("function turn(route) {") + 1) in places
    line = lines.index("setImmediate(() => {") + 1
    assert (f"(anonymous paths.js:{line})", str(SCRIPT), line) in places
    assert ("processImmediate", "node:internal/timers") in [place[:2] for place in places]


def test_redact_hides_functions_scripts_and_lines(wandered, tmp_path):
    rep("redact", wandered.path, "-o", tmp_path / "out.sched")
    secrets = ["wander", "paths.js", "workloads"]
    assert [secret for secret in secrets if secret not in strings_of(wandered.path)] == []
    assert [secret for secret in secrets if secret in strings_of(tmp_path / "out.sched")] == []
    places = Reader((tmp_path / "out.sched").read_bytes()).source_frames()
    assert {line for _, _, line in places} == {0}


def test_collected_code_leaves_no_name_behind_in_a_container(path):
    need_root()
    node = [need_program("unshare"), *CONTAINER, need_program("node")]
    assert_true(play_node(path, node, "churn", 0.3), 0.7)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("scene", "flags"),
    [
        ("wander", ""),
        ("wander", "--no-turbofan"),
        ("wander", "--no-turbofan --no-maglev --always-sparkplug"),
        ("wander", "--jitless"),
        ("wander", "--use-largepages=silent"),
        ("spin", "--no-maglev"),
        ("churn", ""),
        ("churn", "--compact-on-every-full-gc"),
    ],
)
def test_each_version_in_a_container(path, version, scene, flags):
    need_root()
    node = [need_program("unshare"), *CONTAINER, node_of(version)]
    assert_true(play_node(path, node, scene, 2, *flags.split()), 0.7 if scene == "churn" else 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "flags", ["", "--jitless", "--no-turbofan --no-maglev", "--no-turbo-inlining --no-maglev"]
)
def test_samples_in_prologues_and_builtins_skip_no_caller(path, version, flags):
    scene = play_node(path, [node_of(version)], "calls", 2, *flags.split())
    verdict = judge_levels(scene.events_of(scene.pid))
    assert verdict.wrong == []
    assert verdict.right > 100
    assert verdict.share >= 0.95, verdict.lacking[:5]


@pytest.mark.slow
def test_an_unknown_version_gets_native_frames_and_one_note(path):
    scene = play_node(path, [node_of("18")], "wander", 0.5)
    assert scene.stderr.count("will have only native frames: only Node 20, 22, 24 and 26") == 1
    assert rep_json("info", path)["stacks"]["unread_runtimes"] == ["Node with V8 10.2"]
    assert "uv_run" in strings_of(path)
    assert "wander" not in strings_of(path)


LOCK_HOG = r"""
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#define SIZE (8UL << 30)
static char *area;
static void *hold_for_reading(void *unused) {
    for (;; madvise(area, SIZE, MADV_DONTNEED)) madvise(area, SIZE, 22 /* POPULATE_READ */);
}
static void *queue_for_writing(void *unused) {
    for (;; usleep(1000)) munmap(mmap(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}
static void *start(void *unused) {
    pthread_t thread;
    while (clock() < CLOCKS_PER_SEC / 2) usleep(1000); /* Until the scene is under way. */
    area = mmap(0, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise(area, SIZE, MADV_NOHUGEPAGE);
    pthread_create(&thread, 0, queue_for_writing, 0);
    return hold_for_reading(0);
}
__attribute__((constructor)) static void begin(void) {
    pthread_t thread;
    pthread_create(&thread, 0, start, 0);
}
"""


@pytest.mark.slow
def test_a_process_whose_mmap_lock_is_held_keeps_no_stack_waiting(path, tmp_path):
    hog = build(tmp_path / "hog.so", "-shared", "-fPIC", source=LOCK_HOG)
    scene = play_node(path, ["env", f"LD_PRELOAD={hog}", need_program("node")], "calls", 4)
    samples = rep_lines("dump", path, "--stacks", "--type", "sample", "-p", scene.pid)
    statuses = [sample["user_stack_status"] for sample in samples]
    assert any("madvise" in sample["user_stack"] for sample in samples)
    assert statuses.count("not_unwound") < len(statuses) / 10
