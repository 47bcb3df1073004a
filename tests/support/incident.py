"""A synthetic incident for the tests of sharing. Every 10 ms a frontend calls a backend, which
once waits 80 ms for a mutex that a sleeping janitor holds. On the other CPU, a batch job uses up
its quota in each period."""

from support.programs import BUILD, run
from support.trace import MS, SECOND, US

FRONTEND, BACKEND, JANITOR, BATCH, KWORKER = 101, 102, 103, 104, 7
STALL_NS = 600 * MS
END_NS = 2 * SECOND
LIBC = "/usr/lib/libc.so.6"


def _stacks(kernel, *user, app):
    functions = [f"{user[0]}@{LIBC}", *(f"{name}@{app}" for name in (*user[1:], "main"))]
    return {"kernel_stack": ["schedule!scheduler", kernel], "user_stack": functions}


def _request(trace, start, stalls, prefix):
    app = f"/srv/{prefix}shop/{prefix}server"
    serve = _stacks("pipe_read", "read", f"{prefix}serve", app=app)
    trace.event(start - 2 * US, 0, "irq_entry", irq=24, name="eth0-rx")
    trace.waking(start, 0, FRONTEND)
    trace.event(start + 2 * US, 0, "irq_exit", irq=24)
    trace.switch(start + 10 * US, 0, 0, FRONTEND)
    trace.waking(start + 100 * US, 0, BACKEND, FRONTEND)
    call = _stacks("pipe_read", "read", f"{prefix}call_backend", app=app)
    trace.switch(start + 110 * US, 0, FRONTEND, BACKEND, **call)
    if stalls:
        lookup = ("__lll_lock_wait", f"{prefix}lookup_index")
        trace.switch(start + 150 * US, 0, BACKEND, 0, **_stacks("futex_wait", *lookup, app=app))
        start += 80 * MS
        trace.waking(start, 0, JANITOR, flags="timer")
        trace.switch(start + 10 * US, 0, 0, JANITOR)
        trace.waking(start + 100 * US, 0, BACKEND, JANITOR)
        trace.switch(start + 110 * US, 0, JANITOR, BACKEND, **serve)
    trace.waking(start + 200 * US, 0, FRONTEND, BACKEND)
    trace.switch(start + 210 * US, 0, BACKEND, FRONTEND, **serve)
    loop = _stacks("ep_poll", "epoll_wait", f"{prefix}event_loop", app=app)
    trace.switch(start + 300 * US, 0, FRONTEND, 0, **loop)


def _batch(trace, cgroup):
    trace.event(-1, None, "attributes", tid=BATCH, priority=120, affinity="1", cgroup=cgroup)
    trace.event(-1, None, "cgroup", path=cgroup, quota_ns=60 * MS, period_ns=100 * MS)
    for start in range(0, END_NS, 100 * MS):
        trace.event(start + MS, 1, "refill", cgroup=cgroup)
        trace.switch(start + MS + 20 * US, 1, 0, BATCH)
        trace.switch(start + 61 * MS, 1, BATCH, 0, "R", flags="preempt|throttled")


def add_incident(trace, prefix=""):
    """Every name that is not the kernel's or the C library's starts with the prefix."""
    app = f"/srv/{prefix}shop/{prefix}server"
    compact = ("clock_nanosleep", f"{prefix}x_sleep_ms", f"{prefix}compact_index")
    trace.cpus(0, 1)
    trace.thread(FRONTEND, f"{prefix}frontend")
    trace.thread(BACKEND, f"{prefix}backend")
    trace.thread(JANITOR, f"{prefix}janitor")
    trace.thread(BATCH, f"{prefix}batch", state="R", cpu=1)
    trace.thread(KWORKER, "kworker/0:1", state="I", flags="kernel")
    _batch(trace, f"/{prefix}jobs/{prefix}nightly")
    for start in range(10 * MS, END_NS, 10 * MS):
        if not STALL_NS < start <= STALL_NS + 80 * MS:
            _request(trace, start, start == STALL_NS, prefix)
    trace.waking(STALL_NS - 2 * MS, 0, JANITOR, flags="timer")
    trace.switch(STALL_NS - 2 * MS + 10 * US, 0, 0, JANITOR)
    trace.switch(STALL_NS - MS, 0, JANITOR, 0, **_stacks("do_nanosleep", *compact, app=app))
    return trace


def generate(path, **settings):
    """A large random trace, from tests/bench/gentrace."""
    words = (f"{key}={value}" for key, value in settings.items())
    run(BUILD / "tests/bench/gentrace", path, *words, timeout=1800)
    return path


def unpacked(path):
    """A trace's bytes, both as they are and decompressed."""
    return path.read_bytes() + run("zstd", "-dc", path, binary=True).stdout
