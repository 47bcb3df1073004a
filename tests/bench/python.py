"""What Python's frames add. The peer is the same interpreter with a version that rec does not know.

The difference is far below a machine's drift. So the figure is the time that the kernel counts in
the hooks, and rec's own, for each request, beside the server's own time for one.
"""

import re
import socket
import subprocess
import sys

from bench.measure import Estimate, cpu_seconds, table
from bench.tracers import REC_DEFAULT
from guest.packages import require
from support.live import background, wait_until
from support.programs import rep_lines, run
from support.views import with_version

SERVER = """
import asyncio, http.server, sys

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, log_message = "HTTP/1.1", True, lambda *_: None

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(b"ok\\n")

async def answer(reader, writer):
    while await reader.readuntil(b"\\r\\n\\r\\n"):
        writer.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 3\\r\\n\\r\\nok\\n")

async def listen(address):
    await (await asyncio.start_server(answer, *address)).serve_forever()

address = "127.0.0.1", int(sys.argv[2])
if sys.argv[1] == "threads":
    http.server.ThreadingHTTPServer(address, Handler).serve_forever()
asyncio.run(listen(address))
"""


def _is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def _trial(folder, interpreter, kind):
    """Microseconds for each request: of the server's, the hooks' and rec's."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with background(interpreter, "-c", SERVER, kind, port, stderr=subprocess.DEVNULL) as server:
        wait_until(lambda: _is_listening(port), "the server")
        before = cpu_seconds(server.pid)
        with REC_DEFAULT.recording(folder / "trace") as recording:
            load = run(require("wrk", "wrk"), "-t1", "-c4", "-d3s", f"http://127.0.0.1:{port}/")
        served = cpu_seconds(server.pid) - before
    counters = rep_lines("dump", folder / "trace", "--type", "counter")
    in_hooks = max(each["value"] for each in counters if each["kind"] == "hook_ns") / 1e9
    requests = int(re.search(r"(\d+) requests in", load.stdout)[1])
    return [1e6 * seconds / requests for seconds in (served, in_hooks, recording.cpu_seconds)]


def python(folder, rounds):
    """Busy Python servers, with their frames and without."""
    unknown, rows = with_version(sys.executable, folder, 0x036300F0), []
    for kind in ("threads", "asyncio"):
        pairs = [
            (_trial(folder, sys.executable, kind), _trial(folder, unknown, kind))
            for _ in range(rounds)
        ]
        shares = [
            Estimate(100 * (ours[part] / ours[0] - peers[part] / peers[0]) for ours, peers in pairs)
            for part in (1, 2)
        ]
        rows.append([kind, Estimate(peers[0] for _, peers in pairs), *shares])
    table(
        "What Python's frames add, in % of the server's CPU time (aim 1%), with 95% confidence",
        ["Server", "Microseconds a request", "In the hooks", "In rec"],
        rows,
    )
