"""The incidents that the detectors were written for."""

import re
import subprocess
import time

from incidents.catalog import incident, over, under
from incidents.packages import find
from incidents.servers import Postgres, http_load, load, nginx, redis, wrk
from incidents.stage import PYTHON, free_port
from support.live import wait_until

ROW_LOCK = "XactLockTableWait ProcSleep LockAcquire WaitOnLock LockTuple heap_acquire_tuplock"
LOCK_THE_ROW = "echo 'BEGIN; UPDATE pgbench_branches SET bbalance = 0;'"
HEALTHY = {"proof": under("request", "p99", 50), "healthy": "server"}
# wrk's figures include the warm-up, so its tail says nothing about the recording.
HEALTHY_BY_WRK = HEALTHY | {"proof": under("request", "median", 5)}


def psql_session(stage, postgres, script):
    """Feeds psql from a shell script, and casts its backend as `holder`."""
    session = stage.shell("session", f"{{ {script}; }} | PGAPPNAME=session {find('psql')} -Xq")
    stage.cast("holder", *wait_until(lambda: postgres.backends("session"), "psql to connect"))
    return session


def java_shop(stage, mode, *options):
    stage.serve(
        "server", "java", *options, "-cp", stage.compile("Shop.java"), "Shop", stage.port, mode
    )


def go_shop(stage, mode, *flags):
    stage.serve("server", stage.compile("shop.go", *flags), stage.port, mode)


def python_app(stage, mode, actor="server", port=None):
    port = port or stage.port
    stage.serve(actor, PYTHON, stage.source("app.py"), mode, port, port=port)


def redis_benchmark(stage):
    stage.start("load", "redis-benchmark", "-p", stage.port, "-c", 8, "-t", "get", "-l", "--csv")


@incident(
    "initdb",
    over("request", "worst", 1000),
    victim="server",
    culprit="holder session",
    site=ROW_LOCK,
    worst="request",
)
def pg_row_lock(stage):
    """A session updates the one branch row and idles in its transaction for 1.2 s, again and
    again. Every other backend queues on that row."""
    postgres = Postgres(stage, scale=1)
    finish = postgres.pgbench()
    script = f"while :; do sleep 1; {LOCK_THE_ROW}; sleep 1.2; echo 'COMMIT;'; done"
    psql_session(stage, postgres, script)
    stage.record()
    finish()


@incident(
    "initdb",
    over("request", "median", 4000),
    victim="server",
    culprit="none holder session",
    site=ROW_LOCK,
    worst="request",
    total="request",
)
def pg_row_lock_throughout(stage):
    """A session went idle in its transaction before the recording, and still holds the row at its
    end. No other transaction ends."""
    postgres = Postgres(stage, scale=1)
    finish = postgres.pgbench()
    session = psql_session(stage, postgres, f"sleep 0.5; {LOCK_THE_ROW}; sleep 60")
    stage.record(settle=1.5)
    stage.stop(session)
    finish()


@incident(
    "initdb fio",
    over("request", "worst", 40),
    beyond="objects",
    victim="server",
    site="fdatasync XLogFlush XLogWrite issue_xlog_fsync",
    cause="io",
    culprit="writer",
    object="pg_wal",
    resource="device",
)
def pg_fsync_behind_writer(stage):
    """fio floods the disk that holds the write-ahead log, so commits wait long in fdatasync."""
    finish = Postgres(stage, scale=4).pgbench("-N")
    job = "--name=backup --size=768M --bs=1M --rw=write --fsync=256 --time_based --runtime=60"
    stage.start("writer", "fio", *job.split())
    stage.record()
    finish()


@incident(
    "javac wrk",
    over("pause", "worst", 80),
    victim="server",
    culprit="none server",
    cause="gc",
    worst="pause",
)
def java_gc(stage):
    """The heap is too small for what lives in it. Long collections stop every request thread."""
    log = stage.memory / "safepoints"
    options = ["-Xms340m", "-Xmx340m", "-XX:+UseParallelGC", f"-Xlog:safepoint:{log}:timenanos"]
    java_shop(stage, "gc", *options)
    wrk(stage)
    stage.record(drain=0.5)
    for end_ns, took_ns in re.findall(r"\[(\d+)ns\].*Total: (\d+) ns", log.read_text()):
        stage.span("pause", int(end_ns) - int(took_ns), end_ns)


JAVA_MONITOR = {
    "proof": over("wait", "worst", 250),
    "victim": "server",
    "culprit": "server/reloader",
    "stack": "Shop.reloadInventory",
    "site": "Shop.checkStock",
    "cause": "sleeping",
    "worst": "wait",
}


@incident("javac wrk", **JAVA_MONITOR)
def java_monitor(stage):
    """A thread sleeps for 300 ms inside a monitor that every request needs."""
    java_shop(stage, "monitor", "-Xmx256m")
    wrk(stage)
    stage.record()


@incident("javac", **JAVA_MONITOR)
def java_monitor_blocking(stage):
    """As java-monitor, with a client that blocks in read()."""
    java_shop(stage, "monitor", "-Xmx256m")
    http_load(stage)
    stage.record()


