"""The third set that was staged without sight of the detectors."""

import signal
import time

from incidents.catalog import incident, over, under
from incidents.packages import PYMYSQL
from incidents.servers import distant_network, http_load, load
from incidents.sets.fresh1 import HEALTHY, gunicorn, haproxy, lighttpd, mariadb
from incidents.sets.fresh2 import PHP_FPM, lighttpd_before_php, php_fpm
from incidents.stage import free_port


@incident(
    f"mariadbd {PYMYSQL}",
    over("request", "median", 4000),
    victim="server",
    site="MDL_",
    worst="request",
    total="request",
    innocent="reader",
)
def mariadb_table_locked(stage):
    """A dump locked a table before the recording, and sits idle. Four connections wait for the
    table throughout."""
    mariadb(stage)
    for _ in range(4):
        stage.script("reader", "jobs.py", "reader", stage.port)
    time.sleep(0.6)
    dumper = stage.script("dumper", "jobs.py", "dumper", stage.port)
    stage.record()
    stage.stop(dumper)
    time.sleep(0.3)


@incident(
    "perl",
    over("wait", "median", 100),
    victim="counter",
    culprit="counter",
    site="semop semtimedop Perl_do_semop",
    cause="sleeping",
    worst="wait",
    total="wait",
)
def perl_semaphore_convoy(stage):
    """Six processes queue on a System V semaphore. Each holder sleeps for 25 ms."""
    stage.start("counter", "perl", stage.source("counter.pl"), stop=signal.SIGTERM)
    stage.record(drain=0.3)


@incident(
    "javac",
    over("wait", "total", 15000),
    victim="orders",
    culprit="orders/db-writer",
    cause="sleeping",
    total="wait",
)
def java_full_queue(stage):
    """Four threads block on a full queue. Its one consumer sleeps for 30 ms on each order."""
    stage.start("orders", "java", "-cp", stage.compile("Orders.java"), "Orders")
    stage.record(settle=1.5, drain=0.3)


@incident(
    "rustc",
    over("wait", "worst", 300),
    victim="publisher",
    culprit="subscriber",
    stack="recompute_risk",
    site="publish_tick",
    cause="running",
    worst="wait",
)
def slow_tcp_subscriber(stage):
    """A subscriber computes for 900 ms at a time, and reads nothing meanwhile. The publisher fills
    the connection, and blocks."""
    publisher = stage.named("publisher", stage.compile("feed.rs"))
    stage.serve("publisher", publisher, "publisher", stage.port)
    stage.program("subscriber", "feed.rs", "subscriber", stage.port)
    stage.record(drain=1)


@incident(
    "haproxy lighttpd ip",
    over("request", "worst", 60),
    victim="server",
    culprit="server",
    stack="lua",
    cause="running",
    worst="search",
    innocent="upstream",
)
def haproxy_lua_pattern(stage):
    """For one path, a Lua rule matches a pattern that backtracks, on HAProxy's only thread. The
    clients are distant."""
    distant_network(stage)
    port = free_port()
    lighttpd(stage, "upstream", port)
    rule = stage.write(
        "rule.lua",
        """
        core.register_action("screen", {"http-req"}, function()
            string.find(string.rep("a", 450), ".-.-b")
        end)
        """,
    )
    screen = "http-request lua.screen if { query -m str search }"
    haproxy(stage, port, f"nbthread 1\nlua-load {rule}", screen)
    http_load(stage, "/index.html", mode="distant")
    http_load(
        stage, "/index.html?search", connections=1, think_ms=800, mode="distant", actor="search"
    )
    stage.record(drain=0.4)


@incident(
    "g++ ip",
    over("request", "worst", 25),
    victim="cache",
    culprit="cache",
    stack="start_snapshot",
    worst="fork",
)
def snapshot_fork(stage):
    """A cache of 3 GB forks on its event loop once a second. The clients are distant."""
    distant_network(stage)
    stage.serve("cache", stage.named("cache", stage.compile("services.cc")), "cache", stage.port)
    load(stage, "get\n", "ok\n", mode="distant")
    stage.record()


