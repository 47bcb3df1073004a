"""The second set that was staged without sight of the detectors."""

import os
import shutil
import signal

from incidents.catalog import incident, over, under
from incidents.packages import PYMYSQL, find
from incidents.servers import distant_network, http_load, load
from incidents.sets.fresh1 import HEALTHY, haproxy, lighttpd, mariadb
from incidents.stage import PYTHON, free_port

PHP_FPM = "php-fpm8.2"


def apache(stage, settings=""):
    stage.write("index.html", "ok")
    modules = "mpm_event", "authz_core", "proxy", "proxy_fcgi"
    loads = (f"LoadModule {each}_module /usr/lib/apache2/modules/mod_{each}.so" for each in modules)
    common = f"""
        ServerName localhost
        Listen 127.0.0.1:{stage.port}
        User www-data
        Group www-data
        PidFile apache.pid
        ErrorLog error.log
        DocumentRoot {stage.folder}
        StartServers 2
        MinSpareThreads 5
        MaxKeepAliveRequests 0
        """
    configuration = stage.write("apache.conf", "\n".join([*loads, common, settings]))
    command = [find("apache2"), "-d", stage.folder, "-f", configuration, "-DFOREGROUND"]
    stage.serve("server", *command, stop=signal.SIGTERM)


def php_fpm(stage, source, workers, prefix=()):
    """Returns its port."""
    port = free_port()
    shutil.copy(source, stage.folder)
    (stage.folder / "sessions").mkdir()
    shutil.chown(stage.folder / "sessions", "www-data")
    configuration = stage.write(
        "fpm.conf",
        f"""
        error_log = {stage.folder}/fpm.log
        [shop]
        user = www-data
        listen = 127.0.0.1:{port}
        clear_env = no
        pm = static
        pm.max_children = {workers}
        """,
    )
    stage.serve("php", *prefix, find(PHP_FPM), "-F", "-n", "-y", configuration, port=port)
    return port


def lighttpd_before_php(stage, port):
    fastcgi = f'fastcgi.server = (".php" => (("host" => "127.0.0.1", "port" => {port})))'
    lighttpd(stage, "server", stage.port, f'server.modules = ("mod_fastcgi") {fastcgi}')


@incident(
    f"apache2 {PHP_FPM}",
    over("request", "median", 250),
    victim="server",
    culprit="php",
    cause="sleeping",
    worst="request",
)
def php_pool_exhausted(stage):
    """Apache passes twelve requests at a time to two PHP workers, which sleep for 60 ms in each.
    The client is paced."""
    port = php_fpm(stage, stage.source("shop.php"), workers=2)
    apache(stage, f"ProxyPass / fcgi://127.0.0.1:{port}{stage.folder}/")
    http_load(stage, "/shop.php?slow", connections=12, mode="paced")
    stage.record(drain=0.5)


@incident(
    f"lighttpd {PHP_FPM}",
    over("wait", "worst", 350),
    victim="php",
    culprit="@export",
    site="php_session",
    cause="running",
    worst="wait",
)
def php_session_lock(stage):
    """One request computes for 400 ms with its session open. The customer's other requests wait
    for the session's file lock, in other workers."""
    lighttpd_before_php(stage, php_fpm(stage, stage.source("shop.php"), workers=6))
    http_load(stage, "/shop.php?cart", connections=3, think_ms=20, mode="paced")
    http_load(
        stage, "/shop.php?export", connections=1, think_ms=900, mode="paced", actor="exporter"
    )
    stage.record(drain=0.5)


@incident(
    "apache2",
    over("request", "total", 15000),
    victim="server",
    culprit="server/log-shipper",
    site="apr_file_write ap_run_log_transaction",
    cause="sleeping",
)
def apache_piped_log(stage):
    """Apache's access log is a pipe to a program that reads 4 KB and sleeps for 150 ms. Workers
    block after each reply, and the next request on the connection waits."""
    shipper = f"{stage.named('log-shipper', PYTHON)} {stage.source('jobs.py')} log_shipper"
    apache(stage, f'CustomLog "|{shipper}" "%h %t %r {"-" * 400}"')
    http_load(stage, "/index.html", mode="paced")
    stage.record(settle=1.5, drain=0.4)


@incident(
    "beanstalkd",
    over("request", "worst", 60),
    victim="server",
    cause="io",
    innocent="load",
)
def beanstalkd_slow_disk(stage):
    """beanstalkd flushes each job to disk on its event loop, and its cgroup allows ten writes a
    second. The client is paced."""
    group = stage.cgroup("blkio" if os.path.isdir("/sys/fs/cgroup/blkio") else "io")
    server = ["beanstalkd", "-l", "127.0.0.1", "-p", stage.port, "-b", ".", "-f", 0, "-s", 100000]
    stage.serve("server", *group.prefix, *server)
    device = os.stat(stage.folder).st_dev
    device = f"{os.major(device)}:{os.minor(device)}"
    if group.version == 1:
        (group.directory / "blkio.throttle.write_iops_device").write_text(f"{device} 10")
    else:
        (group.directory / "io.max").write_text(f"{device} wiops=10")
    load(stage, "put 0 0 60 2\r\nok\r\n", "\r\n", connections=2, think_ms=150, mode="paced")
    stage.record(drain=0.5)