GO_MUTEX = {
    "proof": over("request", "worst", 250),
    "victim": "server load",
    "culprit": "server",
    "worst": "hold",
}


@incident("go wrk", **GO_MUTEX, stack="fetchPrices refreshPrices")
def go_mutex(stage):
    """refreshPrices holds a sync.Mutex across a system call of 300 ms. Every handler needs it."""
    go_shop(stage, "mutex")
    wrk(stage)
    stage.record()


@incident("go", **GO_MUTEX, stack="fetchPrices refreshPrices")
def go_mutex_blocking(stage):
    """As go-mutex, with a client that blocks in read()."""
    go_shop(stage, "mutex")
    http_load(stage)
    stage.record()


@incident("go wrk", **GO_MUTEX, stack="fetchPrices")
def go_mutex_stripped(stage):
    """As go-mutex, without a symbol table."""
    go_shop(stage, "mutex", "-ldflags=-s -w")
    wrk(stage)
    stage.record()


@incident(
    "wrk",
    over("request", "median", 5),
    victim="server",
    culprit="@report",
    stack="build_report",
    cause="running",
)
def python_gil(stage):
    """One thread computes without pause. Request threads wait for the GIL, several times each."""
    python_app(stage, "gil")
    wrk(stage)
    stage.record()


@incident(
    "wrk",
    over("request", "worst", 250),
    victim="server",
    culprit="server",
    stack="load_profile_sync",
    cause="sleeping",
    worst="turn",
)
def python_asyncio(stage):
    """A handler sleeps for 300 ms on the event loop, so every connection stalls."""
    python_app(stage, "loop")
    wrk(stage)
    stage.record()


@incident(
    "node wrk",
    over("request", "worst", 50),
    victim="server",
    culprit="@turn",
    stack="renderReport",
    cause="running",
    worst="turn",
)
def node_cpu_handler(stage):
    """Every 600th request computes on the event loop, so every connection stalls."""
    stage.serve("server", "node", stage.source("api.js"), stage.port, "cpu")
    wrk(stage)
    stage.record()


@incident(
    "nginx wrk",
    over("request", "median", 240),
    victim="server",
    culprit="upstream",
    cause="sleeping",
    worst="sleep",
)
def nginx_slow_upstream(stage):
    """nginx is well. Its upstream sleeps for 250 ms in every request."""
    port = free_port()
    python_app(stage, "upstream", actor="upstream", port=port)
    nginx(stage, f"proxy_pass http://127.0.0.1:{port};")
    wrk(stage)
    stage.record()


@incident(
    "",
    over("request", "median", 0.5),
    beyond="objects",
    victim="catalog",
    site="lookup_record",
    cause="io",
    resource="memory_limit",
)
def memcg_thrash(stage):
    """A service maps 300 MB in a cgroup that allows it 32 MB. Most reads are major faults."""
    stage.run("dd", "if=/dev/zero", "of=catalog.db", "bs=1M", "count=300", "oflag=direct")
    group = stage.cgroup("memory")
    group.set_memory_limit(32 << 20)
    stage.resource = {"cgroup": group.name, "limit_bytes": 32 << 20}
    catalog = stage.named("catalog", stage.compile("stalls.c"))
    stage.start("catalog", *group.prefix, catalog, "mmap", "catalog.db")
    stage.record(settle=2)


@incident(
    "redis-server",
    over("keys", "worst", 50),
    victim="server",
    culprit="server",
    stack="keysCommand",
    worst="keys",
)
def redis_keys(stage):
    """Once a second, a client has Redis match a million keys."""
    stage.run(*redis(stage), "debug", "populate", 1_000_000)
    redis_benchmark(stage)
    load(stage, "KEYS *nothing*\r\n", "\r\n", connections=1, think_ms=1000, actor="keys")
    stage.record()


@incident(
    "redis-server",
    over("fork", "worst", 5),
    victim="server",
    culprit="server",
    stack="fork Fork copy_page_range rdbSaveBackground bgsaveCommand",
    worst="fork",
)
def redis_bgsave(stage):
    """A server of 900 MB forks to save, and serves nobody while its page tables are copied."""
    stage.run(*redis(stage), "debug", "populate", 700_000, "key", 1000)
    redis_benchmark(stage)
    stage.script("saver", "app.py", "saver", stage.port)
    stage.record()


@incident(
    "",
    over("wait", "median", 10),
    victim="sessions",
    culprit="sessions",
    stack="rehash_sessions",
    site="update_session",
    worst="wait",
    total="wait",
)
def mutex_convoy(stage):
    """24 workers take one mutex, and each computes for 2 ms while it holds it."""
    stage.program("sessions", "stalls.c", "convoy")
    stage.record(drain=0.3)


