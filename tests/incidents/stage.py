"""Starts an incident's processes, records them, and keeps the truth beside the trace."""

import hashlib
import inspect
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from incidents.spans import figures_within, read_spans
from support.live import Cgroup, wait_until
from support.programs import BUILD, run

PROGRAMS = Path(__file__).parent / "programs"
COMPILED = BUILD / "tests" / "incidents"
# The distribution's own, whose symbols are what users' traces have.
PYTHON = "/usr/bin/python3"

# Without inlining and tail calls, the functions that an answer names keep their frames.
_C_FLAGS = ["-O2", "-fno-inline", "-fno-ipa-sra", "-fno-ipa-cp", "-fno-ipa-icf", "-pthread"]
_C_FLAGS += ["-fno-optimize-sibling-calls", "-D_GNU_SOURCE", f"-I{PROGRAMS}"]
COMPILERS = {
    ".c": lambda source, output, flags: ["gcc", *_C_FLAGS, "-o", output, source, *flags],
    ".cc": lambda source, output, flags: ["g++", *_C_FLAGS, "-o", output, source, *flags],
    ".go": lambda source, output, flags: ["go", "build", *flags, "-o", output, source],
    ".java": lambda source, output, flags: ["javac", *flags, "-d", output, source],
    ".rs": lambda source, output, flags: ["rustc", "-O", *flags, "-o", output, source],
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def with_descendants(pid):
    found = [pid]
    for each in found:
        for path in Path(f"/proc/{each}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, path.read_text().split())
    return found


class Stage(ExitStack):
    """One run of one incident. Leaving its `with` block ends every process that it started."""

    def __init__(self, incident, output, rec, rep, seconds, beside_compile):
        super().__init__()
        self.output, self.seconds = output, seconds
        self._incident, self._rec, self._rep = incident, rec, rep
        self._beside_compile = beside_compile
        self._sources = Path(inspect.getfile(incident.stage)).parent
        self._processes, self._actors = [], defaultdict(set)
        self._figures = {}
        self._before_recording, self._after_recording = [], []
        self.facts = {}  # For an answer's own check
        self.port = free_port()
        self.resource = {}  # The disk or the limit that is staged, as a finding must give it

        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="incident-")))
        self.folder.chmod(0o755)
        # In memory, so that logging a span never waits for a disk.
        memory = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        memory.chmod(0o755)
        self._spans = memory / "spans"
        self._spans.touch()
        self._spans.chmod(0o666)
        self.memory = memory
        self.environment = os.environ | {
            "SPANS": str(self._spans),
            "PYTHONPATH": str(PROGRAMS),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    # Programs and files

    def source(self, name):
        """A file of the incident's set, or else a shared one."""
        own = self._sources / name
        return own if own.exists() else PROGRAMS / name

    def write(self, name, text):
        path = self.folder / name
        path.write_text(inspect.cleandoc(text) + "\n")
        return path

    def named(self, name, program):
        """The program under another name, which its processes then have."""
        link = self.folder / name
        if not link.exists():
            link.symlink_to(shutil.which(program) or program)
        return link

    def compile(self, name, *flags):
        """The compiled program, which is kept for later runs."""
        source = self.source(name)
        inputs = [source, PROGRAMS / "span.h", PROGRAMS / "span.rs"]
        key = b"".join(path.read_bytes() for path in inputs) + repr(flags).encode()
        output = COMPILED / hashlib.sha256(key).hexdigest()[:16] / source.stem
        if not output.exists():
            output.parent.mkdir(parents=True, exist_ok=True)
            run(*COMPILERS[source.suffix](source, output, flags), timeout=600)
        return output

    def cgroup(self, controller):
        return self.enter_context(Cgroup(controller))

    # Processes

    def run(self, *command, **options):
        return run(*command, cwd=self.folder, env=self.environment, **options).stdout

    def start(self, actor, *command, stop=signal.SIGKILL, **options):
        """Starts a process as an actor. `stop` is for a server that has to clean up."""
        with (self.output / f"{actor}.log").open("ab") as log:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env=self.environment,
                process_group=0,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options},
            )
        self._processes.append((actor, process))
        self.callback(self.stop, process, stop)
        return process

    def serve(self, actor, *command, port=None, **options):
        """Starts a server, and waits until it listens."""
        process = self.start(actor, *command, **options)

        def listens():
            assert process.poll() is None, (self.output / f"{actor}.log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port or self.port)) == 0

        wait_until(listens, f"{actor} to listen")
        return process

    def program(self, actor, source, *arguments, flags=(), **options):
        """Compiles and starts a program, whose process has the actor's name."""
        return self.start(
            actor, self.named(actor, self.compile(source, *flags)), *arguments, **options
        )

    def script(self, actor, source, *arguments, **options):
        """Starts a Python script, whose process has the actor's name."""
        python = self.named(actor, PYTHON)
        return self.start(actor, python, self.source(source), *arguments, **options)

    def shell(self, actor, script, **options):
        return self.start(actor, "sh", "-c", script, **options)

    def stop(self, process, number=signal.SIGKILL):
        if process.returncode is not None:
            return
        family = with_descendants(process.pid)
        if number != signal.SIGKILL:
            process.send_signal(number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for pid in family[1:]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()

    # The truth

    def cast(self, actor, *pids):
        """Names processes that start() did not start itself."""
        self._actors[actor].update(map(int, pids))

    def span(self, label, start_ns, end_ns):
        """Logs a span that was read from a server's own log."""
        with self._spans.open("a") as spans:
            spans.write(f"{label} 0 {int(start_ns)} {int(end_ns)}\n")

    def figures(self, label, **figures):
        """Keeps figures of a tool that logs no spans, and so cannot be cut to the window."""
        self._figures[label] = figures

    def before_recording(self, function):
        self._before_recording.append(function)

    def after_recording(self, function):
        self._after_recording.append(function)

    def record(self, settle=1.0, drain=0.0, options=(), command=()):
        """`drain` is how long the spans that are open when the recording ends may need to close.
        With a command, the recording lasts as long as that does."""
        for function in self._before_recording:
            function()
        if self._beside_compile:
            build = f'while :; do g++ -O2 -c -o /dev/null "{PROGRAMS}/compile.cc"; done'
            for _ in os.sched_getaffinity(0):
                self.shell("compile", f"TMPDIR=$PWD; export TMPDIR; {build}")
        time.sleep(settle)
        self._find_actors()
        trace = self.output / "trace.sched"
        until = ["--", *command] if command else ["-d", f"{self.seconds}s"]
        result = run(*self._rec, "-o", trace, *options, *until, env=self.environment)
        (self.output / "rec.log").write_text(result.stderr)
        self._find_actors()
        time.sleep(drain)
        for function in self._after_recording:
            function()

    def _find_actors(self):
        for actor, process in self._processes:
            for pid in with_descendants(process.pid):
                for comm in Path(f"/proc/{pid}/task").glob("*/comm"):
                    with suppress(OSError):
                        tid, name = int(comm.parent.name), comm.read_text().strip()
                        self._actors[actor].add(tid)
                        self._actors[f"{actor}/{name}"].add(tid)

    def _follow_forks(self, trace):
        """Adds the descendants that lived too briefly to be seen in /proc."""
        forks = run(*self._rep, "dump", "--json", "--type", "fork", trace).stdout
        for fork in map(json.loads, forks.splitlines()):
            for actor, _ in self._processes:
                if fork["parent_tid"] in self._actors[actor]:
                    self._actors[actor].add(fork["tid"])

    def truth(self):
        trace = self.output / "trace.sched"
        self._follow_forks(trace)
        info = json.loads(run(*self._rep, "info", "--json", trace).stdout)
        start_ns = info["start_monotonic_ns"]
        spans = read_spans(self._spans)
        for span in spans:
            self._actors[f"@{span.label}"].add(span.tid)
        return {
            "incident": self._incident.name,
            "beside_compile": self._beside_compile,
            "resource": self.resource,
            "facts": self.facts,
            "actors": {name: sorted(ids - {0}) for name, ids in self._actors.items()},
            "figures": self._figures
            | figures_within(spans, start_ns, start_ns + info["duration_ns"]),
        }


def record_incident(incident, output, rec, rep, seconds=5, beside_compile=False):
    """Leaves trace.sched, truth.json and each actor's output in a new folder."""
    output.mkdir(parents=True)
    with Stage(incident, output, rec, rep, seconds, beside_compile) as stage:
        incident.stage(stage)
        truth = stage.truth()
    (output / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
    return truth
