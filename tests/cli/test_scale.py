"""Large traces, and traces that make no sense."""

import json
import os
import random
import resource
import signal
from itertools import pairwise

import pytest

from bench.measure import measure
from support.incident import generate
from support.programs import REP, rep, rep_json, run
from support.tables import intervals, table

TABLES = ["threads", "latency", "cpus", "wakeups", "stacks", "kwork", "locks", "timehist", "map"]

measures_memory = pytest.mark.skipif(
    "SCHEDREC_SANITIZED" in os.environ, reason="sanitizers hold on to freed memory"
)


@measures_memory
@pytest.mark.parametrize("events", [4_000_000, pytest.param(50_000_000, marks=pytest.mark.slow)])
def test_memory_does_not_follow_events_even_with_a_silent_cpu(tmp_path, events):
    few, many = (
        generate(tmp_path / f"{count}", events=count, threads=32, stacks=20, silent_cpus=1)
        for count in (1_000_000, events)
    )
    for command in ("latency", "threads", "stacks", "wakeups", "kwork", "locks"):
        assert measure(REP, command, many).peak_mib <= 1.1 * measure(REP, command, few).peak_mib


@measures_memory
@pytest.mark.slow
def test_100_million_events_fit_in_64_mib(tmp_path):
    path = generate(tmp_path / "t.sched", events=100_000_000, cpus=64, threads=10_000)
    for command in ("latency", "stacks", "wakeups", "summary"):
        assert measure(REP, command, path).peak_mib < 64
    assert measure(REP, "html", path, "-o", tmp_path / "page.html").peak_mib < 64
    by_type = rep_json("info", path, timeout=900)["events_by_type"]
    assert sum(row["switches"] for row in table("cpus", path)) == by_type["switch"]


@measures_memory
@pytest.mark.slow
def test_256_cpus_fit_in_64_mib(tmp_path):
    path = generate(tmp_path / "t.sched", events=3_000_000, cpus=256, threads=10_000, rate=2000)
    assert measure(REP, "summary", path).peak_mib < 64
    assert measure(REP, "html", path, "-o", tmp_path / "page.html").peak_mib < 64


@pytest.fixture(scope="module")
def many_pairs(tmp_path_factory):
    """More pairs of a thread and a stack or waker than rep keeps in memory."""
    return generate(tmp_path_factory.mktemp("pairs") / "t.sched", events=600_000, threads=500)


@pytest.mark.parametrize(
    "words",
    [
        "wakeups --json",
        "wakeups --top all --sort context",
        "wakeups --by name --csv",
        "stacks",
        "stacks --csv --sort count",
        "stacks --waker --top 30000",
        "stacks --folded --by thread",
        "html -o -",
    ],
)
def test_rows_that_went_through_temporary_files_are_the_same(many_pairs, tmp_path, words):
    command, *options = words.split()
    spilled, in_memory = (
        rep(command, many_pairs, *options, env=os.environ | {"TMPDIR": str(folder)}).stdout
        for folder in (tmp_path, tmp_path / "absent")
    )
    assert spilled.splitlines() == in_memory.splitlines()
    assert not list(tmp_path.iterdir())


@measures_memory
def test_printing_every_row_takes_little_memory(many_pairs):
    assert measure(REP, "stacks", many_pairs, "--waker", "--json").peak_mib < 24


@measures_memory
def test_a_full_page_takes_little_memory(many_pairs, tmp_path):
    assert measure(REP, "html", many_pairs, "-o", tmp_path / "page.html").peak_mib < 32
    assert (tmp_path / "page.html").stat().st_size > 5_000_000


def limit_files():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


@pytest.mark.parametrize(
    ("words", "files", "threads"),
    [("wakeups", 1, 500), ("stacks", 1, 500), ("diff", 2, 3000), ("html -o -", 1, 500)],
)
def test_a_full_temporary_folder_is_named(tmp_path, words, files, threads):
    path = generate(tmp_path / "t.sched", events=1_000_000, threads=threads)
    env = os.environ | {"TMPDIR": str(tmp_path)}
    result = rep(*words.split(), *[path] * files, env=env, preexec_fn=limit_files, status=1)
    assert f"cannot write temporary rows in {tmp_path}" in result.stderr
    assert not result.stdout


