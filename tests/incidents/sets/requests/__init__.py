"""Requests of PostgreSQL, Redis and a thread pool, with a lock, a quota or a CPU hog in their tail.

Each client runs wholly inside the recording, so its count must be the trace's. The servers run from
copies, since a probe is in every process of its file."""

import json
import os
import re
import shutil
from collections import defaultdict

from bench.measure import measure
from incidents.catalog import incident, over, under
from incidents.packages import find
from incidents.servers import Postgres
from incidents.spans import read_spans
from incidents.stage import PYTHON
from support.programs import SOURCE, run

COUNT = 400
INCLUDE = f"-I{SOURCE}/include"
# A preemption can fall between a probe and the server's reading of its clock.
AGREEING_PERCENT = 95


def agrees_with_the_server(rep, trace, truth):
    facts = truth["facts"]
    report = json.loads(run(*rep, "requests", trace, "--json").stdout)
    rows = sorted(report["requests"], key=lambda row: row["start_ns"])
    if "tids" in facts:
        rows = sorted((r for r in rows if r["tid"] in facts["tids"]), key=lambda row: row["tid"])
    if not len(rows) == facts["count"] == len(facts["lengths_ns"]):
        counts = len(rows), facts["count"], len(facts["lengths_ns"])
        yield "the trace has {} requests, the client {} and the server {}".format(*counts)
        return
    agreeing = sum(
        abs(row["duration_ns"] - true_ns) <= max(true_ns / 20, 50_000)
        for row, true_ns in zip(rows, facts["lengths_ns"])
    )
    if agreeing * 100 < AGREEING_PERCENT * len(rows):
        yield f"only {agreeing} of {len(rows)} lengths are within 5% or 50 us of the server's"
    if "cause" not in facts:
        return
    first = report["tails"][0]["causes"][0]
    named = first["cgroup"] == facts.get("cgroup") and (
        "cgroup" in facts or first["tid"] in truth["actors"][facts["culprit"]]
    )
    if first["cause"] != facts["cause"] or not named:
        yield f"the tail spends its time {first['text']}, not on the {facts['cause']}"


def slow_requests(needs, **answer):
    proof = over("request", "worst", 20)
    return incident(
        needs, proof, victim="server", kind="slow_request", check=agrees_with_the_server, **answer
    )


def keep_lengths(stage, lengths_ns, count=COUNT):
    stage.facts |= {"lengths_ns": lengths_ns, "count": count}
    stage.figures("request", worst_ns=max(lengths_ns), worst_whole_ns=max(lengths_ns))


# What is planted. Each returns the words that go before the server's command.


def own_cgroup(stage):
    """With a high weight, so that the machine's other work does not make the tail."""
    group = stage.cgroup("cpu")
    (group.directory / ("cpu.weight" if group.version == 2 else "cpu.shares")).write_text("10000")
    stage.facts["cgroup_folder"] = str(group.directory)
    return group


def with_lock(stage):
    stage.environment["SHOP_CHECKPOINTS"] = "1"
    stage.facts |= {"cause": "lock", "culprit": "@hold"}
    return []


def with_quota(stage):
    """The quota comes with the client, so that the server starts in good time."""
    group = own_cgroup(stage)
    stage.before_recording(lambda: group.set_quota(12_000))
    stage.facts |= {"cause": "quota", "cgroup": group.name}
    return group.prefix


def with_hog(stage):
    """In one cgroup, since each backend has a session, and nice counts only within an autogroup."""
    pinned = [*own_cgroup(stage).prefix, "taskset", "-c", max(os.sched_getaffinity(0))]
    hog = stage.named("hog", stage.compile("shop.c", INCLUDE))
    stage.before_recording(lambda: stage.start("hog", *pinned, "nice", "-n-20", hog, "hog"))
    stage.facts |= {"cause": "cpu", "culprit": "hog"}
    return pinned


# The servers


def pool(stage, prefix):
    shop = shutil.copy(stage.compile("shop.c", INCLUDE), stage.folder)
    stage.serve("server", *prefix, shop, stage.port)
    client = [PYTHON, stage.source("client.py"), stage.port, COUNT]
    stage.record(options=["--request", f"marks:{shop}"], command=client)
    spans = [span for span in read_spans(stage.memory / "spans") if span.label == "request"]
    spans.sort(key=lambda span: span.start_ns)
    keep_lengths(stage, [span.end_ns - span.start_ns for span in spans])


def redis(stage, prefix):
    server = shutil.copy(find("redis-server"), stage.folder)
    module = stage.compile("shop.c", INCLUDE, "-shared", "-fPIC")
    options = ["--bind", "127.0.0.1", "--save", "", "--loadmodule", module]
    options += ["--slowlog-log-slower-than", 0, "--slowlog-max-len", 2 * COUNT]
    stage.serve("server", *prefix, server, "--port", stage.port, *options)
    client = ["redis-cli", "-p", stage.port]
    asking = [*client, "-r", COUNT, "-i", 0.007, "SHOP.GET"]
    stage.record(options=["--request", f"redis:{server}"], command=asking)
    log = json.loads(stage.run(*client, "-2", "--json", "SLOWLOG", "GET", -1))
    keep_lengths(stage, [entry[2] * 1000 for entry in reversed(log)])


