"""rec and its peers, each started and stopped the same way around a workload."""

import re
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.measure import cpu_seconds, reap
from guest.packages import require
from support.programs import BUILD, REC, rep_json, run

# Each tracer records the whole machine while this waits, so that no workload is its child.
HOLD = ["--", "sh", "-c", "echo ready; read -r _ || true"]


@dataclass
class Recording:
    pid: int = 0
    cpu_seconds: float = 0  # The tracer's own, from when it was ready until it exited.
    hook_seconds: float = 0  # Only rec's.
    size: int = 0
    events: int = 0
    faults: list = field(default_factory=list)  # Why the run does not count.


@dataclass(frozen=True)
class Tracer:
    name: str
    arguments: tuple = ()
    settles = False  # Its cost takes a while to become steady.

    def command(self, path):
        return list(HOLD[1:])

    def await_ready(self, process):
        assert process.stdout.readline() == "ready\n", f"{self.name} did not start"

    def stop(self, process):
        process.stdin.close()

    def inspect(self, path, recording):
        pass

    @contextmanager
    def recording(self, path):
        """What it yields is complete after the block."""
        command = [str(word) for word in self.command(path)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        log = Path(f"{path}.log")
        path.unlink(missing_ok=True)
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stderr=errors, text=True, **pipes) as process,
        ):
            try:
                self.await_ready(process)
                recording, before = Recording(process.pid), cpu_seconds(process.pid)
                yield recording
            finally:
                self.stop(process)
            process.stdout.read()
            recording.cpu_seconds = reap(process) - before
        assert process.returncode == 0, (self.name, log.read_text())
        if path.exists():
            recording.size = path.stat().st_size
            self.inspect(path, recording)

    def trial(self, path, workload):
        """Returns what workload() does, and the recording. Its file is deleted at once, or the
        kernel would write it out during the next trial."""
        with self.recording(path) as recording:
            result = workload()
        path.unlink(missing_ok=True)
        return result, recording


class Rec(Tracer):
    settles = True

    def command(self, path):
        return [REC, "-o", path, *self.arguments, *HOLD]

    def inspect(self, path, recording):
        info = rep_json("info", path)
        recording.events = info["events"]
        recording.hook_seconds = info["recorder"]["hook_ns"] / 1e9
        if info["lost"]:
            recording.faults.append(f"lost {info['lost']:,} events")
        stacks = info["stacks"] or {}
        skipped, captured = stacks.get("skipped") or 0, stacks.get("captured") or 0
        if skipped:
            recording.faults.append(f"skipped {skipped:,} of {skipped + captured:,} stacks")


def perf(*arguments):
    """perf mounts tracefs where it finds none: a namespace keeps that from outliving it."""
    return ["unshare", "--mount", require("perf", "linux-perf"), *arguments]


class Perf(Tracer):
    def command(self, path):
        return perf(
            *self.arguments,
            "--no-buildid",
            "--no-buildid-cache",
            "--no-bpf-event",
            "-o",
            path,
            *HOLD,
        )

    def inspect(self, path, recording):
        stats = run(*perf("report", "--stats", "-i", path)).stdout
        recording.events = int(re.search(r" SAMPLE events: +(\d+)", stats)[1])
        if lost := re.search(r" LOST events: +([1-9]\d*)", stats):
            recording.faults.append(f"lost events {lost[1]} times")


class Floor(Tracer):
    def command(self, path):
        return [BUILD / "tests/bench/floor", BUILD / "tests/bench" / self.arguments[0], *HOLD]


class OffCpuTime(Tracer):
    def command(self, path):
        return [require("offcputime", "libbpf-tools")]

    def await_ready(self, process):
        """It says nothing when it is ready, but its link shows."""
        while process.poll() is None:
            if run("ls", "-l", f"/proc/{process.pid}/fd", status=None).stdout.count("bpf_link"):
                return time.sleep(0.1)
            time.sleep(0.02)
        raise AssertionError(f"{self.name} did not start")

    def stop(self, process):
        process.send_signal(signal.SIGINT)


def _perf_record(*options):
    """With buffers large enough that perf has its best chance of losing nothing."""
    events = ("-e", "sched:sched_switch", "-e", "sched:sched_waking")
    name = " ".join(("perf record", *options))
    return Perf(f"`{name}`", ("record", "-a", "-m", "32M", *events, *options))


NOTHING = Tracer("no tracer")
FLOOR = Floor("empty hooks", ("floor.bpf.o",))
REC_LEAN = Rec("`rec -e sched --no-stacks`", ("-e", "sched", "--no-stacks"))
REC_DEFAULT = Rec("`rec`")
REC_EXACT = Rec("`rec --budget off`", ("--budget", "off"))
PERF_SCHED = Perf("`perf sched record`", ("sched", "record"))
PERF_PLAIN = _perf_record()
PERF_STACKS = _perf_record("-g")
PERF_ZSTD = _perf_record("-z")
PERF_ZSTD_STACKS = _perf_record("-z", "-g")
OFFCPUTIME = OffCpuTime("`offcputime`")


class Runs:
    """One tracer's trials. Faulty ones are left out; if all are, they are shown as such."""

    def __init__(self, trials):
        clean = [trial for trial in trials if not trial[1].faults]
        faults = [fault for _, recording in trials for fault in recording.faults]
        self.counts = bool(clean)
        self.trials = clean or trials
        self.note = f"{len(clean)} of {len(trials)}" + (f"; one {faults[0]}" if faults else "")
