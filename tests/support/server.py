"""A synthetic server, whose requests have known causes."""

from support.trace import MS, US, Trace

ACCEPTOR, WORKER, HOLDER, HOG = 10, 11, 12, 20
FUTEX = ["schedule", "futex_wait", "do_futex", "__x64_sys_futex"]
ON_MUTEX = {"kernel_stack": FUTEX, "user_stack": ["pthread_mutex_lock@libc.so.6", "put", "main"]}
SECRET_ID = 0xFEDC_BA98_7654_3210


class Server(Trace):
    """The worker runs on CPU 0, and the acceptor and the holder of a lock on CPUs of their own."""

    def __init__(self, path, **header):
        super().__init__(path, **header)
        self.cpus(0, 1, 2, idle=False)
        for cpu, (tid, name) in enumerate([(WORKER, "worker"), (ACCEPTOR, "shop"), (HOLDER, "gc")]):
            self.thread(tid, name, cpu=cpu, running=True, tgid=ACCEPTOR)
        self.thread(HOG, "hog")
        self.event(-2, None, "cgroup", path="/shop", quota_ns=MS, period_ns=100 * MS)
        self.event(-1, None, "attributes", tid=WORKER, priority=120, cgroup="/shop")
        self.serial = self.now = 0

    def mark(self, step, tid=WORKER, serial=None):
        kind = "request_move" if step in ("leaves", "resumes") else "request_end"
        self.event(
            self.now, tid - WORKER & 1, kind, tid=tid, serial=serial or self.serial, step=step
        )

    def begin(self, name="checkout", tid=WORKER, request_id=None):
        self.now += 10 * US
        self.serial += 1
        fields = {"tid": tid, "serial": self.serial, "name": name}
        if request_id is not None:
            halves = {"id_low": request_id % 2**32, "id_high": request_id >> 32}
            fields |= {"flags": "has_id", **halves}
        self.event(self.now, tid - WORKER & 1, "request_begin", **fields)

    def run(self, ns):
        self.now += ns

    def lock(self, ns):
        self.switch(self.now, 0, WORKER, 0, **ON_MUTEX)
        self.now += ns
        self.waking(self.now - 1, 2, WORKER, HOLDER, target_cpu=0)
        self.switch(self.now, 0, 0, WORKER)

    def cpu(self, ns):
        self.waking(self.now, 0, HOG, context="hardirq")
        self.switch(self.now, 0, WORKER, HOG, state="R", flags="preempt")
        self.now += ns
        self.switch(self.now, 0, HOG, WORKER)

    def quota(self, ns):
        self.switch(self.now, 0, WORKER, 0, state="R", flags="throttled")
        self.now += ns
        self.event(self.now - 1, 0, "refill", cgroup="/shop")
        self.switch(self.now, 0, 0, WORKER, flags="next_throttled")

    def serve(self, count=1, stall=None, stall_ns=0, **options):
        for _ in range(count):
            self.begin(**options)
            self.run(50 * US)
            if stall:
                getattr(self, stall)(stall_ns)
            self.run(50 * US)
            self.mark("done")

    def finish(self):
        return self.write(self.now + 10 * US)


def queue_one(server):
    server.begin(tid=ACCEPTOR, request_id=SECRET_ID)
    server.run(MS)
    server.mark("leaves", ACCEPTOR)
    server.lock(30 * MS)
    server.end_round(server.now + 1, new_segment=True)
    server.run(2 * MS)
    server.mark("resumes")
    server.cpu(4 * MS)
    server.run(US)
    server.mark("done")