@incident(
    "node ip",
    over("pause", "worst", 120),
    victim="server",
    culprit="none server",
    cause="gc",
    worst="pause",
)
def node_gc(stage):
    """Node's heap is nearly full, so it collects all of it again and again. The clients are
    distant."""
    distant_network(stage)
    heap = ["--max-old-space-size=290", "--no-incremental-marking"]
    stage.serve("server", "node", *heap, stage.source("server.js"), stage.port, "gc")
    http_load(stage, mode="distant")
    stage.record(drain=0.8)


@incident(
    "haproxy lighttpd",
    over("request", "worst", 400),
    victim="server",
    culprit="none checkpointer",
    cause="stopped",
    worst="frozen",
    innocent="upstream load",
)
def haproxy_frozen(stage):
    """A tool freezes HAProxy's cgroup for 450 ms at a time, as pausing a container does. The
    client is paced."""
    port = free_port()
    lighttpd(stage, "upstream", port)
    is_v1 = os.path.isdir("/sys/fs/cgroup/freezer")
    group = stage.cgroup("freezer" if is_v1 else "cpu")
    group.add(haproxy(stage, port).pid)
    name, frozen, thawed = (
        ("freezer.state", "FROZEN", "THAWED") if is_v1 else ("cgroup.freeze", "1", "0")
    )
    stage.callback((group.directory / name).write_text, thawed)
    stage.script("checkpointer", "jobs.py", "checkpointer", group.directory / name, frozen, thawed)
    http_load(stage, "/index.html", mode="paced")
    stage.record()


@incident(
    "ip",
    over("request", "worst", 200),
    victim="gateway",
    culprit="resolver",
    site="resolve_host",
    worst="turn",
)
def loop_blocks_on_resolver(stage):
    """An event loop on poll() asks a resolver, and blocks for the 240 ms that the answer takes.
    The clients are distant."""
    distant_network(stage)
    port = free_port()
    stage.program("resolver", "services.c", "resolver", port)
    stage.serve(
        "gateway", stage.named("gateway", stage.compile("services.c")), "gateway", stage.port, port
    )
    http_load(stage, mode="distant")
    stage.record(drain=0.3)


@incident(
    "",
    over("wait", "worst", 200),
    victim="mixer",
    culprit="mixer/scanner-0 hog",
    site="next_track",
    worst="wait",
    total="wait",
)
def priority_inversion(stage):
    """A thread at nice 19 needs 9 ms of CPU under a mutex, and shares its CPU with a busy process.
    Three threads wait for the mutex, for far longer than that."""
    cpu = max(os.sched_getaffinity(0))
    stage.program("hog", "services.c", "hog", cpu)
    stage.program("mixer", "services.c", "mixer", cpu)
    stage.record(drain=1)


@incident(
    "javac",
    over("wait", "worst", 450),
    victim="billing",
    culprit="billing/rate-updater",
    cause="running",
    worst="wait",
    total="wait",
)
def java_try_lock(stage):
    """A thread computes for 500 ms under a ReentrantLock. Five try for it, 40 ms at a time."""
    stage.start("billing", "java", "-cp", stage.compile("Billing.java"), "Billing")
    stage.record(settle=2, drain=0.6)


@incident(
    "",
    over("wait", "worst", 2000),
    victim="runner",
    site="print_report run_job",
    worst="wait",
)
def child_fills_unread_pipe(stage):
    """A job runner waits for each child before it reads the output. One child writes more than the
    pipe holds, and both are stuck from then on."""
    stage.program("runner", "services.c", "runner")
    stage.record()


@incident("apache2 ip", HEALTHY, healthy="server")
def healthy_apache(stage):
    """Modest load on Apache, from distant clients. Most of its threads are idle."""
    distant_network(stage)
    apache(stage, 'CustomLog access.log "%h %t %r"')
    http_load(stage, "/index.html", think_ms=40, mode="distant")
    stage.record()


@incident(f"mariadbd {PYMYSQL}", HEALTHY, healthy="server")
def healthy_mariadb(stage):
    """Modest load on MariaDB."""
    mariadb(stage)
    for _ in range(3):
        stage.script("shopper", "jobs.py", "shopper", stage.port)
    stage.record()


@incident("node", HEALTHY, healthy="server poller")
def healthy_long_polls(stage):
    """Six clients block in long polls, which Node answers when an event comes, every 1.3 s. It
    answers other requests at once."""
    stage.serve("server", "node", stage.source("server.js"), stage.port, "polls")
    http_load(stage, "/poll", connections=6, think_ms=1, actor="poller")
    http_load(stage, connections=2, think_ms=50)
    stage.record()


@incident("bzip2", under("idle", "worst", 150), healthy="pipeline")
def healthy_pipeline(stage):
    """A shell pipeline runs at the pace of its slowest stage, which compresses."""
    stage.script("pipeline", "repeat.py", "seq 4000000 | tr 0-9 a-j | bzip2 | cksum")
    stage.record()


@incident("rustc", HEALTHY, healthy="workers")
def healthy_shared_channel(stage):
    """Six Rust workers share a channel under a mutex, which the next in line holds while it waits
    for work. A job comes every 120 ms."""
    stage.program("workers", "workers.rs")
    stage.record()
