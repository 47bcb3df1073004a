"""Incidents whose answer is an object, staged without sight of the code that names them."""

import signal
import subprocess

from incidents.catalog import incident, over, under
from incidents.packages import find
from incidents.servers import http_load, load
from incidents.spans import read_spans
from incidents.stage import free_port
from support.live import wait_until

HEALTHY = under("request", "worst", 40)


def job(stage, actor, *arguments, **options):
    return stage.program(actor, "services.c", *arguments, **options)


def stuck_job(stage, actor, *arguments):
    """Its span has no end, which is true only if the process is still there afterwards."""
    process = job(stage, actor, *arguments)

    @stage.after_recording
    def is_still_stuck():
        assert process.poll() is None, f"{actor} did not stay stuck"


def holder(stage, actor, how, record):
    """Returns once the kernel lists the lock."""
    process = job(stage, actor, how, record)
    table = stage.folder / "seats.tbl"

    def is_listed():
        with open("/proc/locks") as locks:
            return table.exists() and f":{table.stat().st_ino} {record * 100} " in locks.read()

    wait_until(is_listed, f"{actor}'s lock")
    return process


def http_server(stage, actor, delay_ms):
    port = stage.facts[actor] = free_port()
    program = stage.named(actor, stage.compile("services.c"))
    stage.serve(actor, program, "http_server", port, delay_ms, port=port)
    return port


def lighttpd_proxy(stage, search_delay_ms):
    def route(path, port):
        return f'"{path}" => (("host" => "127.0.0.1", "port" => {port}))'

    search = route("/search", http_server(stage, "search", search_delay_ms))
    assets = route("/assets", http_server(stage, "assets", 0))
    configuration = stage.write(
        "lighttpd.conf",
        f"""
        server.modules = ("mod_proxy")
        server.bind = "127.0.0.1"
        server.port = {stage.port}
        server.document-root = "{stage.folder}"
        server.max-keep-alive-requests = 60000
        proxy.server = ({search}, {assets})
        """,
    )
    stage.serve("server", find("lighttpd"), "-D", "-f", configuration)
    http_load(stage, "/search", connections=3, think_ms=60, mode="paced")
    http_load(stage, "/assets", connections=1, think_ms=500, mode="paced", actor="browser")


@incident(
    "",
    over("wait", "worst", 350),
    beyond="objects",
    victim="rating",
    culprit="rating/reload-0",
    object="tariff_lock",
    stack="publish_tariffs",
    site="rate_calls",
    cause="sleeping",
    worst="wait",
)
def global_recursive_mutex(stage):
    """A thread parses without a lock, then sleeps for 400 ms with the recursive mutex tariff_lock.
    Four threads wait for it, and also take another global mutex that is never held for long."""
    job(stage, "rating", "rating")
    stage.record(drain=0.5)


@incident(
    "",
    over("wait", "worst", 4000),
    beyond="objects",
    victim="host",
    kind="deadlock",
    object="registry_lock thread",
    site="unload_plugins unregister_plugin",
    worst="wait",
    alone=True,
)
def old_cycle_through_a_join(stage):
    """Since before the recording, the main thread holds registry_lock and joins a thread that
    wants it."""
    stuck_job(stage, "host", "unload_plugins")
    stage.record()


@incident(
    "",
    over("wait", "worst", 2000),
    beyond="objects",
    victim="booking",
    culprit="audit",
    object="seats.tbl",
    site="update_record",
    worst="wait",
    innocent="before after",
)
def posix_range_held_by_a_sleeper(stage):
    """Three processes each took a POSIX lock on one record of a file, and never run again. A
    service comes to need the record that the second, audit, has."""
    for actor, record in ("before", 6), ("audit", 7), ("after", 8):
        holder(stage, actor, "hold_posix", record)
    stuck_job(stage, "booking", "reserve_seats", 7)
    stage.record()


@incident(
    "",
    over("wait", "worst", 4000),
    beyond="objects",
    victim="migrate",
    culprit="export",
    object="seats.tbl",
    site="migrate_record",
    worst="wait",
    innocent="viewer",
)
def ofd_lock_held_by_a_stopped_reader(stage):
    """An export took a shared OFD lock and was stopped. A writer has waited for it since before
    the recording. A viewer has such a lock on another record."""
    holder(stage, "viewer", "hold_ofd", 2)
    holder(stage, "export", "hold_ofd", 3).send_signal(signal.SIGSTOP)
    stuck_job(stage, "migrate", "migrate_record", 3)
    stage.record()


