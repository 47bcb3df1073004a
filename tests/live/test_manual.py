"""Each rec command in the manual records, if for less long than it says."""

import re
import sys

import pytest

from support.live import WORKLOADS, background
from support.manual import REFERENCE, commands_in, run_line
from support.programs import rep

REPLACEMENTS = {
    "^sudo ": "",
    r" -d \w+": "",
    "^rec(?!.*--name)": "rec -d 200ms",
    "^rec(?=.*--name)": "rec -d 1s",
    r"make -j8|\./server": "true",
    "ssh laptop": "sh -c",
    "/system.slice/api.service": "/",
    "delay>20ms": "delay>1us",
    "--request postgres": f"--request marks:{WORKLOADS}/requests",
}
# Its loop computes for too long at each turn, and its other thread never gets a lock.
STALLING = """
import ctypes, select, sys, threading, time
libc, mutex, poller = ctypes.CDLL(None), ctypes.create_string_buffer(64), select.epoll()
libc.prctl(15, sys.argv[1].encode())
libc.pthread_mutex_lock(mutex)
threading.Thread(target=libc.pthread_mutex_lock, args=[mutex]).start()
while True:
    for _ in range(20):
        poller.poll(0.002)
    end = time.monotonic() + 0.15
    while time.monotonic() < end:
        pass
"""


def something_to_trip(line):
    if name := re.search(r"--name (\w+)", line):
        return background(sys.executable, "-c", STALLING, name[1])
    return background("sh", "-c", "while sleep 0.01; do :; done")


@pytest.mark.timed
@pytest.mark.parametrize(
    "line", sorted({line for page in REFERENCE for line in commands_in(page, "rec")})
)
def test_it_leaves_a_whole_trace(line, tmp_path):
    with something_to_trip(line):
        run_line(line, REPLACEMENTS, tmp_path)
    (trace,) = tmp_path.glob("*.sched")
    rep("check", trace)
