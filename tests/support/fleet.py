"""Short scenes with one cause each, and a fleet of hosts whose flight recorders saved them."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime

from support.stories import FUTEX, NANOSLEEP, Stage, at
from support.trace import MS, SECOND, START_NS, US, Trace

FIRST_DAY_NS = int(datetime(2025, 3, 1, tzinfo=UTC).timestamp()) * SECOND
DAY_NS = 86_400 * SECOND
RELEASE_NS = FIRST_DAY_NS + 7 * DAY_NS + DAY_NS // 2  # As in the manual's query.
DAYS = 10
STALL_NS = 10 * MS  # When the victim of either scene starts to wait.


def lock_holder(stage, wait_ns, culprit="janitor", function="compact_index", victim="api"):
    """The culprit sleeps with a mutex that the victim wants. Returns the end."""
    stage.add(victim)
    stage.add(culprit)
    stage.alarm(MS, culprit)
    stage.sleep(2 * MS, culprit, **at(NANOSLEEP, function))
    stage.alarm(3 * MS, victim)
    stage.sleep(STALL_NS, victim, **at(FUTEX, "pthread_mutex_lock@libc.so.6", "lookup"))
    stage.alarm(STALL_NS + wait_ns - 10 * US, culprit)
    stage.run(STALL_NS + wait_ns, victim, by=culprit)
    return 2 * STALL_NS + wait_ns


def cpu_hog(stage, wait_ns, culprit="backup", victim="api"):
    """The victim is woken on the CPU where the culprit computes. Returns the end."""
    stage.add(culprit)
    stage.add(victim, cpu=0)
    stage.alarm(MS, culprit)
    stage.wake(STALL_NS, victim, by=culprit, context="hardirq", flags="timer")
    tick = {"kernel_stack": ["irqentry_exit"], "user_stack": [f"step_{wait_ns % 7}", "main"]}
    stage.sleep(STALL_NS + wait_ns, culprit, then=victim, state="R", flags="preempt", **tick)
    stage.sleep(STALL_NS + wait_ns + MS, victim, then=culprit)
    return 2 * STALL_NS + wait_ns


@dataclass
class Fleet:
    """What was planted. A cause is known here by its program and its place."""

    odd_host: str
    paths: list = field(default_factory=list)
    cost_ns: Counter = field(default_factory=Counter)
    first_new_ns: int = 2**63


def write_fleet(folder, hosts, traces_per_host, seed=1):
    """Every host meets the janitor's lock and a backup. The release brings a second slow function
    of the janitor's. On the odd host the backup runs twice as often and for much longer."""
    rng = random.Random(seed)
    fleet, scenes = Fleet(f"web-{rng.randrange(hosts)}"), []
    for host in (f"web-{number}" for number in range(hosts)):
        is_odd = host == fleet.odd_host
        for save in range(traces_per_host):
            wall_ns = FIRST_DAY_NS + rng.randrange(DAYS * DAY_NS)
            path = folder / f"{host}.{save}.sched"
            trace = Trace(path, host=host, wall_offset_ns=wall_ns - START_NS)
            stage = Stage(trace, first_tid=rng.randrange(300, 4_000_000))
            wait_ns, draw = rng.randrange(200 * MS, 400 * MS), rng.random()
            if save % (2 if is_odd else 4) == 0:
                cause, wait_ns = ("backup", None), wait_ns * (3 if is_odd else 1)
                end_ns = cpu_hog(stage, wait_ns, f"backup-{rng.randrange(100)}")
            elif draw < 0.1:
                stage.add("api")
                cause, end_ns = None, SECOND
            else:
                is_new = wall_ns > RELEASE_NS and draw > 0.5
                cause = ("janitor", "rebuild_cache" if is_new else "compact_index")
                end_ns = lock_holder(stage, wait_ns, function=cause[1])
                if is_new:
                    fleet.first_new_ns = min(fleet.first_new_ns, wall_ns + STALL_NS)
            if cause:
                fleet.cost_ns[cause] += wait_ns
            scenes.append((trace, end_ns))
    with ThreadPoolExecutor(2) as pool:
        fleet.paths = list(pool.map(lambda scene: scene[0].write(scene[1]), scenes))
    return fleet