@incident(
    "memcached",
    over("silence", "worst", 1000),
    beyond="objects",
    victim="server",
    culprit="logger",
    object="pipe",
    innocent="load",
)
def memcached_log_never_read(stage):
    """memcached logs each command to a pipe whose reader never reads. The pipe fills, and no
    client is answered again."""
    logger = stage.start("logger", stage.named("logger", "sleep"), 600, stdin=subprocess.PIPE)
    with logger.stdin as pipe:
        options = ["-u", "nobody", "-l", "127.0.0.1", "-p", stage.port, "-t", 1, "-vv"]
        stage.serve("server", "memcached", *options, stderr=pipe)
    load(stage, f"set {'cart' * 6} 0 0 2\r\nok\r\n", "STORED\r\n", mode="paced")
    stage.record()
    stage.span("silence", max(span.end_ns for span in read_spans(stage.memory / "spans")), 0)


@incident(
    "",
    over("wait", "worst", 2000),
    beyond="objects",
    victim="login",
    culprit="agent",
    object="agent.sock",
    site="ask_for_signature",
    worst="wait",
)
def unix_peer_never_answers(stage):
    """An agent accepted a connection on agent.sock before the recording, and never runs again.
    Its client sends a request and waits for the reply."""
    job(stage, "agent", "hung_agent")
    stuck_job(stage, "login", "log_in_once")
    stage.record()


@incident(
    "",
    over("wait", "median", 200),
    beyond="objects",
    victim="dispatch",
    culprit="geocoder",
    object=":{geocoder}",
    stack="search_addresses",
    site="call_service",
    cause="sleeping",
    worst="wait",
    innocent="fleet",
)
def slow_one_of_two_tcp_peers(stage):
    """Threads call two local services in turn, from one function, on new connections that reuse
    descriptors. The geocoder sleeps for 220 ms in each call; fleet answers at once."""
    ports = http_server(stage, "fleet", 0), http_server(stage, "geocoder", 220)
    job(stage, "dispatch", "dispatch", *ports)
    stage.record(drain=0.3)


@incident(
    "lighttpd",
    over("request", "median", 280),
    beyond="objects",
    victim="server",
    culprit="search",
    object=":{search}",
    stack="search_addresses",
    cause="sleeping",
    innocent="assets load browser",
)
def lighttpd_slow_one_of_two_upstreams(stage):
    """lighttpd waits in epoll for its upstream search, which sleeps for 300 ms in each request.
    Its other upstream is quick, and the clients are paced."""
    lighttpd_proxy(stage, 300)
    stage.record()


@incident(
    "",
    over("wait", "worst", 280),
    beyond="objects",
    victim="statements",
    culprit="@typeset",
    object="child",
    stack="lay_out_pages",
    site="print_statement",
    worst="wait",
    innocent="@watchdog",
)
def waits_for_one_of_two_children(stage):
    """A service's loop forks a child that computes for 300 ms, and waits for it. It has another
    child, which is idle."""
    job(stage, "statements", "statements")
    stage.record(drain=0.4)


@incident(
    "",
    over("wait", "worst", 230),
    beyond="objects",
    victim="relay",
    culprit="resolver",
    object=":{resolver}",
    stack="scan_zone",
    site="resolve_host",
    worst="wait",
)
def slow_udp_resolver(stage):
    """A mail relay asks a local resolver over UDP. Every tenth answer takes 250 ms to compute."""
    port = stage.facts["resolver"] = free_port()
    job(stage, "resolver", "resolver", port)
    job(stage, "relay", "relay", port)
    stage.record(drain=0.3)


@incident("lighttpd", HEALTHY, healthy="server search assets")
def healthy_lighttpd_proxy(stage):
    """lighttpd before two quick upstreams. It waits in epoll, for its clients."""
    lighttpd_proxy(stage, 0)
    stage.record()


@incident("", HEALTHY, healthy="booking audit viewer")
def healthy_disjoint_ranges(stage):
    """Two sleepers hold locks on a file throughout. Three services lock other records of it."""
    holder(stage, "audit", "hold_posix", 7)
    holder(stage, "viewer", "hold_ofd", 3)
    for record in 2, 4, 8:
        job(stage, "booking", "update_own_record", record)
    stage.record()


@incident("", HEALTHY, healthy="supervisor agent logger")
def healthy_supervised_worker(stage):
    """A supervisor waits for its child throughout. Every 700 ms the child calls an agent on a Unix
    socket and logs to a pipe, so both of those wait long for work."""
    job(stage, "agent", "working_agent")
    logger = stage.start("logger", stage.named("logger", "cat"), stdin=subprocess.PIPE)
    with logger.stdin as pipe:
        job(stage, "supervisor", "supervise", stdout=pipe)
    stage.record()
