"""Incidents whose answer is a function in Python, Java, Go or JavaScript, staged without sight of
the code that names them. No runtime is given a flag."""

from incidents.catalog import incident, over, under
from incidents.servers import http_load, load
from support.live import wait_until

HEALTHY = under("request", "worst", 40)


def catalog(stage, mode):
    stage.start("catalog", "java", "-cp", stage.compile("Catalog.java"), "Catalog", mode)
    wait_until((stage.folder / "started").exists, "Java to start")


def stripped_accounts(stage):
    return stage.compile("accounts.go", "-ldflags=-s -w")


def portal(stage, slow_path=None):
    stage.serve("server", "node", stage.source("portal.js"), stage.port)
    http_load(stage, connections=4, think_ms=25)
    if slow_path:
        http_load(stage, slow_path, connections=1, think_ms=800, actor="customer")


@incident(
    "",
    over("wait", "worst", 100),
    beyond="frames",
    victim="shop",
    culprit="@match",
    stack="validate_coupon",
    cause="running",
)
def python_regex_keeps_the_gil(stage):
    """A regular expression in validate_coupon backtracks, and does not let go of the GIL. Three
    other threads cannot return from their short sleeps."""
    stage.script("shop", "shop.py", "coupons")
    stage.record(drain=0.5)


@incident(
    "",
    over("wait", "worst", 300),
    beyond="frames",
    victim="shop",
    culprit="@page",
    stack="page_operator",
    site="record_sale",
    cause="sleeping",
    worst="wait",
)
def python_slow_log_handler(stage):
    """For each error, a logging handler sleeps for 350 ms in page_operator, with the handler's
    lock. Threads that log in record_sale wait."""
    stage.script("shop", "shop.py", "sales")
    stage.record(drain=0.4)


@incident(
    "javac",
    over("wait", "worst", 260),
    beyond="frames",
    victim="catalog",
    culprit="catalog/indexer-0",
    stack="rankProducts",
    site="findProduct",
    cause="running",
    worst="wait",
)
def java_write_lock_over_arithmetic(stage):
    """rankProducts computes with BigInteger for 300 ms under the write side of a
    ReentrantReadWriteLock. Four readers wait in findProduct."""
    catalog(stage, "index")
    stage.record(settle=2, drain=0.4)


@incident(
    "javac",
    over("wait", "worst", 300),
    beyond="frames",
    victim="catalog",
    culprit="catalog/uploader-0",
    stack="uploadBatch",
    site="publishEvent",
    cause="sleeping",
    worst="wait",
)
def java_full_blocking_queue(stage):
    """The consumer of an ArrayBlockingQueue sleeps for 400 ms in uploadBatch. The queue fills, and
    four producers wait in publishEvent. At other times the consumer waits for them."""
    catalog(stage, "events")
    stage.record(settle=2, drain=0.5)


@incident(
    "go",
    over("wait", "worst", 340),
    beyond="frames",
    victim="accounts",
    culprit="rotate",
    site="main.appendEntry",
    cause="sleeping",
    worst="wait",
)
def stripped_go_waits_in_flock(stage):
    """A stripped Go service waits in appendEntry for a file that a job locks for 400 ms."""
    stage.start("accounts", stripped_accounts(stage), "journal")
    stage.script("rotate", "shop.py", "rotate_journal")
    stage.record(drain=0.5)


@incident(
    "go",
    over("request", "worst", 230),
    beyond="frames",
    victim="load server",
    culprit="server",
    stack="main.stretchPassword",
    cause="running",
    worst="request",
)
def stripped_go_hashes_a_password(stage):
    """For every 25th request, a stripped Go server hashes for 250 ms in stretchPassword. Its
    client waits."""
    stage.serve("server", stripped_accounts(stage), stage.port)
    load(stage, "login\n", "ok\n", connections=1, think_ms=20)
    stage.record(drain=0.3)


@incident(
    "node",
    over("request", "worst", 230),
    beyond="frames",
    victim="server load",
    culprit="server",
    stack="deriveSessionKey",
    cause="running",
)
def node_sync_key_derivation(stage):
    """deriveSessionKey calls pbkdf2Sync for 280 ms on the event loop. Every connection stalls."""
    portal(stage, "/session")
    stage.record(settle=1.5, drain=0.3)


@incident(
    "node",
    over("request", "worst", 270),
    beyond="frames",
    victim="server load",
    culprit="server",
    stack="totalLineItems",
    cause="running",
)
def node_loop_waits_for_a_worker(stage):
    """The event loop blocks in Atomics.wait while a worker thread computes for 320 ms in
    totalLineItems. Every connection stalls."""
    portal(stage, "/invoice")
    stage.record(settle=1.5, drain=0.4)


@incident("", HEALTHY, healthy="shop")
def healthy_python_empty_queues(stage):
    """Python threads wait on an empty queue.Queue, and in an idle pool. An order comes every
    300 ms."""
    stage.script("shop", "shop.py", "receipts")
    stage.record()


@incident("node", HEALTHY, healthy="server")
def healthy_node_idle_worker(stage):
    """Modest load on a Node server, whose worker thread is in Atomics.wait throughout."""
    portal(stage)
    stage.record(settle=2)