@incident(
    "",
    over("wait", "median", 250),
    victim="gateway",
    culprit="gateway/pool-*",
    stack="query_database",
    site="submit_and_wait",
    worst="wait",
    total="wait",
)
def pool_exhausted(stage):
    """16 request threads share a pool of two, which are always in a query of 40 ms."""
    stage.program("gateway", "stalls.c", "pool")
    stage.record(drain=0.4)


@incident(
    "",
    over("wait", "worst", 900),
    victim="index",
    culprit="index/janitor-0",
    stack="compact_index",
    site="read_index",
    worst="wait",
)
def timed_lock(stage):
    """A thread holds a mutex for 950 ms. Another tries for it 100 ms at a time."""
    stage.program("index", "stalls.c", "timed")
    stage.record()


@incident(
    "",
    over("wait", "worst", 1000),
    victim="ledger",
    kind="deadlock",
    site="debit credit",
    worst="wait",
    total="wait",
    alone=True,
)
def deadlock(stage):
    """Two threads take two mutexes in opposite orders, early in the recording."""
    stage.program("ledger", "stalls.c", "deadlock")
    stage.record()


@incident(
    "",
    over("wait", "worst", 600),
    victim="orders",
    culprit="@backup",
    object="orders.lock",
    worst="wait",
)
def file_lock(stage):
    """A backup job locks a file for 700 ms at a time. A service locks it for each request."""
    stage.named("backup", "flock")
    stage.script("orders", "app.py", "orders")
    job = 'echo backup $$ 1 1 >>"$SPANS"; exec ./backup orders.lock sleep 0.7'
    stage.shell("cron", f"while sleep 0.8; do sh -c '{job}'; done")
    stage.record()


@incident(
    "",
    over("second", "worst", 2000),
    beyond="objects",
    victim="second timeout",
    culprit="backup",
    object="orders.lock",
    innocent="timeout @first",
)
def file_lock_waiter_killed(stage):
    """A backup job locks a file throughout. timeout kills one waiter, and another that queued
    behind it gives up. None of the three ever holds the lock."""
    backup, first, second = (stage.named(name, "flock") for name in ("backup", "first", "second"))
    stage.start("backup", backup, "orders.lock", "sleep", 60)
    first_waits = f'echo first $$ 1 1 >>"$SPANS"; exec {first} orders.lock true'
    stage.shell("timeout", f"sleep 2; exec timeout 1.5 sh -c '{first_waits}'")
    start_ns = time.monotonic_ns() + 2.3e9
    waiter = stage.shell("second", f"sleep 2.3; exec {second} -w 2.5 orders.lock true")
    stage.record()
    if waiter.poll() == 1:
        stage.span("second", start_ns, start_ns + 2.5e9)


@incident(
    "",
    over("wait", "total", 3000),
    victim="api",
    culprit="shipper",
    site="write_log",
    cause="sleeping",
    worst="wait",
    total="wait",
)
def full_log_pipe(stage):
    """A service logs to a pipe, whose reader takes 16 KB and then sleeps for 200 ms."""
    api = stage.program("api", "stalls.c", "logger", stdout=subprocess.PIPE)
    with api.stdout:
        stage.script("shipper", "app.py", "shipper", stdin=api.stdout)
    stage.record(drain=0.3)


@incident("redis-server", over("throttled", "total", 500), victim="server", kind="throttling")
def cpu_quota(stage):
    """Redis may run for 20 ms in every 100 ms, and its clients want more."""
    group = stage.cgroup("cpu")
    group.set_quota(20_000)
    redis(stage, group.prefix)
    redis_benchmark(stage)
    stage.record()
    stage.figures("throttled", total_ns=group.cpu_stat()["throttled_ns"])


@incident("redis-server", **HEALTHY)
def healthy_redis(stage):
    """Modest load on Redis."""
    client = redis(stage)
    for number in 1, 2, 3:
        stage.start("counter", *client, "-r", -1, "-i", number / 1000, "incr", number)
    load(stage, "PING\r\n", "\r\n", connections=1)
    stage.record()


@incident("initdb", **HEALTHY)
def healthy_pg(stage):
    """Modest load on PostgreSQL."""
    finish = Postgres(stage, scale=4).pgbench("-N")
    stage.record()
    finish()


@incident("nginx wrk", **HEALTHY_BY_WRK)
def healthy_nginx(stage):
    """Modest load on nginx."""
    stage.write("index.html", "ok")
    nginx(stage, f"root {stage.folder};")
    wrk(stage)
    stage.record()


@incident("javac wrk", **HEALTHY_BY_WRK)
def healthy_java(stage):
    """Modest load on a Java server."""
    java_shop(stage, "healthy", "-Xmx256m")
    wrk(stage)
    stage.record()


@incident("go wrk", **HEALTHY_BY_WRK)
def healthy_go(stage):
    """Modest load on a Go server."""
    go_shop(stage, "healthy")
    wrk(stage)
    stage.record()


@incident("node wrk", **HEALTHY_BY_WRK)
def healthy_node(stage):
    """Modest load on a Node server."""
    stage.serve("server", "node", stage.source("api.js"), stage.port, "healthy")
    wrk(stage)
    stage.record()
