"""Small schedules with one known cause, for the tests of `rep why`, `summary` and `diff`."""

from support.trace import MS, US

PIPE_READ = ["__schedule!scheduler", "pipe_read", "__x64_sys_read", "do_syscall_64"]
FUTEX = ["__schedule!scheduler", "futex_wait", "__x64_sys_futex", "do_syscall_64"]
NANOSLEEP = ["do_nanosleep!scheduler", "__x64_sys_clock_nanosleep", "do_syscall_64"]
EPOLL = ["__schedule!scheduler", "ep_poll", "__x64_sys_epoll_wait", "do_syscall_64"]
FSYNC = ["io_schedule!scheduler", "folio_wait_bit", "__x64_sys_fsync", "do_syscall_64"]


def at(kernel, *user):
    """The stacks of a wait; `user` is what lies between libc and main."""
    return {"kernel_stack": kernel, "user_stack": ["syscall@libc.so.6", *user, "main"]}


class Stage:
    """A trace in which each thread has a CPU of its own, unless it is placed."""

    def __init__(self, trace, *names, first_tid=100):
        self.trace, self.tids, self.cpus, self.first_tid = trace, {}, {}, first_tid
        for name in names:
            self.add(name)

    def add(self, name, cpu=None, **fields):
        if cpu is None:
            cpu = len(set(self.cpus.values()))
            self.trace.cpus(cpu)
        self.tids[name], self.cpus[name] = self.first_tid + len(self.tids), cpu
        self.trace.thread(self.tids[name], name, cpu=cpu, **fields)

    def attributes(self, name, **fields):
        self.trace.event(-1, None, "attributes", tid=self.tids[name], **{"priority": 120, **fields})

    def wake(self, time_ns, name, by=None, **fields):
        """By a thread; else by an interrupt on its own CPU."""
        cpu = self.cpus[name]
        waker = {"waker_tid": self.tids[by]} if by else {}
        self.trace.waking(
            time_ns, self.cpus[by or name], self.tids[name], target_cpu=cpu, **waker, **fields
        )

    def run(self, time_ns, name, by=None, **fields):
        """Wakes it, and switches to it from idle at once."""
        self.wake(time_ns, name, by, **fields)
        self.trace.switch(time_ns + 1, self.cpus[name], 0, self.tids[name])

    def process(self, *names, **fields):
        """Threads of one process, which has the first one's name."""
        tgid = self.first_tid + len(self.tids)
        for name in names:
            self.add(name, tgid=tgid, **fields)

    def nap(self, start_ns, end_ns, name, *user):
        """A sleep by choice, of a thread that is running."""
        self.sleep(start_ns, name, **at(NANOSLEEP, *user))
        self.alarm(end_ns, name)

    def alarm(self, time_ns, name):
        self.run(time_ns, name, flags="timer")

    def sleep(self, time_ns, name, then=None, **fields):
        next_tid = self.tids[then] if then else 0
        self.trace.switch(time_ns, self.cpus[name], self.tids[name], next_tid, **fields)

    def packet(self, time_ns, name, sender):
        """Wakes it from the softirq that the sender's own write raised."""
        cpu = self.cpus[sender]
        self.trace.event(time_ns - 3, cpu, "softirq_raise", vector=3, context="task")
        self.trace.event(time_ns - 2, cpu, "softirq_entry", vector=3)
        self.run(time_ns, name, sender, context="softirq")
        self.trace.event(time_ns + 2, cpu, "softirq_exit", vector=3)


def chain(stage, stalls=(10,), requests=20, stall_ns=80 * MS):
    """frontend asks backend every 5 ms; some requests meet janitor's mutex. Returns the end."""
    for name in ("frontend", "backend", "janitor"):
        stage.add(name)
    now = MS
    for request in range(requests):
        if request in stalls:
            stage.alarm(now - 500 * US, "janitor")
            stage.sleep(now - 400 * US, "janitor", **at(NANOSLEEP, "sleep_ms", "compact_index"))
        stage.alarm(now, "frontend")
        stage.run(now + 10 * US, "backend", by="frontend")
        stage.sleep(now + 20 * US, "frontend", **at(PIPE_READ, "call_backend"))
        if request in stalls:
            lock = at(FUTEX, "pthread_mutex_lock@libc.so.6", "lookup_index")
            stage.sleep(now + 30 * US, "backend", **lock)
            now += stall_ns
            stage.alarm(now, "janitor")
            stage.run(now + 10 * US, "backend", by="janitor")
            stage.sleep(now + 20 * US, "janitor", **at(NANOSLEEP, "sleep_ms", "janitor"))
        stage.run(now + 100 * US, "frontend", by="backend")
        stage.sleep(now + 110 * US, "backend", **at(PIPE_READ, "backend"))
        stage.sleep(now + 120 * US, "frontend", **at(NANOSLEEP, "frontend"))
        now += 5 * MS
    return now


def hog(stage, wait_ns=50 * MS, nice=0, affinity="0"):
    """victim wakes at 10 ms behind hog on CPU 0, while CPU 1 is idle. Returns the end."""
    stage.add("hog")
    stage.add("victim", cpu=0)
    stage.add("bystander")
    stage.attributes("hog", priority=100)
    stage.attributes("victim", priority=120 + nice, affinity=affinity)
    stage.alarm(MS, "hog")
    stage.trace.waking(10 * MS, 0, stage.tids["victim"], 100, context="hardirq", flags="timer")
    tick = {"kernel_stack": ["irqentry_exit"], "user_stack": ["spin", "main"]}
    stage.sleep(10 * MS + wait_ns, "hog", then="victim", state="R", flags="preempt", **tick)
    stage.sleep(11 * MS + wait_ns, "victim", then="hog")
    return 20 * MS + wait_ns


def client_and_server(stage, slow_ns=0, pause_ns=0):
    """Requests over loopback. The tenth is slow in the server, or the client pauses before it."""
    stage.add("client")
    stage.add("server")
    now = MS
    for request in range(20):
        now += pause_ns if request == 10 else 0
        stage.alarm(now, "client")
        stage.packet(now + 10 * US, "server", sender="client")
        stage.sleep(now + 20 * US, "client", **at(["sk_wait_data", "tcp_recvmsg"], "get_reply"))
        now += slow_ns if request == 10 else 0
        stage.packet(now + 100 * US, "client", sender="server")
        stage.sleep(now + 110 * US, "server", **at(EPOLL, "event_loop"))
        stage.sleep(now + 120 * US, "client", **at(NANOSLEEP, "think"))
        now += MS
    return now
