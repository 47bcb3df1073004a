"""What Python's frames add. The peer is the same interpreter with a version that rec does not know.

A switch's hook is charged to the next thread, so a client and its server share a CPU, and their
times are added. Both interpreters stay up under one recording and take short turns, since the
difference is far below the machine's drift.
"""

import sys
from contextlib import ExitStack
from statistics import median
from subprocess import PIPE

from bench.measure import Estimate, table
from support.live import Recorder, background
from support.views import innermost_process, with_version

TURNS_A_ROUND = 100
# Each line of input asks for a turn. The answer is the CPU time of one exchange, in nanoseconds.
WORKLOAD = """
import asyncio, http.server, os, socket, sys, time

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, log_message = "HTTP/1.1", lambda *_: None

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

async def answer(end):
    reader, writer = await asyncio.open_connection(sock=end)
    while await reader.readuntil(b"\\r\\n\\r\\n"):
        writer.write(b"HTTP/1.1 200 OK\\r\\n\\r\\n")

def echo(end, depth):
    while not depth:
        end.send(end.recv(99))
    echo(end, depth - 1)

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
with socket.create_server(("127.0.0.1", 0)) as listener:
    client = socket.create_connection(listener.getsockname())
    end = listener.accept()[0]
if child := os.fork():
    spent = lambda: time.process_time_ns() + time.clock_gettime_ns(~child << 3 | 2)
    for _ in sys.stdin:
        start = spent()
        for _ in range(50):
            client.send(b"GET / HTTP/1.1\\r\\nHost: a\\r\\nAccept: */*\\r\\n\\r\\n")
            client.recv(4096)
        print((spent() - start) / 50, flush=True)
    os.kill(child, 9)
elif sys.argv[1] == "http.server":
    Handler(end, ("", 0), None)
elif sys.argv[1] == "asyncio":
    asyncio.run(answer(end))
else:
    echo(end, int(sys.argv[1].split()[1]) - 2)
"""


def _turn(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def _row(folder, unknown, kind, turns):
    # Or where its heap happens to end decides whether asyncio maps memory for each read.
    environment = {"MALLOC_MMAP_THRESHOLD_": str(2**24), "MALLOC_TRIM_THRESHOLD_": str(2**24)}
    options = {"stdin": PIPE, "stdout": PIPE, "text": True, "env": environment}
    with ExitStack() as stack:
        ours, peer = both = [
            stack.enter_context(background(each, "-c", WORKLOAD, kind, **options))
            for each in (sys.executable, unknown)
        ]
        # No two processes are quite as fast as each other.
        bias = median(_turn(ours) / _turn(peer) for _ in range(turns))
        servers = ",".join(str(innermost_process(each.pid)) for each in both)
        with Recorder(folder / "trace", "--budget", "off", "-p", servers):
            pairs = [(_turn(ours) / bias, _turn(peer)) for _ in range(turns + 20)][20:]
        for process in both:
            process.communicate()
    return [
        kind,
        Estimate(without / 1000 for _, without in pairs),
        Estimate(frames - without for frames, without in pairs),
        Estimate(100 * (frames / without - 1) for frames, without in pairs),
    ]


def python(folder, rounds):
    """Python servers that sleep before each request, with their frames and without."""
    unknown = with_version(sys.executable, folder, 0x036300F0)
    kinds = ["http.server", "asyncio", "echo, 10 deep", "echo, 50 deep"]
    table(
        "What Python's frames add to a request (aim 1%), with 95% confidence",
        ["Server", "A request, in us", "Added, in ns", "Added, in %"],
        [_row(folder, unknown, kind, TURNS_A_ROUND * rounds) for kind in kinds],
    )
