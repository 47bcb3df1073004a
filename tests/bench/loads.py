"""Steady workloads, which tell how much CPU time they took for each unit of work."""

import ctypes
import os
import re
import resource
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.measure import cpu_seconds
from incidents.packages import find, install
from incidents.servers import CLONE_NEWNET, HTTP_GET
from support.live import wait_until
from support.programs import BUILD, SOURCE, run

PORT = 7000  # In a network of our own.
URL = f"http://127.0.0.1:{PORT}/"
SELECT = b"SELECT abalance FROM pgbench_accounts WHERE aid = 77;\0"

PYTHON_SERVER = f"""
import http.server

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, wbufsize, log_message = "HTTP/1.1", -1, lambda *_: None

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(b"ok\\n")

http.server.ThreadingHTTPServer(("127.0.0.1", {PORT}), Handler).serve_forever()
"""

NGINX_CONFIGURATION = f"""
daemon off; user root; worker_processes 1; pid nginx.pid; events {{}}
http {{
    access_log off; keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{PORT}; root .; }}
}}
"""


@dataclass(frozen=True)
class Turn:
    cpu_seconds: float
    units: float
    seconds: float
    p99_seconds: float = 0


class Bench(ExitStack):
    """Pins this process, and so all that it starts, to one CPU. Gives it a loopback of its own."""

    def __enter__(self):
        super().__enter__()
        cpus, libc = os.sched_getaffinity(0), ctypes.CDLL(None, use_errno=True)
        self.callback(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, {max(cpus)})
        home = self.enter_context(open("/proc/thread-self/ns/net"))
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        self.callback(libc.setns, home.fileno(), CLONE_NEWNET)
        install(["ip"])
        run(find("ip"), "link", "set", "lo", "up")
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="schedrec-bench-")))
        self.folder.chmod(0o777)
        self._running = []
        return self

    @contextmanager
    def running(self, program, *arguments, stop=signal.SIGTERM, **options):
        install([program])
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": self.folder}
        with subprocess.Popen([find(program), *map(str, arguments)], **quiet | options) as process:
            self._running.append(process)
            try:
                yield process
            finally:
                self._running.remove(process)
                process.send_signal(stop)

    def serve(self, *command, **options):
        def listens():
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", PORT))

        self.enter_context(self.running(*command, **options))
        wait_until(listens, command[0])

    def _pids(self):
        assert all(process.poll() is None for process in self._running), "the workload has ended"
        pids = [process.pid for process in self._running]
        for pid in pids:
            pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return pids

    def exchange_for(self, seconds):
        """A unit is two TCP segments: with most servers, a request and its reply."""

        def read(pids):
            names, values = re.findall("Tcp: (.*)", Path("/proc/thread-self/net/snmp").read_text())
            segments = int(values.split()[names.split().index("OutSegs")])
            return sum(map(cpu_seconds, pids)), segments / 2, time.monotonic()

        pids = self._pids()
        before = read(pids)
        time.sleep(seconds)
        return Turn(*(last - first for first, last in zip(before, read(pids))))


def _greet_postgres(connection):
    words = b"user\0postgres\0database\0postgres\0\0"
    connection.sendall(struct.pack("!II", 8 + len(words), 3 << 16) + words)
    while not connection.recv(4096).endswith(b"Z\0\0\0\5I"):
        pass


@dataclass(frozen=True)
class Server:
    name: str
    start: object
    client: tuple  # One that keeps it saturated.
    request: bytes = HTTP_GET.format("/").encode()
    greet: object = None
    warm_up_seconds: float = 1

    @contextmanager
    def saturated(self, bench):
        self.start(bench)
        with bench.running(*self.client):
            time.sleep(self.warm_up_seconds)
            yield bench.exchange_for

    @contextmanager
    def _paced(self, bench, rate):
        with ExitStack() as stack:
            ends = [
                stack.enter_context(socket.create_connection(("127.0.0.1", PORT))) for _ in range(8)
            ]
            for end in ends if self.greet else ():
                self.greet(end)
            (bench.folder / "request").write_bytes(self.request)
            descriptors = [end.fileno() for end in ends]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            command = [BUILD / "tests/bench/paced", "request", int(rate), *descriptors]
            client = stack.enter_context(bench.running(*command, pass_fds=descriptors, **pipes))

            def take_p99():
                client.stdin.write(b"\n")
                return int(client.stdout.readline()) / 1e9

            def turn(seconds):
                take_p99()
                done = bench.exchange_for(seconds)
                return Turn(done.cpu_seconds, done.units, done.seconds, take_p99())

            yield turn

    @contextmanager
    def half_loaded(self, bench):
        """Requests come at random, at the rate that keeps the CPU half busy."""
        self.start(bench)
        rate = 5000
        for _ in range(3):
            with self._paced(bench, rate) as turn:
                done = turn(0.5)
            rate *= done.seconds / 2 / done.cpu_seconds
        with self._paced(bench, rate) as turn:
            yield turn


