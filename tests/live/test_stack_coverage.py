"""In programs that we did not write, nearly all time off CPU has a whole user stack."""

import os
import socket
import sys

import pytest

from support.binaries import make_command
from support.live import Recorder, background, need_program, process_status, record, wait_until
from support.programs import rep_json, run

pytestmark = pytest.mark.native

ENTRIES = ("_start", "clone", "clone3", "__clone", "__clone3", "thread_start", "_dl_start_user")


def is_at_entry(stack):
    """The _start of a stripped program, or of the dynamic loader, has no name."""
    return bool(stack) and (
        stack[-1] in ENTRIES
        or stack[-1].startswith("ld-linux")
        or "__libc_start_main" in stack[-2:]
    )


def coverage(path, *names):
    rows = [row for name in names for row in rep_json("stacks", path, "--name", name)["stacks"]]
    # A thread that has yet to run, or has given up its memory, has no user stack to take.
    rows = [r for r in rows if r["user"] or (r["kernel"] and "do_exit" not in r["kernel"])]
    whole_ns = sum(row["total_ns"] for row in rows if is_at_entry(row["user"]))
    share = whole_ns / sum(row["total_ns"] for row in rows)
    print(names, share)
    return share


PYTHON_SOURCE = """
import ctypes, queue, threading, time
ctypes.CDLL(None).prctl(15, b"snake")
jobs = queue.Queue()
def work():
    while jobs.get():
        time.sleep(0.002)
        sum(range(20000))
threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads: thread.start()
for job in [1] * 600 + [0] * 4: jobs.put(job)
for thread in threads: thread.join()
"""


@pytest.mark.slow
def test_python(path):
    record(path, command=[sys.executable, "-c", PYTHON_SOURCE])
    assert coverage(path, "snake") > 0.99


@pytest.mark.slow
def test_redis_under_load(path, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    log = tmp_path / "log"
    server = [need_program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    load = [need_program("redis-benchmark"), "-h", "127.0.0.1", "-p", port, "-q", "-t", "set,get"]
    with background(*server, "--logfile", log, cwd=tmp_path):
        wait_until(lambda: log.exists() and "Ready" in log.read_text(), "redis to listen")
        record(path, command=load, timeout=900)
    assert coverage(path, "redis-*", "bio_*") > 0.99


@pytest.mark.slow
def test_a_build_of_5000_processes_is_covered_in_bounded_memory(path, tmp_path):
    if os.environ.get("SCHEDREC_SANITIZED"):
        pytest.skip("the sanitizers' own memory would be measured")
    with Recorder(path) as recorder:
        run(*make_command(tmp_path, 1000), timeout=1200)
        status = process_status(recorder.pid)
        descriptors = len(os.listdir(f"/proc/{recorder.pid}/fd"))
    assert rep_json("info", path)["events_by_type"]["exec"] >= 5000
    peak_kib, mapped_kib = (int(status[key].split()[0]) for key in ("VmHWM", "RssFile"))
    print(f"{peak_kib} KiB at most, {mapped_kib} of it rings and files; {descriptors} descriptors")
    assert peak_kib - mapped_kib < 80 * 1024
    assert descriptors < 500
    assert coverage(path, "make", "cc", "cc1", "as", "collect2", "ld") > 0.99
