"""Go's frames are those of runtime.Callers, however the program was built."""

import os
import platform
import re
from itertools import product

import pytest

from guest.packages import conda_prefix
from support.binaries import contains
from support.live import need_program, need_root
from support.programs import run
from support.views import VIEWS, Played, own_frames

pytestmark = [
    pytest.mark.native,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="cgo's switch is x86-64 assembly"),
]

STRIPPED = "-ldflags=-s -w"
WITH_LLD = "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"
BUILDS = {
    "plain": [],
    "stripped": [STRIPPED],
    "pie": [STRIPPED, "-buildmode=pie"],
    "cgo": [STRIPPED],
    "cgo_pie": [STRIPPED, "-buildmode=pie"],
    "cgo_pie_lld": [WITH_LLD, "-buildmode=pie"],
}


def build(go, name, folder):
    sources = [VIEWS / "view.go", *([VIEWS / "cgo.go"] if "cgo" in name else [])]
    environment = os.environ | {"CGO_ENABLED": str(int("cgo" in name)), "CC": "cc", "GOROOT": ""}
    run(go, "build", *BUILDS[name], "-o", folder / "view", *sources, env=environment, timeout=600)
    return folder / "view"


def from_the_wait(frames):
    """Without the frames that the waiting line calls."""
    frames = own_frames(frames)
    called = re.compile(r"runtime|syscall\.|internal/|main\._Cfunc")
    return frames[next(at for at, frame in enumerate(frames) if not called.match(frame[0])) :]


def assert_all_is_true(played, name):
    scenes = played.assert_frames_are_true(from_the_wait)
    assert scenes == {"maze", "shapes", *(["through_c"] if "cgo" in name else [])}
    played.assert_cache_is_true()
    for scene, _, (_, frames) in played.sleeps():
        if scene == "through_c" and frames:
            names = [frame[0] for frame in frames]
            assert "usleep" in names
            assert contains(names, ["runtime.asmcgocall", "runtime.cgocall", "main._Cfunc_doze"])
    whole = [status == 0 for status, _ in played.samples()]
    assert sum(whole) > 0.8 * len(whole) > 5


def test_a_stripped_program_with_cgo_has_the_runtimes_frames(path, tmp_path):
    # Its name is nearly a shared library's.
    program = build(need_program("go"), "cgo", tmp_path).rename(tmp_path / "shop.socks")
    assert_all_is_true(Played(path, [program], "--verify-stacks"), "cgo")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "name"),
    [*product(["1.18", "1.26"], BUILDS), *((f"1.{minor}", "cgo") for minor in range(20, 26))],
)
def test_each_version_and_way_of_building(path, tmp_path, version, name):
    program = build(conda_prefix(f"go-nocgo={version}") / "bin" / "go", name, tmp_path)
    assert_all_is_true(Played(path, [program], "--verify-stacks"), name)


@pytest.mark.slow
def test_a_program_that_only_its_container_has(path, tmp_path):
    need_root()
    program = build(need_program("go"), "cgo", tmp_path)
    script = 'exec 3<"$0"; mount -t tmpfs none /tmp; cat <&3 >/tmp/a; chmod +x /tmp/a; exec /tmp/a'
    container = [need_program("unshare"), "--mount", "--pid", "--fork", "--kill-child"]
    played = Played(path, [*container, "sh", "-ec", script, program])
    assert len(played.assert_frames_are_true(from_the_wait, is_in_container=True)) == 3
