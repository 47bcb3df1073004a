"""The servers and clients that several incidents share. All listen on loopback only."""

import ctypes
import os
import signal
import time

from incidents.packages import find
from support.live import wait_until

HTTP_GET = "GET {} HTTP/1.1\r\nHost: localhost\r\n\r\n"
CLONE_NEWNET = 0x40000000


def monotonic_ns(wall_ns):
    return wall_ns - time.time_ns() + time.monotonic_ns()


def load(stage, request, reply_end, connections=8, think_ms=10, mode="blocking", **names):
    """Starts programs/load.c. Its spans are labelled `request`, or else by the actor's name."""
    actor, port = names.get("actor", "load"), names.get("port", stage.port)
    label = names.get("actor", "request")
    return stage.program(
        actor, "load.c", mode, port, connections, think_ms, label, request, reply_end
    )


def http_load(stage, path="/", **options):
    """For a server whose every reply ends in "ok\\n"."""
    return load(stage, HTTP_GET.format(path), "ok\n", **options)


def wrk(stage):
    """A client with an event loop, which wakes every 100 ms whether or not replies come."""
    script = stage.write(
        "wrk.lua",
        """
        function delay() return 10 end
        function done(summary, latency)
            io.write("\\n", latency:percentile(50), " ", latency:percentile(99), " ", latency.max)
        end
        """,
    )
    url = f"http://127.0.0.1:{stage.port}/"
    process = stage.start("load", "wrk", "-t1", "-c8", "-d60s", "--timeout=10s", "-s", script, url)

    @stage.after_recording
    def read_latencies():
        stage.stop(process, signal.SIGINT)
        median, p99, worst = (stage.output / "load.log").read_text().split()[-3:]
        in_ns = [int(float(us) * 1000) for us in (median, p99, worst)]
        stage.figures("request", **dict(zip(["median_ns", "p99_ns", "worst_ns"], in_ns)))


def distant_network(stage):
    """Moves the stage to a loopback of its own, where a timer delivers the packets.

    A server is then woken from an interrupt, as it is by a client on another host. The packets of
    load.c's `distant` mode queue behind filler that has used up the link's tokens."""
    libc = ctypes.CDLL(None, use_errno=True)
    home = stage.enter_context(open("/proc/thread-self/ns/net"))  # noqa: SIM115 (the stage closes it)
    assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
    stage.callback(libc.setns, home.fileno(), CLONE_NEWNET)
    stage.run(find("ip"), "link", "set", "lo", "up", "mtu", 1500)
    shaping = "qdisc add dev lo root tbf rate 40mbit burst 1600 limit 1mb"
    stage.run(find("tc"), *shaping.split())


def redis(stage, prefix=()):
    """Starts Redis, and returns the command line of a client."""
    options = ["--bind", "127.0.0.1", "--save", "", "--enable-debug-command", "local"]
    stage.serve("server", *prefix, "redis-server", "--port", stage.port, *options)
    return ["redis-cli", "-p", stage.port]


def nginx(stage, location):
    temporary = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    configuration = stage.write(
        "nginx.conf",
        f"""
        daemon off; worker_processes 2; pid nginx.pid; events {{}}
        http {{
            access_log access.log; {" ".join(f"{each}_temp_path {each};" for each in temporary)}
            server {{ listen 127.0.0.1:{stage.port}; location / {{ {location} }} }}
        }}
        """,
    )
    stage.serve("server", find("nginx"), "-e", "stderr", "-p", stage.folder, "-c", configuration)


class Postgres:
    """A new cluster with pgbench's tables."""

    def __init__(self, stage, scale, command=()):
        self._stage = stage
        data = stage.folder / "data"
        data.mkdir()
        stage.run("chown", "postgres", data)
        stage.environment |= {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(stage.port),
            "PGUSER": "postgres",
            "PGDATABASE": "postgres",
        }
        stage.run(find("initdb"), "--no-sync", "-A", "trust", "-D", data, user="postgres")
        command = [*(command or [find("postgres")]), "-D", data, "-k", data, "-h", "127.0.0.1"]
        stage.serve("server", *command, user="postgres", stop=signal.SIGQUIT)
        wait_until(lambda: "accepting" in stage.run(find("pg_isready"), status=None), "PostgreSQL")
        stage.run(find("pgbench"), "-i", "-q", "-s", scale)
        self.query("CHECKPOINT")

    def query(self, sql):
        return self._stage.run(find("psql"), "-XAtc", sql).split()

    def backends(self, application):
        return self.query(
            f"SELECT pid FROM pg_stat_activity WHERE application_name = '{application}'"
        )

    def pgbench(self, *options):
        """Starts four clients. Returns a function that ends them, and logs their `request`s."""
        stage = self._stage
        prefix = f"--log-prefix={stage.memory}/pgbench"
        command = [find("pgbench"), "-n", "-c4", "-R150", "-T60", "-l", prefix, *options]
        process = stage.start("load", *command)

        def finish():
            # pgbench takes this signal for the end of its time, and writes its log.
            stage.stop(process, signal.SIGALRM)
            for line in next(stage.memory.glob("pgbench.*")).read_text().splitlines():
                _, _, took_us, _, end_s, end_us, lag_us = map(int, line.split())
                end_ns = monotonic_ns(end_s * 10**9 + end_us * 1000)
                stage.span("request", end_ns - (took_us - lag_us) * 1000, end_ns)

        return finish
