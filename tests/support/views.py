"""Compares recorded frames with a runtime's own view of them.

A program in workloads/views prints lists of views: a scene, a thread, the times between which it
slept, and its frames as (function, file, line), innermost first. It prints the first as it waits
for a line of input, which comes once the recording has begun.
"""

import json
import re
import struct
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from pathlib import Path
from subprocess import PIPE

from support import spec_reader
from support.live import Recorder, background, need_program, process_status, wait_until
from support.programs import SOURCE, rep_json, run

VIEWS = SOURCE / "tests" / "workloads" / "views"
SOURCE_FILE = 4
SLEEPS = ("do_nanosleep", "do_select", "core_sys_select")


class Frames(spec_reader.Reader):
    """A stack is its status and its frames: (function, file, line), with None for a native line."""

    def stack(self, number):
        if number not in self.defined[3]:
            return 0, []
        status, frames = self.defined[3][number]
        return status, [self.frame(*self.defined[2][frame]) for frame in frames]

    def frame(self, module, _, name, offset):
        path, kind, _ = self.defined[1][module]
        return self.string(name), self.string(path), offset % 2**24 if kind == SOURCE_FILE else None


def with_version(python, folder, version):
    """A copy of an interpreter that has libpython inside, whose Py_Version is another."""
    image = bytearray(Path(python).read_bytes())
    listing = run("objdump", "-sF", *symbol_range(python, "Py_Version"), python).stdout
    struct.pack_into("<I", image, int(re.search(r"offset: (0x\w+)", listing)[1], 16), version)
    copy = folder / "python3"
    copy.write_bytes(image)
    copy.chmod(0o755)
    return copy


def symbol_range(program, name):
    address = int(
        re.search(rf"(\w+) . {name}\n", run(need_program("nm"), "-D", program).stdout)[1], 16
    )
    return f"--start-address={address}", f"--stop-address={address + 4}"


def own_frames(frames):
    return [frame for frame in frames if frame[2] is not None]


def innermost_process(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as file:
        children = file.read().split()
    return innermost_process(int(children[0])) if children else pid


class Played:
    """A recording of one of those programs, which was running before it began."""

    def __init__(self, path, command, *options):
        with background(*command, stdin=PIPE, stdout=PIPE, text=True) as process:
            (self.parked,) = json.loads(process.stdout.readline())
            self.pid = innermost_process(process.pid)
            wait_until(lambda: process_status(self.pid)["State"][0] == "S", "the program to wait")
            with Recorder(path, "-p", self.pid, "--sample", 999, *options) as recorder:
                time.sleep(0.2)
                output, _ = process.communicate("\n")
        assert process.returncode == 0
        self.path, self.stderr = path, recorder.stderr
        self.views = [view for line in output.splitlines() for view in json.loads(line)]
        reader = Frames(path.read_bytes())
        self.events = [{**e, "time_ns": e["time_ns"] + reader.start_ns} for e in reader.events()]

    def late_frames(self):
        late = [e for e in self.events if e["type"] == "stack" and e["tid"] == self.pid]
        return late[0]["user_stack"][1]

    def sleeps(self, is_in_container=False):
        """Each view's scene and frames, with the recorded stack. A container has other ids, so
        there only scenes of one thread count."""
        by_thread = defaultdict(list)
        for event in self.events:
            asleep = event["type"] == "switch" and event["state"] == "S"
            if asleep and any(frame[0] in SLEEPS for frame in event["kernel_stack"][1]):
                by_thread[event["prev_tid"]].append((event["time_ns"], event["user_stack"]))
        for scene, tid, start_ns, end_ns, frames in self.views:
            if is_in_container and tid != self.parked[1]:
                continue
            sleeps = by_thread[self.pid if is_in_container else tid]
            for _, stack in sleeps[
                bisect_left(sleeps, (start_ns,)) : bisect_left(sleeps, (end_ns,))
            ]:
                yield scene, [tuple(frame) for frame in frames], stack

    def assert_frames_are_true(self, visible=own_frames, is_in_container=False):
        """Returns the scenes that were compared. Only a stack that says so may be missing."""
        late, truth = self.late_frames(), [tuple(frame) for frame in self.parked[4]]
        assert visible(late) == truth, (late, truth)
        whole, wanted = Counter(), Counter(view[0] for view in self.views)
        for scene, truth, (status, frames) in self.sleeps(is_in_container):
            if frames:
                assert (visible(frames), status) == (truth, 0), (scene, status, frames, truth)
                whole[scene] += 1
        # A nap can end before it begins.
        assert all(count > wanted[scene] / 2 for scene, count in whole.items()), (whole, wanted)
        return set(whole)

    def samples(self):
        samples = (e for e in self.events if e["type"] == "sample" and e["user_stack"][1])
        return [event["user_stack"] for event in samples]

    def assert_cache_is_true(self):
        stacks = rep_json("info", self.path)["stacks"]
        assert (stacks["mismatched"], stacks["verified"] > 20) == (0, True), stacks