def _start_redis(bench):
    bench.serve("redis-server", "--bind", "127.0.0.1", "--port", PORT, "--save", "")


def _start_nginx(bench):
    (bench.folder / "nginx.conf").write_text(NGINX_CONFIGURATION)
    (bench.folder / "index.html").write_text("ok\n" * 200)
    bench.serve("nginx", "-e", "stderr", "-p", bench.folder, "-c", "nginx.conf")


POSTGRES = ("-h", "127.0.0.1", "-p", PORT, "-U", "postgres")


def _start_postgres(bench):
    install(["initdb"])
    run(find("initdb"), "--no-sync", "-A", "trust", "data", user="postgres", cwd=bench.folder)
    options = ["-D", "data", "-k", bench.folder, "-p", PORT, "--autovacuum=off"]
    bench.serve("postgres", *options, user="postgres", stop=signal.SIGQUIT)
    wait_until(lambda: not run(find("pg_isready"), *POSTGRES, status=None).returncode, "postgres")
    run(find("pgbench"), *POSTGRES, "-i", "-q", "postgres")


def _start_python(bench):
    bench.serve(sys.executable, "-c", PYTHON_SERVER)


def _start_java(bench):
    install(["javac"])
    run("javac", "-d", bench.folder, SOURCE / "tests/incidents/sets/first/Shop.java")
    bench.serve("java", "Shop", PORT, "healthy", env=os.environ | {"SPANS": os.devnull})


def _redis(name, clients):
    client = ("redis-benchmark", "-p", PORT, "-t", "get", "-c", clients, "-n", 2 * 10**9, "-q")
    return Server(name, _start_redis, client, b"GET key\r\n")


def _wrk(connections):
    return ("wrk", "-t1", "-c", connections, "-d1h", URL)


REDIS = _redis("Redis, 50 clients", 50)
LONE_REDIS = _redis("Redis, one client", 1)
NGINX = Server("nginx under wrk", _start_nginx, _wrk(50))
POSTGRESQL = Server(
    "PostgreSQL under pgbench -S",
    _start_postgres,
    ("pgbench", *POSTGRES, "-n", "-S", "-c8", "-T3600", "postgres"),
    b"Q" + struct.pack("!I", 4 + len(SELECT)) + SELECT,
    _greet_postgres,
)
PYTHON = Server("Python's http.server", _start_python, _wrk(4))
JAVA = Server("Java's HttpServer", _start_java, _wrk(8), warm_up_seconds=10)


def _batches(batch):
    """For work that runs to its end. `batch` does some, and returns how many units."""

    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def turn(seconds):
        first, start, units = spent(), time.monotonic(), 0
        while time.monotonic() < start + seconds * 0.75:
            units += batch()
        return Turn(spent() - first, units, time.monotonic() - start)

    return turn


def compile_all(folder, sources, *flags):
    run("xargs", "-n1", "-P4", "gcc", "-c", *flags, input="\n".join(map(str, sources)), cwd=folder)
    return len(sources)


@contextmanager
def building(bench):
    sources = sorted(SOURCE.glob("format/codec/*.c"))
    flags = ["-O2", f"-I{SOURCE}", '-DSR_REP_NAME=""']
    yield _batches(lambda: compile_all(bench.folder, sources, *flags))


@contextmanager
def piping(bench):
    """A unit is a round trip of perf's ping-pong."""
    with bench.running("perf", "bench", "sched", "pipe", "-l", 2 * 10**9, process_group=0) as perf:
        bench.callback(os.killpg, perf.pid, signal.SIGKILL)
        time.sleep(0.2)
        pids = bench._pids()

        def read():
            writes = re.search(r"syscw: (\d+)", Path(f"/proc/{pids[-1]}/io").read_text())
            return sum(map(cpu_seconds, pids)), int(writes[1]), time.monotonic()

        def turn(seconds):
            before = read()
            time.sleep(seconds)
            return Turn(*(last - first for first, last in zip(before, read())))

        yield turn
