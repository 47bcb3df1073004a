"""Records the real kernel, and runs workloads that know their own ground truth."""

import ctypes
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.programs import BUILD, REC, run

WORKLOADS = BUILD / "tests" / "workloads"
PLANTED = WORKLOADS / "planted"

CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF = 21, 38, 39


def process_status(pid="self"):
    """/proc/PID/status as a dictionary of text."""
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def has_capability(bit):
    return bool(int(process_status()["CapEff"], 16) >> bit & 1)


def why_not_traceable():
    """None if this machine can be recorded. It never asks rec, whose faults must not skip."""
    if platform.system() != "Linux":
        return "recording needs Linux"
    if not REC.exists():
        return "rec was not built"
    if not Path("/sys/kernel/btf/vmlinux").exists():
        return "the kernel has no BTF"
    if not (has_capability(CAP_SYS_ADMIN) or all(map(has_capability, (CAP_BPF, CAP_PERFMON)))):
        return "no right to trace: needs root, or CAP_BPF and CAP_PERFMON"
    uid_map = Path("/proc/self/uid_map")
    if uid_map.exists() and uid_map.read_text().split() != ["0", "0", "4294967295"]:
        return "no right to trace from inside a user namespace"
    return None


def wait_until(condition, what, timeout=60):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def record(path, *options, command=(), **run_options):
    """Runs rec to its end. The result's stdout is the command's, and its stderr mostly rec's."""
    return run(REC, "-o", path, *options, *(["--", *command] if command else []), **run_options)


def parse_truth(output):
    """What planted printed, by thread name. Of threads that share a name, the last is kept."""
    return {row["thread"]: row for row in truth_rows(output)}


