"""What Java's and Node's frames add. The peer is a copy of rec that recognises neither runtime.

The difference is far below a machine's drift, so this compares rec's own account of its time, in
the hooks and outside them, with the server's.
"""

import os
import shutil
import socket
import subprocess
from functools import partial

from bench.measure import Estimate, cpu_seconds, interleave, table
from guest.packages import require
from support.live import Recorder, background, wait_until
from support.programs import REC, SOURCE, rep_json, run

SERVERS = SOURCE / "tests" / "incidents" / "sets" / "first"
SETTLING_SECONDS = 1
SECONDS = 2


def _blind_copy(folder):
    copy = shutil.copy(REC, folder / "blind")
    image = REC.read_bytes()
    for marker in (b"gHotSpotVMStructs\0", b"v8dbg_SmiTag\0"):
        assert marker in image
        image = image.replace(marker, b"?" + marker[1:])
    copy.write_bytes(image)
    return copy


def _is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def _load(port, seconds):
    run(require("wrk", "wrk"), "-t1", "-c4", f"-d{seconds}s", f"http://127.0.0.1:{port}/")


def _trial(folder, rec, server, port):
    """In % of the server's CPU time: the hooks', and rec's once it has loaded its symbols."""
    trace = folder / "trace"
    with Recorder(trace, "--budget", "off", "-p", server.pid, program=rec) as recorder:
        first = cpu_seconds(server.pid)
        _load(port, SETTLING_SECONDS)
        settled, own = cpu_seconds(server.pid), cpu_seconds(recorder.pid)
        _load(port, SECONDS)
        last, own = cpu_seconds(server.pid), cpu_seconds(recorder.pid) - own
    in_hooks = rep_json("info", trace)["recorder"]["hook_ns"] / 1e9
    return 100 * in_hooks / (last - first), 100 * own / (last - settled)


def _row(folder, rounds, name, *command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"env": os.environ | {"SPANS": os.devnull}, "stderr": subprocess.DEVNULL}
    with background(*command, port, "healthy", **options) as server:
        wait_until(lambda: _is_listening(port), "the server")
        _load(port, 6)
        trials = {
            rec: partial(_trial, folder, rec, server, port) for rec in (REC, _blind_copy(folder))
        }
        pairs = list(zip(*interleave(rounds, trials).values()))
    return [name, *(Estimate(ours[part] - peer[part] for ours, peer in pairs) for part in (0, 1))]


def java(folder, rounds):
    """A busy Java server, with its frames and without."""
    run(require("javac", "default-jdk-headless"), "-d", folder, SERVERS / "Shop.java")
    _table(_row(folder, rounds, "Java", "java", "-cp", folder, "Shop"))


def node(folder, rounds):
    """A busy Node server, with its frames and without."""
    _table(_row(folder, rounds, "Node", require("node", "nodejs"), SERVERS / "api.js"))


def _table(row):
    table(
        "What a runtime's frames add, in % of the server's CPU time (aim 1%), with 95% confidence",
        ["Server", "In the hooks", "In rec"],
        [row],
    )
