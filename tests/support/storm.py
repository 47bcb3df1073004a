"""A trace of very many short-lived threads, too long to build in memory as Trace does.

Every STEP_NS a worker is forked on CPU 0. It runs twice on CPU 1, with a sleep on a lock between,
and as it exits it wakes the collector, which runs on CPU 2.
"""

import subprocess

from support.programs import MKTRACE
from support.trace import START_NS, US, Trace

SPAWNER, COLLECTOR, FIRST_TID = 100, 101, 300
STEP_NS = 20 * US
RUNNING_NS, SLEEPING_NS = 7 * US, 4 * US  # Of each worker.
WORKERS_PER_ROUND = 2000


def delay_of(worker):
    """A worker's first wait for a CPU. Its second takes 1 us."""
    return US + worker * 37 % 1000


def _life(worker, tid, tgid, parent, name):
    at = START_NS + worker * STEP_NS + US
    ran = at + US + delay_of(worker)
    lock = f"tid={tid} lock={worker % 5 + 1} context=task"
    stacks = f"kernel_stack=schedule;mutex_lock;open user_stack=job{worker % 3};main"
    return f"""\
{at} 0 fork tid={tid} tgid={tgid} parent_tid={parent} name=spawner
{at + US} 0 wakeup_new tid={tid} waker_tid={SPAWNER} target_cpu=1 context=task
{ran} 1 switch prev_tid=0 next_tid={tid} state=R
{ran + 1000} 1 rename tid={tid} name={name}
{ran + 1500} 1 irq_entry irq=9 name=eth0
{ran + 2000} 1 irq_exit irq=9
{ran + 2500} 1 lock_begin {lock} flags=mutex owner_tid={SPAWNER} {stacks}
{ran + 3000} 1 switch prev_tid={tid} next_tid=0 state=S {stacks}
{ran + 6000} 0 waking tid={tid} waker_tid={SPAWNER} target_cpu=1 context=task
{ran + 7000} 1 switch prev_tid=0 next_tid={tid} state=R
{ran + 7500} 1 lock_end {lock}
{ran + 9000} 1 waking tid={COLLECTOR} waker_tid={tid} target_cpu=2 context=task
{ran + 10000} 1 exit tid={tid}
{ran + 11000} 1 switch prev_tid={tid} next_tid=0 state=X
{ran + 12000} 2 switch prev_tid=0 next_tid={COLLECTOR} state=R
{ran + 13000} 2 switch prev_tid={COLLECTOR} next_tid=0 state=S user_stack=collect;main
"""


def tid_of(worker, tids=4_000_000):
    """Far apart, as on a host where other work takes tids too."""
    return FIRST_TID + worker * 3 % tids


def storm(path, workers, processes=False, names=4, tids=4_000_000, chain=False):
    """Workers share `names` names and `tids` tids. In a chain, each is the child of the last."""
    opening = Trace(path, segment_events=1_000_000)
    opening.cpus(0, idle=False)
    opening.cpus(1, 2)
    opening.thread(SPAWNER, "spawner", running=True)
    opening.thread(COLLECTOR, "collector", cpu=2)
    with subprocess.Popen([MKTRACE, path], stdin=subprocess.PIPE, text=True) as writer:
        writer.stdin.write(opening.text())
        for worker in range(workers):
            tid = tid_of(worker, tids)
            parent = tid_of(worker - 1, tids) if chain and worker else SPAWNER
            name = f"Thread-{worker % names}"
            writer.stdin.write(_life(worker, tid, tid if processes else SPAWNER, parent, name))
            if (worker + 1) % WORKERS_PER_ROUND == 0:
                writer.stdin.write(f"round {START_NS + (worker + 1) * STEP_NS}\n")
        writer.stdin.write(f"end {START_NS + (workers + 1) * STEP_NS}\n")
    assert writer.returncode == 0
    return path