def start_postgres(stage, prefix=(), private=True):
    server = shutil.copy(find("postgres"), stage.folder) if private else find("postgres")
    if prefix:
        stage.run("chown", "-R", "postgres", stage.facts["cgroup_folder"])
    options = ["-c", "log_duration=on", "-c", "log_line_prefix=%a %p ", "-c", "jit=off"]
    database = Postgres(stage, scale=1, command=[*prefix, server, *options])
    return database, f"postgres:{server}" if private else "postgres"


def ask_postgres(stage, request, mode):
    query = (
        "SELECT count(*) FROM pgbench_branches JOIN pgbench_accounts USING (bid) WHERE aid < 20000;"
    )
    client = [find("pgbench"), "-n", "-c2", "-R60", f"-t{COUNT // 2}", f"-M{mode}"]
    stage.record(options=["--request", request], command=[*client, "-f", stage.write("q", query)])

    logged = defaultdict(list)
    log = (stage.output / "server.log").read_text()
    for pid, ms in re.findall(r"(?m)^pgbench (\d+) LOG: +duration: ([\d.]+) ms", log):
        logged[int(pid)].append(round(float(ms) * 1e6))
    # The connection that made the tables is the first.
    tids = sorted(list(logged)[1:])
    lengths_ns, is_prepared = [], mode == "prepared"
    for times in map(logged.get, tids):
        # Preparing is a round trip of its own. Then each is logged as a bind and an execute.
        lengths_ns += [times[0], *map(sum, zip(times[1::2], times[2::2]))] if is_prepared else times
    stage.facts["tids"] = tids
    keep_lengths(stage, lengths_ns, COUNT + 2 * is_prepared)


@slow_requests("gcc", culprit="@hold", cause="lock", site="look_up", worst="request")
def pool_tail_lock(stage):
    """A checkpoint holds a lock for 80 ms, twice a second."""
    pool(stage, with_lock(stage))


@slow_requests("gcc", culprit="none", cause="quota", worst="request")
def pool_tail_quota(stage):
    """The server needs more CPU than its quota."""
    pool(stage, with_quota(stage))


@slow_requests("gcc", culprit="hog", cause="cpu", stack="crunch", worst="request")
def pool_tail_hog(stage):
    """A process with a higher priority takes the server's CPU for 200 ms at a time."""
    pool(stage, with_hog(stage))


@slow_requests("redis-server", culprit="@hold", cause="lock", site="look_up", worst="request")
def redis_tail_lock(stage):
    """A module's thread holds a lock that its command needs for 80 ms, twice a second."""
    redis(stage, with_lock(stage))


@slow_requests("redis-server", culprit="none", cause="quota", worst="request")
def redis_tail_quota(stage):
    """Redis needs more CPU than its quota."""
    redis(stage, with_quota(stage))


@slow_requests("redis-server", culprit="hog", cause="cpu", stack="crunch", worst="request")
def redis_tail_hog(stage):
    """A process with a higher priority takes Redis's CPU for 200 ms at a time."""
    redis(stage, with_hog(stage))


@slow_requests("initdb", culprit="holder", cause="lock")
def postgres_tail_lock(stage):
    """A client holds a table's lock for 80 ms, twice a second. The statements are prepared."""
    database, request = start_postgres(stage)
    turn = "BEGIN;\nLOCK pgbench_branches;\n\\! sleep 0.08\nCOMMIT;\n\\! sleep 0.4\n"
    script = stage.write("hold.sql", turn * 100)
    stage.start("locker", find("psql"), "-Xq", "application_name=locker", "-f", script)
    stage.after_recording(lambda: stage.cast("holder", *database.backends("locker")))
    stage.facts |= {"cause": "lock", "culprit": "holder"}
    ask_postgres(stage, request, "prepared")


@slow_requests("initdb", culprit="none", cause="quota")
def postgres_tail_quota(stage):
    """PostgreSQL needs more CPU than its quota."""
    ask_postgres(stage, start_postgres(stage, with_quota(stage))[1], "simple")


@slow_requests("initdb", culprit="hog", cause="cpu")
def postgres_tail_hog(stage):
    """A process with a higher priority takes PostgreSQL's CPU for 200 ms at a time."""
    ask_postgres(stage, start_postgres(stage, with_hog(stage))[1], "simple")


@incident("initdb", under("request", "worst", 19), healthy="server", check=agrees_with_the_server)
def postgres_requests_healthy(stage):
    """Nothing is wrong. The preset finds the packaged server by itself."""
    ask_postgres(
        stage, start_postgres(stage, own_cgroup(stage).prefix, private=False)[1], "prepared"
    )


def reads_in_64_mib(rep, trace, truth):
    (name,) = json.loads(run(*rep, "requests", trace, "--json", "--top", 1).stdout)["names"]
    if name["count"] != truth["facts"]["count"]:
        yield f"the trace has {name['count']} requests"
    for words in ["requests"], ["requests", "--csv"], ["summary"], ["why", "--request", 5_000_000]:
        if (mib := measure(*rep, *words, trace).peak_mib) > 64:
            yield f"{words} takes {mib:.0f} MiB"


@incident("gcc", over("flood", "worst", 1000), check=reads_in_64_mib)
def ten_million_requests(stage):
    """One thread marks ten million requests."""
    shop = shutil.copy(stage.compile("shop.c", INCLUDE), stage.folder)
    stage.facts["count"] = 10_000_000
    options = ["--request", f"marks:{shop}", "--ring-size", "64M"]
    stage.record(options=options, command=[shop, "flood", stage.facts["count"]])
