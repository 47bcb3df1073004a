"""The first set that was staged without sight of the detectors."""

import os
import signal
import subprocess

from incidents.catalog import incident, over, under
from incidents.packages import PYMYSQL, find
from incidents.servers import distant_network, http_load, load
from incidents.stage import free_port

HEALTHY = under("request", "worst", 40)
ONE_CPU = ["taskset", "-c", max(os.sched_getaffinity(0))]


def haproxy(stage, upstream_port, settings="", rules=""):
    configuration = stage.write(
        "haproxy.cfg",
        f"""
        global
            maxconn 200
            {settings}
        listen web
            mode http
            bind 127.0.0.1:{stage.port}
            timeout connect 5s
            timeout client 30s
            timeout server 30s
            {rules}
            server app 127.0.0.1:{upstream_port}
        """,
    )
    return stage.serve("server", find("haproxy"), "-db", "-f", configuration)


def gunicorn(stage, actor, port, source, *options, prefix=()):
    application = ["--pythonpath", source.parent, f"{source.stem}:application"]
    command = [*prefix, "gunicorn", "-b", f"127.0.0.1:{port}", *options, *application]
    return stage.serve(actor, *command, "--worker-tmp-dir", stage.memory, port=port)


def lighttpd(stage, actor, port, settings=""):
    stage.write("index.html", "ok")
    configuration = stage.write(
        "lighttpd.conf",
        f"""
        server.bind = "127.0.0.1"
        server.port = {port}
        server.document-root = "{stage.folder}"
        server.max-keep-alive-requests = 60000
        {settings}
        """,
    )
    return stage.serve(actor, find("lighttpd"), "-D", "-f", configuration, port=port)


def memcached(stage):
    distant_network(stage)
    server = stage.serve("server", "memcached", "-u", "nobody", "-l", "127.0.0.1", "-p", stage.port)
    load(stage, "set cart 0 0 2\r\nok\r\n", "STORED\r\n", mode="distant")
    return server


def mariadb(stage):
    options = ["--no-defaults", f"--datadir={stage.folder}/data", "--innodb-log-file-size=8M"]
    options += ["--innodb-flush-log-at-trx-commit=2", "--skip-grant-tables", "--user=root"]
    (stage.folder / "data").mkdir()
    tables = stage.write(
        "tables.sql",
        """
        CREATE DATABASE shop;
        CREATE TABLE shop.stock (id INT PRIMARY KEY, amount INT) ENGINE = InnoDB;
        INSERT INTO shop.stock VALUES (1, 0), (2, 0);
        """,
    )
    stage.run(find("mariadbd"), *options, "--bootstrap", input=tables.read_text())
    address = ["--bind-address=127.0.0.1", f"--port={stage.port}", f"--socket={stage.folder}/sock"]
    stage.serve("server", find("mariadbd"), *options, *address)


@incident(
    "haproxy gunicorn",
    over("request", "median", 170),
    victim="server",
    culprit="upstream",
    cause="sleeping",
    worst="sleep",
)
def haproxy_slow_gunicorn(stage):
    """HAProxy is well. The workers behind it sleep for 180 ms in every request. The client is
    paced, and never waits."""
    port = free_port()
    gunicorn(stage, "upstream", port, stage.source("jobs.py"), "--workers=5")
    haproxy(stage, port)
    http_load(stage, connections=4, think_ms=30, mode="paced")
    stage.record(settle=1.5)


@incident(
    "memcached ip",
    over("request", "worst", 300),
    victim="server",
    culprit="profiler",
    cause="stopped",
    worst="stop",
)
def memcached_stopped(stage):
    """A tool stops memcached with a signal, for 350 ms at a time. The clients are distant."""
    stage.script("profiler", "jobs.py", "stopper", memcached(stage).pid, 350, 1100)
    stage.record()


@incident(
    f"mariadbd {PYMYSQL}",
    over("request", "worst", 550),
    victim="server",
    culprit="@holder",
    site="ha_index_read_map read_range_first get_next mysql_update",
    cause="sleeping",
    worst="request",
)
def mariadb_row_lock(stage):
    """A transaction locks the rows and then sleeps for 600 ms, inside the server. Three other
    connections update one of them."""
    mariadb(stage)
    for _ in range(3):
        stage.script("buyer", "jobs.py", "buyer", stage.port)
    stage.script("stocktaker", "jobs.py", "stocktaker", stage.port)
    stage.record()


@incident(
    "ruby", over("request", "median", 80), victim="server", culprit="@indexer", cause="running"
)
def ruby_vm_lock(stage):
    """Two threads compute. Request threads wait their turn for Ruby's global lock, which changes
    hands every 100 ms. The client is paced."""
    stage.serve("server", "ruby", stage.source("search.rb"), stage.port)
    http_load(stage, connections=4, mode="paced")
    stage.record(settle=2)


@incident(
    "rustc",
    over("wait", "worst", 200),
    victim="router",
    culprit="router/config-watch",
    stack="rebuild_routes",
    site="lookup_route",
    cause="running",
    worst="wait",
    total="wait",
)
def rust_rwlock_writer(stage):
    """A writer computes for 220 ms while it holds a RwLock. Six readers wait."""
    stage.program("router", "router.rs")
    stage.record(drain=0.3)