def test_history_that_cannot_be_written_is_read_again(many_pairs):
    question = ("why", many_pairs, "-t", 1003, "--from", "0.2", "--to", "1.2")

    def causes(*options, **how):
        listed = rep_json(*question, *options, **how)["causes"]
        return sorted(json.dumps(cause) for cause in listed)

    assert causes(preexec_fn=limit_files) == causes() == causes("--memory", "1G")


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs /proc/self/io")
@pytest.mark.parametrize("words", ["summary", "why -t 1003 --from 0 --to 0.6"])
def test_a_busy_trace_is_read_only_a_few_times(tmp_path, words):
    path = generate(tmp_path / "t.sched", events=2_000_000, cpus=64, threads=5000)
    counts = run("sh", "-c", '"$@" >/dev/null; cat /proc/$$/io', "sh", REP, *words.split(), path)
    read, written = (int(line.split()[1]) for line in counts.stdout.splitlines()[:2])
    assert read - written < 6 * path.stat().st_size


def add_nonsense(trace, rng, time_ns):
    def tid():
        return rng.choice([0, 1, 2, 3, 4, 5, 6])

    def cpu():
        return rng.choice([0, 1, 2])

    def one(*choices):
        return rng.choice(choices)

    context, cgroup = one("task", "softirq", "hardirq", "nmi", "unknown"), one("/", "/a", "/a/b")
    state, few = one(*"RRSSDXZ"), rng.randrange(3)
    switch = {"prev_tid": tid(), "next_tid": tid(), "state": state}
    waking = {"tid": tid(), "waker_tid": tid(), "target_cpu": cpu(), "context": context}
    thread = {"tid": tid(), "tgid": one(1, 2), "parent_tid": tid(), "name": one("a", "b")}
    lock = {"tid": tid(), "lock": few, "context": context}
    kind, fields = one(
        *[("switch", switch | {"flags": one(0, 0, "preempt", "throttled", "next_throttled")})] * 9,
        *[(one("waking", "wakeup_new"), waking | {"flags": one(0, "throttled")})] * 6,
        ("switch", switch | {one("prev_tid", "next_tid"): None}),
        ("wakeup", {"tid": tid(), "target_cpu": cpu()}),
        ("migrate", {"tid": tid(), "from_cpu": cpu(), "to_cpu": cpu()}),
        (one("fork", "thread"), thread),
        ("exec", {"tid": tid(), "old_tid": tid()}),
        ("exit", {"tid": tid()}),
        ("rename", {"tid": tid(), "name": "c"}),
        ("attributes", {"tid": tid(), "cgroup": cgroup}),
        ("refill", {"cgroup": cgroup}),
        ("snapshot", {"tid": tid(), "state": state, "flags": few, "task_cpu": cpu()}),
        (one("irq_entry", "irq_exit"), {"irq": few}),
        (one("softirq_raise", "softirq_entry", "softirq_exit"), {"vector": few}),
        (one("work_queue", "work_start", "work_end"), {"tid": tid(), "work": few}),
        one(("lock_begin", lock | {"flags": rng.randrange(64)}), ("lock_end", lock)),
        ("lost", {"duration_ns": few * 9, "classes": one(1, 2, 4, 8, 16, 31)}),
        ("cpu", {"id": cpu(), "state": one(*["online"] * 20, "offline", "offline", "unrecorded")}),
    )
    trace.event(time_ns, one(0, 1, 2, 0, 1, 2, None), kind, **fields)


@pytest.mark.parametrize("seed", range(20))
def test_time_adds_up_on_any_trace(trace, seed):
    rng, time_ns = random.Random(seed), -100
    for _ in range(1500):
        time_ns += rng.randrange(3)
        add_nonsense(trace, rng, time_ns)
    path = trace.write(time_ns)
    table("threads", path)
    table("threads", path, "--from", "300ns", "--to", "900ns")
    for row in table("cpus", path):
        assert row["busy_ns"] + row["idle_ns"] + row["unknown_ns"] == time_ns
        assert (row["irq_ns"] or 0) + (row["softirq_ns"] or 0) <= time_ns
    for (kind, _), stretches in intervals(path, 0)[1].items():
        assert all(0 <= start <= end <= time_ns for start, end, *_ in stretches)
        assert kind == "thread" or all(a[1] == b[0] for a, b in pairwise(stretches))
    for command in TABLES[1:]:
        rep(command, path)


def test_many_gaps_among_many_threads(trace):
    """A visit to each thread at each gap would make 2.5 billion."""
    for tid in range(1, 50_001):
        trace.event(-1, None, "snapshot", tid=tid, state="S")
        trace.lost(tid, None, 1)
    (row,) = table("threads", trace.write(100_000), "--by", "name")
    assert (row["threads"], row["sleeping_ns"]) == (50_000, 50_000)