@incident(
    "g++",
    over("wait", "worst", 550),
    victim="store",
    culprit="none store/merger-0",
    site="append_row",
    worst="wait",
    total="wait",
)
def try_lock_backoff(stage):
    """A thread computes for 600 ms under a mutex. Four writers try the lock and sleep, twice as
    long each time, up to 30 ms. Nobody wakes them."""
    stage.program("store", "services.cc", "store")
    stage.record(drain=0.7)


@incident(
    "",
    over("wait", "worst", 2000),
    victim="scheduler",
    kind="deadlock",
    worst="wait",
    total="wait",
    alone=True,
)
def python_deadlock(stage):
    """Two Python threads that had been working take two locks in opposite orders. The main thread
    goes on."""
    stage.script("scheduler", "jobs.py", "scheduler")
    stage.record()


@incident("gunicorn", over("request", "p99", 60), victim="server", kind="throttling")
def gunicorn_quota(stage):
    """Three workers hash passwords, in a cgroup that allows 30% of one CPU. The client is paced."""
    group = stage.cgroup("cpu")
    gunicorn(stage, "server", stage.port, stage.source("jobs.py"), "-w3", prefix=group.prefix)
    time.sleep(0.7)
    group.set_quota(30_000)
    http_load(stage, "/login", connections=4, mode="paced")
    stage.record()


@incident(
    f"haproxy lighttpd {PHP_FPM}",
    over("request", "median", 100),
    victim="server",
    culprit="php",
    cause="running",
    innocent="load",
)
def slow_behind_two_proxies(stage):
    """HAProxy passes requests to lighttpd, and that to PHP, which computes for 150 ms on each. The
    client is paced."""
    lighttpd_before_php(stage, php_fpm(stage, stage.source("page.php"), workers=1))
    upstream, stage.port = stage.port, free_port()
    haproxy(stage, upstream)
    http_load(stage, "/page.php", connections=3, mode="paced")
    stage.record(drain=0.5)


@incident(f"lighttpd {PHP_FPM}", HEALTHY, healthy="server php")
def healthy_php(stage):
    """Modest load on lighttpd and eight PHP workers, most of which wait in accept()."""
    shop = stage.source("../fresh2/shop.php")
    lighttpd_before_php(stage, php_fpm(stage, shop, workers=8))
    http_load(stage, "/shop.php", connections=4, think_ms=60)
    stage.record()


@incident("beanstalkd", HEALTHY, healthy="server producer consumer")
def healthy_job_queue(stage):
    """Five consumers block until beanstalkd has a job for them. One comes every 250 ms."""
    stage.serve("server", "beanstalkd", "-l", "127.0.0.1", "-p", stage.port)
    for mode in "producer", *["consumer"] * 5:
        stage.script(mode, "jobs.py", mode, stage.port)
    stage.record()


@incident("go", HEALTHY, healthy="crawler")
def healthy_rate_limited(stage):
    """A Go program paces its own jobs with tickers, and collects its garbage often."""
    stage.program("crawler", "crawler.go")
    stage.record()


@incident("gunicorn ip", HEALTHY, healthy="server")
def healthy_gunicorn_threads(stage):
    """Modest load on two workers of four threads each, from distant clients."""
    distant_network(stage)
    gunicorn(stage, "server", stage.port, stage.source("jobs.py"), "-w2", "--threads=4")
    http_load(stage, think_ms=50, mode="distant")
    stage.record(settle=1.5)


@incident("", under("idle", "worst", 1200), healthy="watch")
def healthy_shell_watch(stage):
    """A script waits for `sleep`, in a command substitution and in a pipeline that follows a quiet
    log. It is idle for one second at a time, as it means to be."""
    stage.shell("watch", "touch app.log; tail -f app.log | grep --line-buffered 0 | cat")
    stage.script("watch", "repeat.py", 'echo "$(sleep 1; date +%N)" >>app.log')
    stage.record()
