"""`--trigger wait>` and `lag>`, and `--name`, on the real kernel."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from support.live import PLANTED, Recorder, background, parse_truth, wait_until
from support.programs import rep_json, rep_lines, run
from support.views import with_version

NAME = "stall-subject"
PRELUDE = f"""
import asyncio, ctypes, fcntl, os, queue, select, socket, sys, threading, time
libc = ctypes.CDLL(None)
mutex = ctypes.create_string_buffer(64)
def start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
def ready():
    libc.prctl(15, b"{NAME}")
    print(flush=True)
def told():
    ready()
    sys.stdin.readline()
"""
DEADLOCK = "libc.pthread_mutex_lock(mutex); ready(); libc.pthread_mutex_lock(mutex)"
TIMED_LOCK = """
libc.pthread_mutex_lock(mutex)
told()
deadline, end = (ctypes.c_long * 2)(), time.time() + 0.9
while time.time() < end:
    deadline[:] = divmod(time.time_ns() + 100_000_000, 10**9)
    libc.pthread_mutex_timedlock(mutex, deadline)
time.sleep(60)
"""
FULL_PIPE = "told(); os.write(os.pipe()[1], bytes(1 << 20))"
CONNECTION = """
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname())
server = listener.accept()[0]
"""
NO_REPLY = CONNECTION + "told(); client.send(b'?'); client.recv(1)"
LOOP = """
def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
loop = asyncio.new_event_loop()
loop.add_reader(0, lambda: (os.read(0, 1), %s))
ready()
loop.run_forever()
"""
AT_REST = (
    CONNECTION
    + """
def long_poll():
    while client.send(b"?"):
        client.recv(1)
def answer_late():
    while server.recv(1):
        go.wait()
        time.sleep(0.6)
        server.send(b"!")
go = threading.Event()
start(long_poll)
start(answer_late)
time.sleep(0.05)
def poll_then_rest():
    poller = select.epoll()
    poller.poll(0.01)
    queue.Queue().get()
def poll_then_close():
    with select.epoll() as poller:
        poller.poll(0.01)
    time.sleep(60)
def take_turns(poller):
    poller.poll(0.05)
    time.sleep(60)
def never_idle():
    poller = select.epoll()
    poller.register(os.pipe()[1], select.EPOLLOUT)
    while poller.poll():
        time.sleep(0.005)
def time_out(seconds):
    while True:
        threading.Event().wait(seconds)
told()
go.set()
shared, pair = select.epoll(), socket.socketpair()
for job in [(poll_then_rest,), (poll_then_close,), (take_turns, shared), (take_turns, shared),
            (never_idle,), (time_out, 0.05), (time_out, 0.6), (pair[0].recv, 1),
            (select.epoll().poll,), (os.read, os.pipe()[0], 1)]:
    start(*job)
time.sleep(60)
"""
)


@contextmanager
def subject(script, python=sys.executable):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with background(python, "-S", "-c", PRELUDE + script, **pipes) as process:
        process.stdout.readline()
        yield process


def watching(folder, *triggers):
    options = [word for trigger in triggers for word in ("--trigger", trigger)]
    return Recorder(
        folder / "a.sched", "-e", "sched,object", "--after", "0", "--name", NAME, *options
    )


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        pytest.param("wait", DEADLOCK, id="old deadlock"),
        pytest.param("wait", TIMED_LOCK, id="retried timeout", marks=pytest.mark.slow),
        pytest.param("wait", FULL_PIPE, id="full pipe", marks=pytest.mark.slow),
        pytest.param("wait", NO_REPLY, id="no reply", marks=pytest.mark.slow),
        pytest.param("lag", LOOP % "time.sleep(0.6)", id="sleeping loop"),
        pytest.param("lag", LOOP % "spin(60)", id="loop that never ends", marks=pytest.mark.slow),
    ],
)
def test_a_stall_trips_and_the_save_opens_on_it(tmp_path, kind, script):
    path = tmp_path / "a.1.sched"
    with subject(script) as process, watching(tmp_path, f"{kind}>500ms"):
        process.stdin.write(b"\n")
        wait_until(path.exists, "a save", timeout=20)
    trigger = rep_lines("dump", path, "--type", "trigger")[0]
    assert (trigger["kind"], trigger["tid"]) == (kind, process.pid)
    assert trigger["waited_ns"] > 500e6
    first = rep_json("summary", path)["findings"][0]
    assert (first["kind"], first["tid"]) == ("trigger", process.pid)
    assert first["text"].startswith(f"Saved by {kind}>500 ms")


@pytest.mark.timed
def test_threads_at_rest_trip_nothing(tmp_path):
    with ExitStack() as stack:
        stack.enter_context(subject(DEADLOCK.replace("ready()", "print(flush=True)")))
        process = stack.enter_context(subject(AT_REST))
        recorder = stack.enter_context(watching(tmp_path, "wait>500ms", "lag>500ms"))
        process.stdin.write(b"\n")
        time.sleep(1.6)
        assert process.poll() is None
    assert not list(tmp_path.iterdir()), recorder.stderr


def test_without_pythons_frames_an_event_is_not_taken_for_a_lock(tmp_path):
    python = with_version(sys.executable, tmp_path, 0x036300F0)
    script = "told(); threading.Event().wait()"
    with subject(script, python) as process, watching(tmp_path, "wait>100ms") as recorder:
        process.stdin.write(b"\n")
        time.sleep(1.2)
    assert not list(tmp_path.glob("*.sched")), recorder.stderr


def test_a_name_brings_processes_and_threads_into_the_focus_when_they_take_it(tmp_path):
    def has_stacks(tid):
        return any(row["user"] for row in rep_json("stacks", path, "-t", tid)["stacks"])

    path = tmp_path / "a.sched"
    names = ("--name", "j?n[a-i]*r", "--name", "stall-*", "--name", "plant")
    nap = "start(lambda: (time.sleep(0.05), print(threading.get_native_id(), flush=True), "
    with (
        Recorder(path, "-e", "sched", *names) as recorder,
        subject(f"{nap} time.sleep(60))); ready(); time.sleep(60)") as process,
    ):
        older_thread = int(process.stdout.readline())
        truth = parse_truth(run(PLANTED, "chain").stdout)
    assert "nothing is called 'plant'" in recorder.stderr
    assert has_stacks(older_thread)
    assert {name for name in truth if has_stacks(truth[name]["tid"])} == {"janitor"}