@incident(
    "node ip",
    over("request", "worst", 80),
    victim="server",
    culprit="@turn",
    stack="SyncProcessRunner",
    cause="child",
    worst="turn",
)
def node_waits_for_child(stage):
    """A handler runs gzip and waits for it on the event loop. The clients are distant."""
    distant_network(stage)
    stage.serve("server", "node", stage.source("thumbnails.js"), stage.port)
    http_load(stage, mode="distant")
    http_load(stage, "/convert", connections=1, think_ms=900, mode="distant", actor="convert")
    stage.record(drain=0.3)


@incident(
    "g++",
    over("wait", "total", 12000),
    victim="payments",
    culprit="collector",
    stack="sign_record",
    site="send_audit_record",
    cause="running",
    total="wait",
)
def full_datagram_socket(stage):
    """Four threads send audit records to a socket. Its reader computes for 12 ms on each."""
    stage.program("collector", "services.cc", "collector")
    stage.program("payments", "services.cc", "audit")
    stage.record(settle=1.5, drain=0.3)


@incident(
    "",
    over("wait", "worst", 600),
    victim="ingest",
    culprit="none archiver",
    site="sqlite3",
    worst="wait",
)
def sqlite_busy_backoff(stage):
    """A job locks an SQLite database for 700 ms at a time. A writer sleeps and tries again, for
    longer and longer. Nobody wakes it."""
    stage.script("ingest", "jobs.py", "ingest")
    stage.script("archiver", "jobs.py", "archiver")
    stage.record()


@incident(
    "g++",
    over("wait", "worst", 1500),
    victim="bank",
    kind="deadlock",
    site="transfer_funds",
    worst="wait",
    total="wait",
    alone=True,
)
def deadlock_of_three(stage):
    """Three threads that had been working each hold one std::mutex, and want the next one."""
    stage.program("bank", "services.cc", "ring")
    stage.record()


@incident(
    "g++",
    over("request", "median", 8),
    victim="quotes",
    culprit="transcoder",
    stack="encode_frame",
)
def short_waits_for_a_cpu(stage):
    """A service shares its one CPU with six busy threads, which have a higher priority. No wait
    is long, but every request has one."""
    program = stage.compile("services.cc")
    stage.start("transcoder", *ONE_CPU, stage.named("transcoder", program), "transcoder")
    stage.start("quotes", *ONE_CPU, "nice", "-n", 10, stage.named("quotes", program), "quotes")
    stage.record()


@incident("memcached ip", HEALTHY, healthy="server")
def healthy_memcached(stage):
    """Modest load on memcached, from distant clients."""
    memcached(stage)
    stage.record()


@incident("haproxy lighttpd", HEALTHY, healthy="server upstream")
def healthy_haproxy(stage):
    """HAProxy before lighttpd, with clients that think for 300 ms on open connections."""
    port = free_port()
    lighttpd(stage, "upstream", port)
    haproxy(stage, port)
    http_load(stage, "/index.html", connections=12, think_ms=300)
    stage.record()


@incident("mosquitto mosquitto_sub", HEALTHY, healthy="server subscriber dashboard publisher")
def healthy_subscribers(stage):
    """A sensor publishes every 400 ms through Mosquitto. Three subscribers hear it, and three
    hear nothing."""
    configuration = stage.write(
        "mqtt.conf", f"listener {stage.port} 127.0.0.1\nallow_anonymous true"
    )
    stage.serve("server", find("mosquitto"), "-c", configuration, stop=signal.SIGTERM)
    broker = ["-h", "127.0.0.1", "-p", stage.port, "-t"]
    for _ in range(3):
        stage.start("subscriber", "mosquitto_sub", *broker, "alarms")
        heard = stage.start("subscriber", "mosquitto_sub", *broker, "heat", stdout=subprocess.PIPE)
        stage.script("dashboard", "jobs.py", "dashboard", stdin=stage.enter_context(heard.stdout))
    readings = stage.script("sensor", "jobs.py", "sensor", stdout=subprocess.PIPE).stdout
    stage.start(
        "publisher", "mosquitto_pub", *broker, "heat", "-l", stdin=stage.enter_context(readings)
    )
    stage.record()


@incident("make", under("idle", "worst", 150), healthy="build")
def healthy_build(stage):
    """make runs two compilers at a time, each piped to its assembler."""
    source = stage.source("load.c")
    objects = " ".join(f"{number}.o" for number in range(8))
    rule = f"%.o: ; gcc -O2 -pipe -D_GNU_SOURCE -c -o $@ {source}"
    stage.write("Makefile", f"all: {objects}\n{rule}")
    stage.script("build", "repeat.py", "make -rsB -j2")
    stage.record()


@incident("javac", HEALTHY, healthy="mailer")
def healthy_idle_pool(stage):
    """A Java pool of 24 threads gets a small task from three timers."""
    stage.start("mailer", "java", "-cp", stage.compile("Mailer.java"), "Mailer")
    stage.record(settle=1.5)