def truth_rows(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def record_planted(path, scenario, *options, arguments=(), prefix=()):
    """Records one of planted's scenarios, and returns its ground truth by thread name."""
    command = [*prefix, PLANTED, scenario, *arguments]
    return parse_truth(record(path, *options, command=command, cwd=Path(path).parent).stdout)


@contextmanager
def background(*command, **options):
    """A process that is killed, if it still runs, when the block ends."""
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Recorder:
    """rec in the background: `with Recorder(path, "-e", "sched") as recorder: ...`.

    Events are being recorded when the block starts. When it ends, a recorder that is still
    running is stopped with SIGINT and must exit with 0."""

    def __init__(self, path, *options, prefix=(), program=REC, **popen_options):
        self.path = path
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (read after the block too)
        words = [str(word) for word in (*prefix, program, "-o", path, *options)]
        self.process = subprocess.Popen(words, stderr=self._log, **popen_options)
        self.pid = self.process.pid

    def __enter__(self):
        try:
            self.wait_for("Recording")
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure and self.process.returncode is None:
                self.stop()
        finally:
            self.kill()

    @property
    def stderr(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait_for(self, text, timeout=120):
        """Waits until rec has printed this."""

        def printed():
            ended = self.process.poll() is not None
            assert text in self.stderr or not ended, f"rec ended before {text!r}: {self.stderr}"
            return text in self.stderr

        wait_until(printed, f"rec to print {text!r}", timeout)

    def send(self, number):
        self.process.send_signal(number)

    def wait(self, status=0, timeout=120):
        assert self.process.wait(timeout) == status, (self.process.returncode, self.stderr)

    def stop(self, number=signal.SIGINT, status=0):
        self.send(number)
        self.wait(status)

    def kill(self):
        self.process.kill()
        self.process.wait()


def kernel_objects(pid):
    """The BPF programs and maps that a process holds, as pairs of a kind and an id."""
    found = set()
    for entry in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            found.update(re.findall(r"^(prog|map)_id:\s+(\d+)", entry.read_text(), re.MULTILINE))
    return {(kind, int(number)) for kind, number in found}


def is_in_kernel(kind, number):
    """Asks for the id after the one before, which takes no reference to the object."""
    bpf = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    get_next_id = {"prog": 11, "map": 12}[kind]
    ids = (ctypes.c_uint32 * 3)(number - 1)
    return ctypes.CDLL(None).syscall(bpf, get_next_id, ids, 12) == 0 and ids[1] == number


@contextmanager
def leaves_nothing_in_kernel(recorder):
    """For a block in which the recorder ends."""
    if not has_capability(CAP_SYS_ADMIN):
        pytest.skip("listing the kernel's BPF objects needs CAP_SYS_ADMIN")
    held = kernel_objects(recorder.pid)
    assert {kind for kind, number in held if is_in_kernel(kind, number)} == {"prog", "map"}
    yield
    wait_until(lambda: not any(is_in_kernel(*each) for each in held), "the kernel to free them")


def net_rx_runs():
    (line,) = re.findall(r"NET_RX:(.*)", Path("/proc/softirqs").read_text())
    return sum(map(int, line.split()))


def need_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def need_root():
    if os.geteuid() != 0 or not has_capability(CAP_SYS_ADMIN):
        pytest.skip("needs root")


def _hierarchy(controller):
    """The mount point that has the controller, and its cgroup version."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind, options = line.split()[:4]
        if kind == "cgroup" and controller in options.split(","):
            return Path(point), 1
        if (
            kind == "cgroup2"
            and controller in Path(point, "cgroup.controllers").read_text().split()
        ):
            return Path(point), 2
    pytest.skip(f"no cgroup hierarchy has the {controller} controller")


class Cgroup:
    """A new cgroup, on v1 or v2, which is removed when its `with` block ends.

    `name` is its path as a trace shows it, and `prefix` runs a command inside it:
    `record(path, command=[*group.prefix, PLANTED, "throttle"])`."""

    def __init__(self, controller="cpu", parent=None):
        root, self.version = _hierarchy(controller)
        above = parent.directory if parent else root
        try:
            if self.version == 2:
                (above / "cgroup.subtree_control").write_text(f"+{controller}")
            self.directory = Path(tempfile.mkdtemp(prefix="schedrec-test-", dir=above))
        except OSError as error:
            pytest.skip(f"cannot make a {controller} cgroup: {error}")
        self.name = f"/{self.directory.relative_to(root)}"
        self._procs = self.directory / "cgroup.procs"
        self.prefix = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self._procs]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        wait_until(self._remove, f"{self.directory} to empty")

    def _remove(self):
        try:
            self.directory.rmdir()
        except OSError:
            return False
        return True

    def add(self, pid):
        self._procs.write_text(str(pid))

    def set_quota(self, quota_us, period_us=100_000):
        if self.version == 2:
            (self.directory / "cpu.max").write_text(f"{quota_us} {period_us}")
        elif (self.directory / "cpu.cfs_quota_us").exists():
            (self.directory / "cpu.cfs_period_us").write_text(str(period_us))
            (self.directory / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            pytest.skip("the kernel has no CPU quotas")

    def set_memory_limit(self, limit_bytes):
        name = "memory.max" if self.version == 2 else "memory.limit_in_bytes"
        (self.directory / name).write_text(str(limit_bytes))

    def cpu_stat(self):
        """cpu.stat, with `throttled_ns` added for either version."""
        lines = (self.directory / "cpu.stat").read_text().splitlines()
        stat = {key: int(value) for key, value in map(str.split, lines)}
        throttled_ns = (
            stat["throttled_usec"] * 1000 if self.version == 2 else stat["throttled_time"]
        )
        return {**stat, "throttled_ns": throttled_ns}


@contextmanager
def quota_cgroup(quota_us=20_000, period_us=100_000):
    with Cgroup("cpu") as group:
        group.set_quota(quota_us, period_us)
        yield group


def record_a_full_map(path):
    """Follows a shell of its own: the tests' process may have a browser, too large for the map."""
    script = 'read go; for i in $(seq 80); do sleep 600 & all="$all $!"; done; kill $all; wait'
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE) as shell:
        options = ("-e", "sched", "--no-stacks", "-p", shell.pid, "--map-entries", 64)
        with Recorder(path, *options) as recorder:
            shell.communicate(b"\n", timeout=120)
    return recorder
