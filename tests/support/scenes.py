"""Records a program of tests/workloads/runtimes, and holds its stacks against its own view."""

import bisect
import functools
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from support.live import Recorder, background
from support.programs import rep_json, rep_lines
from support.spec_reader import Reader

PROGRAMS = Path(__file__).parent.parent / "workloads" / "runtimes"
CONTAINER = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNKNOWN = "[unknown]"


@dataclass
class Scene:
    path: Path
    truth: list  # (start_ns, end_ns, names from the leaf), on the trace's clock
    events: list  # Switches and samples, each with its `tid`
    stderr: str
    pid: int

    def events_of(self, who):
        """Those of a thread, by its id or a name that it came to have."""
        tids = {who} | {event["tid"] for event in self.events if event["thread_name"] == who}
        return [event for event in self.events if event["tid"] in tids]

    def assert_cache_is_true(self):
        stacks = rep_json("info", self.path)["stacks"]
        assert stacks["verified"] > 0, stacks
        assert stacks["mismatched"] == 0, (stacks, self.stderr)


@functools.cache
def strings_of(path):
    return b"\n".join(Reader(path.read_bytes()).defined[0].values()).decode(errors="replace")


def play(path, command, *options, **recorder_options):
    """The program is running, and has never heard of rec, before the recording starts."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with background(*command, **pipes) as program:
        assert program.stdout.readline() == "ready\n"
        pid = program.pid
        while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            pid = int(children[0])
        with Recorder(path, "-p", pid, *options, **recorder_options) as recorder:
            program.stdin.write("g")
            program.stdin.flush()
            lines = list(iter(program.stdout.readline, "done\n"))
        stderr = recorder.stderr
        program.stdin.close()
    zero_ns = rep_json("info", path)["start_monotonic_ns"]
    truth = [
        (int(start) - zero_ns, int(end) - zero_ns, names)
        for start, end, *names in map(str.split, lines)
    ]
    events = rep_lines("dump", path, "--stacks", "--type", "switch,sample", "-p", pid)
    events = [
        {"tid": event.get("prev_tid"), "thread_name": event.get("prev_name"), **event}
        for event in events
        if event["user_stack"]
    ]
    return Scene(path, truth, events, stderr, pid)


@dataclass
class Verdict:
    right: int = 0
    lacking: list = field(default_factory=list)  # Some frames have no name, or are cut off
    wrong: list = field(default_factory=list)

    @property
    def share(self):
        return self.right / (self.right + len(self.lacking) + len(self.wrong))


def _fits(got, true, is_whole):
    """A frame without a name stands for any one frame, which may be one that is not compared."""
    if not got:
        return not (true and is_whole)
    if got[0] == UNKNOWN:
        return _fits(got[1:], true[1:], is_whole) or _fits(got[1:], true, is_whole)
    return got[:1] == true[:1] and _fits(got[1:], true[1:], is_whole)


def judge(scene, events, is_compared):
    """Holds each event in a logged stretch against the stack that was logged for it."""
    verdict, starts = Verdict(), [start for start, _, _ in scene.truth]
    for event in events:
        start, end, names = scene.truth[bisect.bisect(starts, event["time_ns"]) - 1]
        if not start <= event["time_ns"] <= end:
            continue
        got = [name for name in event["user_stack"] if name == UNKNOWN or is_compared(name)]
        true = list(filter(is_compared, names))
        is_whole = event["user_stack_status"] in ("complete", "guessed")
        if got == true and is_whole:
            verdict.right += 1
        # An interrupted instruction need not tell which functions were inlined at it.
        elif any(
            _fits(got, true[first:], is_whole)
            for first in range(1 if event.get("state") == "S" else len(true))
        ):
            verdict.lacking.append((event["user_stack"], event["user_stack_status"]))
        else:
            verdict.wrong.append((event["time_ns"], event["user_stack"], names))
    return verdict


def judge_levels(events):
    """In the scene `calls`, levelN is only ever called by the level before."""
    verdict = Verdict()
    for event in events:
        stack = event["user_stack"]
        levels = [int(name[-1]) for name in stack if name[:-1].endswith("level")]
        if UNKNOWN not in stack and any(a != b + 1 for a, b in zip(levels, levels[1:])):
            verdict.wrong.append(stack)
        elif event["user_stack_status"] not in ("complete", "guessed") or UNKNOWN in stack:
            verdict.lacking.append((stack, event["user_stack_status"]))
        elif levels and levels[-1]:
            verdict.wrong.append(stack)
        else:
            verdict.right += 1
    return verdict
