"""Schedules in which threads hold each other up, for the tests of findings and of waits."""

from support.stories import FUTEX, Stage, at
from support.trace import MS, SECOND, US

PIPE_WRITE = ["__schedule!scheduler", "pipe_write", "__x64_sys_write", "do_syscall_64"]
SOCKET_READ = ["sk_wait_data", "tcp_recvmsg", "__x64_sys_recvfrom"]
KILL = ["try_to_wake_up", "complete_signal", "__x64_sys_kill"]


def mutex(*user):
    return at(FUTEX, "pthread_mutex_lock@libc.so.6", *user)


def condition(*user):
    return at(FUTEX, "pthread_cond_wait@libc.so.6", *user)


def convoy(stage, hold_ns, threads=8, lock=("pthread_mutex_lock@libc.so.6",), end_ns=SECOND):
    """Each takes the lock in turn and runs; as soon as it lets go, it queues again."""
    names = [f"worker-{index}" for index in range(threads)]
    stage.process("app", *names)
    stacks = at(FUTEX, *lock, "update_session")
    for name in names:
        stage.alarm(0, name)
    for name in names[1:]:
        stage.sleep(US, name, **stacks)
    for turn, now in enumerate(range(hold_ns, end_ns, hold_ns)):
        holder, heir = names[turn % threads], names[(turn + 1) % threads]
        sample = {"context": "task", "user_stack": ["rehash", "update_session", "main"]}
        stage.trace.event(now - US, stage.cpus[holder], "sample", tid=stage.tids[holder], **sample)
        stage.run(now, heir, by=holder, **at(["futex_wake"], "update_session"))
        stage.sleep(now + US, holder, **stacks)
    return stage.trace.write(end_ns)


def queue(stage, waiters, servers, waiter_frames, server_frames):
    """Each server sleeps 40 ms and wakes the next waiter, which sleeps 5 ms and waits again."""
    stage.process("app", *waiters, *servers)
    for name in (*waiters, *servers):
        stage.alarm(0, name)
    for name in waiters:
        stage.sleep(US, name, **condition(*waiter_frames[0]))
    step_ns = 40 * MS // len(servers)
    for turn, now in enumerate(range(MS, 3 * SECOND, step_ns)):
        server, waiter = servers[turn % len(servers)], waiters[turn % len(waiters)]
        stage.nap(now + 50 * US, now + 40 * MS, server, *server_frames)
        stage.run(now + 40 * MS + 10 * US, waiter, by=server)
        stage.nap(now + 41 * MS, now + 46 * MS, waiter, *waiter_frames[1])
        stage.sleep(now + 47 * MS, waiter, **condition(*waiter_frames[0]))
    stage.trace.lines.sort(key=lambda line: int(line.split()[0]))
    return stage.trace.write(3100 * MS)


def pipeline(stage, reader_sleeps):
    stage.add("writer")
    stage.add("reader")
    stage.alarm(0, "writer")
    stage.alarm(0, "reader")
    for now in range(MS, SECOND, 100 * MS):
        stage.sleep(now, "writer", **at(PIPE_WRITE, "write_log"))
        if reader_sleeps:
            stage.nap(now, now + 98 * MS, "reader", "upload")
        stage.run(now + 99 * MS, "writer", by="reader")
    return stage.trace.write(1100 * MS)


def locked_up(trace, stacks=mutex, holder=False):
    stage = Stage(trace)
    stage.process("ledger", "janitor", *["holder"] * holder)
    for name in stage.tids:
        stage.alarm(0, name)
    if holder:
        stage.sleep(480 * MS, "holder", **at(SOCKET_READ, "fetch_rates"))
    stage.sleep(490 * MS, "ledger", **stacks("debit"))
    stage.sleep(491 * MS, "janitor", **stacks("credit"))
    return trace.write(5 * SECOND)
