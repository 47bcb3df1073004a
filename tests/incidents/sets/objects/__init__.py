"""Waits whose culprit only the object shows: it never wakes its victim, or not in the recording."""

import json

from incidents.catalog import incident, over
from support.programs import run


def waits_on(kind, name=""):
    """A check that `rep waits` has the victim on such an object."""

    def check(rep, trace, truth):
        rows = json.loads(run(*rep, "waits", trace, "--name", "service", "--json").stdout)["waits"]
        found = [row["object"] for row in rows if row["object"]]
        wanted = name.format(**truth["facts"])
        if not any(each["kind"] == kind and each["name"].endswith(wanted) for each in found):
            yield f"the service waits on {found}, and on no {kind} {wanted}"

    return check


def play(stage, scene, settle=1.0, drain=0.0):
    stage.facts["port"] = stage.port
    stage.program("service", "pairs.c", scene, stage.port)
    stage.record(settle=settle, drain=drain)


def stuck(check, **answer):
    return incident("", over("hung", "worst", 1000), victim="service", check=check, **answer)


def stalls(check, **answer):
    proof = over("wait", "worst", 250)
    return incident("", proof, victim="service", culprit="@stall", check=check, **answer)


@stuck(waits_on("futex", "stock_lock"), kind="deadlock", site="reserve restock", alone=True)
def old_deadlock(stage):
    """Two threads deadlocked on two mutexes before the recording began."""
    play(stage, "deadlock")


@stuck(waits_on("posix_lock", "orders.db"), culprit="@stall", site="lock_orders")
def old_range_lock(stage):
    """Two processes lock ranges of a file before the recording, and never run. One range is the
    one that the service wants."""
    play(stage, "range")


@stuck(waits_on("unix", "log.sock"), culprit="@stall", site="send_log")
def hung_log_collector(stage):
    """A collector has stopped reading its Unix socket, so the service's write never ends."""
    play(stage, "collector")


@stuck(waits_on("tcp", "127.0.0.1:{port}"), culprit="@stall", site="fetch_price")
def hung_database(stage):
    """A local server took a request before the recording, and never answers."""
    play(stage, "hung")


@stalls(waits_on("tcp", "127.0.0.1:{port}"), site="await_upstream")
def upstream_behind_epoll(stage):
    """A proxy waits in epoll for an upstream that takes 400 ms over one request in fifty."""
    play(stage, "upstream", drain=0.5)


@incident("", over("wait", "worst", 250), check=waits_on("child"))
def slow_hook(stage):
    """A service runs a hook for each job, and one in fifty takes 400 ms. Nobody waits behind it,
    so this is a batch, and needs no finding."""
    play(stage, "hook", drain=0.5)
