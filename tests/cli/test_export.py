"""Real readers accept the exports, and find in them the figures that rep prints."""

import base64
import csv
import gzip
import io
import json
import os
import re
import resource
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from support.browser import CHROMIUM, Chromium
from support.incident import BACKEND, BATCH, STALL_NS, add_incident, generate
from support.programs import SOURCE, rep, rep_json, rep_lines, run
from support.readers import need, perfetto_packets, pprof, pprof_rows
from support.schedule import Schedule
from support.tables import pick, table
from support.trace import MS, SECOND, START_NS, US, Trace

WHOLE_QUEUE_THROTTLING = "context|iowait|throttling|snapshot|attributes|migrations|wakings"


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    trace = Trace(tmp_path_factory.mktemp("incident") / "t.sched", sample_hz="100")
    for time_ns in range(5 * MS, 50 * MS, 10 * MS):
        trace.event(time_ns, 1, "sample", tid=BATCH, user_stack=["crunch", "main"])
    lock = {"tid": BATCH, "lock": 1}
    trace.event(
        7 * MS, 1, "lock_begin", flags="spin", owner_tid=BACKEND, kernel_stack=["f"], **lock
    )
    trace.event(8 * MS, 1, "lock_end", **lock)
    return add_incident(trace).write(2 * SECOND)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("busy") / "t.sched", events=8000, cpus=4, threads=30)


def export(path, kind, folder, *options):
    rep("export", path, "--format", kind, "-o", folder / kind, *options)
    return folder / kind


@pytest.mark.parametrize(
    ("profile", "view"),
    [("off-cpu", []), ("delay", ["--state", "runnable"]), ("on-cpu", ["--on-cpu"])],
)
@pytest.mark.parametrize("options", [[], ["--from", "12ms", "--to", "650ms", "--name", "ba*"]])
def test_pprof_has_the_totals_of_stacks(incident, tmp_path, profile, view, options):
    own, cumulative = Counter(), Counter()
    for row in table("stacks", incident, *view, *options):
        frames = row["kernel"] + row["user"] or ["[no stack]"]
        own[frames[0]] += row["total_ns"]
        cumulative.update(dict.fromkeys(frames, row["total_ns"]))
    assert own.total() > 0
    rows = pprof_rows(export(incident, "pprof", tmp_path, "--profile", profile, *options))
    assert rows == {name: (own[name], total) for name, total in cumulative.items()}


def test_pprof_counts_waits_and_merges_files(busy, incident, tmp_path):
    profile = export(busy, "pprof", tmp_path, incident)
    rows = table("stacks", busy, incident)
    assert sum(own for own, _ in pprof_rows(profile).values()) == sum(r["total_ns"] for r in rows)
    counted = re.search(r"of (\d+) total", pprof(profile, "-top", "-sample_index=waits"))
    assert int(counted[1]) == sum(row["count"] for row in rows)


def test_pprof_labels_select_a_thread_and_a_state(incident, tmp_path):
    profile = export(incident, "pprof", tmp_path)
    (batch,) = table("threads", incident, "-t", BATCH)
    rows = pprof_rows(profile, "-tagfocus=state=throttled", "-tagignore=thread=end$")
    assert rows["[no stack]"][0] == batch["throttled_ns"] > 0


def test_a_profile_of_no_samples_is_refused(trace, tmp_path):
    trace.header["classes"] = "sched"
    arguments = ["--format", "pprof", "--profile", "on-cpu", "-o", tmp_path / "p"]
    assert "--sample" in rep("export", trace.write(MS), *arguments, status=1).stderr
    assert not (tmp_path / "p").exists()


def ftrace_events(packets):
    bundles = [packet.ftrace_events for packet in packets if packet.ftrace_events]
    events = [(event, bundle.cpu) for bundle in bundles for event in bundle["event"]]
    return sorted(events, key=lambda pair: (pair[0].timestamp, pair[1]))


def test_perfetto_holds_every_event(busy, tmp_path):
    packets = perfetto_packets(export(busy, "perfetto", tmp_path))
    events, info = ftrace_events(packets), rep_json("info", busy)
    assert packets[0].system_info.utsname.sysname == "Linux"
    flags = [packet.sequence_flags for packet in packets if not packet.track]
    assert flags == [1] + [2] * (len(flags) - 1)
    # Those of the first instant and before give the opening state.
    events = [pair for pair in events if pair[0].timestamp > info["start_monotonic_ns"]]
    for kind in ("switch", "waking", "migrate", "irq_entry", "softirq_exit", "work_start"):
        assert sum(kind in event for event, _ in events) == info["events_by_type"][kind] > 0

    bits = {"R": 0, "S": 1, "D": 2, "I": 128}
    assert [
        (e.timestamp - info["start_monotonic_ns"], cpu, s.prev_pid, s.next_pid, s.prev_state)
        for e, cpu in events
        if (s := e.switch)
    ] == [
        (
            *pick([row], "time_ns", "cpu", "prev_tid", "next_tid")[0],
            256 if "preempt" in row["flags"] else bits[row["state"]],
        )
        for row in rep_lines("dump", busy, "--type", "switch")
    ]
    flags = {"task": 0, "softirq": 16, "hardirq": 8}
    assert [
        (e.waking.pid, e.waking.comm, e.pid, e.common_flags) for e, _ in events if e.waking
    ] == [
        (row["tid"], row["thread_name"], row["waker_tid"], flags[row["context"]])
        for row in rep_lines("dump", busy, "--type", "waking")
    ]


def slices_and_samples(packets):
    """Resolves each id as it comes, as Perfetto does, so one that is used too early fails."""
    known, tracks, begun = defaultdict(dict), {}, {}
    slices, samples = [], []

    def stack(iid):
        frames = [known["frame"][i] for i in known["callstack"][iid]["frame"]] if iid else []
        assert all(known["path"][known["mapping"][frame.mapping].path] for frame in frames)
        return [known["function"][frame.function].text for frame in frames]

    for packet in packets:
        for kind, entries in (packet.interned or {}).items():
            known[kind].update({entry.iid: entry for entry in entries})
        if packet.track:
            tracks[packet.track.uuid] = packet.track
        elif packet.sample:
            samples.append((packet.sample.tid, stack(packet.sample.callstack)))
        elif (event := packet.track_event) and event.type == 1:
            begun[event.track_uuid] = (packet.timestamp, event.name, stack(event.callstack))
        elif event:
            start_ns, name, frames = begun.pop(event.track_uuid)
            track = tracks[event.track_uuid]
            owner = tracks[track.parent_uuid].thread.tid if track.parent_uuid else track.name
            slices.append((owner, name, start_ns - START_NS, packet.timestamp - start_ns, frames))
    assert not begun
    return slices, samples


def test_perfetto_shows_stacks_locks_and_throttling(incident, tmp_path):
    slices, samples = slices_and_samples(perfetto_packets(export(incident, "perfetto", tmp_path)))
    root_first = ["main", "lookup_index", "__lll_lock_wait", "futex_wait", "schedule"]
    assert (BACKEND, "sleeping", STALL_NS + 150 * US, 80 * MS - 50 * US, root_first) in slices
    assert (BATCH, "spinlock", 7 * MS, MS, ["f"]) in slices
    (batch,) = table("threads", incident, "-t", BATCH)
    assert sum(s[3] for s in slices if s[1] == "throttled") == batch["throttled_ns"]
    assert samples == [(BATCH, ["main", "crunch"])] * 5


def test_a_perfetto_window_shows_what_was_already_running(incident, tmp_path):
    exported = export(incident, "perfetto", tmp_path, "--from", "610ms", "--to", "620ms")
    packets = perfetto_packets(exported)
    slices, _ = slices_and_samples(packets)
    assert (START_NS + 610 * MS, 1, BATCH) in [
        (e.timestamp, cpu, e.switch.next_pid) for e, cpu in ftrace_events(packets) if e.switch
    ]
    assert slices
    assert all(start >= 610 * MS and start + ns <= 620 * MS for _, _, start, ns, _ in slices)


def test_perfetto_marks_loss_and_leaves_out_cpus_that_it_refuses(trace, tmp_path):
    trace.cpus(0, 2000)
    trace.lost(MS, 0, MS)
    for cpu in (0, 2000):
        trace.switch(3 * MS, cpu, 0, 10 + cpu)
    result = rep("export", trace.write(4 * MS), "--format", "perfetto", "-o", tmp_path / "p")
    packets = perfetto_packets(tmp_path / "p")
    assert "below 1024" in result.stderr
    assert [(b.cpu, b.lost_events) for p in packets if (b := p.ftrace_events)] == [(0, True)]
    assert ("CPU 0 notes", "unknown", MS, 2 * MS, []) in slices_and_samples(packets)[0]


@pytest.mark.parametrize("seed", range(9))
def test_ftrace_text_imports_to_the_same_figures(tmp_path, seed):
    trace = Trace(tmp_path / "t.sched", facts=WHOLE_QUEUE_THROTTLING)
    cpus = [1, 3, 64][seed // 3]
    original = trace.write(
        Schedule(trace, seed, cpus, gaps=seed % 3 == 1, quota=seed % 3 == 2).end_ns
    )
    rep("import", export(original, "ftrace", tmp_path), "-o", tmp_path / "back.sched")
    assert table("latency", original)
    for command in ("latency", "threads", "cpus", "wakeups"):
        assert rep_json(command, tmp_path / "back.sched") == rep_json(command, original)


def test_ftrace_text_gives_the_same_figures_without_its_comments(busy, tmp_path):
    lines = export(busy, "ftrace", tmp_path).read_text().splitlines(keepends=True)
    rep("import", "-", "-o", tmp_path / "b", input="".join(x for x in lines if x[0] != "#"))
    figures = ("count", "total_ns", "max_ns")
    for command, *keys in (("latency", "tid", "name"), ("kwork", "class", "name", "cpu")):
        expected = sorted(pick(table(command, busy), *keys, *figures))
        assert sorted(pick(table(command, tmp_path / "b"), *keys, *figures)) == expected != []


@pytest.mark.parametrize("offset_ns", [2**62, 2**63, 2**64 - 2**62])
def test_a_comment_with_an_impossible_wall_clock_is_skipped(busy, tmp_path, offset_ns):
    text = export(busy, "ftrace", tmp_path).read_text()
    text = re.sub(r"(?m)^(# schedrec trace \d+) \d+", rf"\1 {offset_ns}", text)
    assert "Skipped 1 line" in rep("import", "-", "-o", tmp_path / "b", input=text).stderr
    assert rep_json("info", tmp_path / "b")["start_wall_ns"] is None


def test_an_ftrace_window_has_only_its_events_and_its_gaps(trace):
    trace.cpus(0)
    trace.thread(7, "a")
    trace.switch(MS, 0, 0, 7)
    trace.switch(2 * MS, 0, 7, 0, "D")
    trace.lost(3 * MS, 0, MS, count=5)
    trace.waking(5 * MS, 0, 7)
    window = ["--from", "2ms", "--to", "5ms"]
    text = rep("export", trace.write(6 * MS), "--format", "ftrace", "-o", "-", *window).stdout
    assert [line for line in text.splitlines() if line[0] != "#"] == [
        "               a-7       [000] d....  1000.002000000: sched_switch: prev_comm=a prev_pid=7"
        " prev_prio=120 prev_state=D ==> next_comm=swapper/0 next_pid=0 next_prio=120",
        "CPU:0 [LOST 5 EVENTS]",
    ]


@pytest.mark.skipif("SCHEDREC_SANITIZED" in os.environ, reason="sanitizers need more memory")
def test_outputs_stream(tmp_path):
    """Each output is over twice the memory allowed."""
    limit = 8 * 2**20
    big = generate(tmp_path / "big.sched", events=400_000, cpus=2)
    calls = [["export", "--format", kind, "-o", "-"] for kind in ("perfetto", "ftrace")]
    for call in (*calls, ["dump", "--csv"]):
        result = rep(
            *call,
            big,
            binary=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
        )
        assert len(result.stdout) > 2 * limit


def test_the_documented_query_reproduces_latency(busy, tmp_path):
    other = Trace(tmp_path / "other.sched", host="other")
    schedule = Schedule(other, 3, 4, steps=3000)
    hosts = {rep_json("info", busy)["host"]: busy, "other": other.write(schedule.end_ns)}
    (tmp_path / "events.csv").write_text(rep("dump", *hosts.values(), "--csv").stdout)
    query = re.search(r"```sql\n(.*?)```", (SOURCE / "docs/exports.md").read_text(), re.S)[1]
    script = f".import --csv events.csv events\n.mode csv\n{query}"
    answer = run(need("sqlite3"), input=script, cwd=tmp_path).stdout
    found = {
        (host, int(tid)): [*map(int, rest)] for host, tid, *rest in csv.reader(io.StringIO(answer))
    }
    holders = Counter(thread.tid for thread in schedule.threads)
    expected = {
        (host, row["tid"]): [row["count"], row["total_ns"], row["max_ns"]]
        for host, path in hosts.items()
        for row in table("latency", path)
        if row["count"] and holders[row["tid"]] <= 1
    }
    assert len(expected) > 40
    assert {key: found[key] for key in expected} == expected


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_speedscope_reads_folded_stacks(incident, tmp_path):
    page = Path(need("speedscope")).resolve().parents[1] / "dist/release/index.html"
    folded = base64.b64encode(rep("stacks", incident, "--folded", binary=True).stdout).decode()
    (tmp_path / "load.js").write_text(f'speedscope.loadFileFromBase64("stacks.txt", "{folded}")')
    # What speedscope understood is read back from its own export, which it makes on Ctrl-S.
    save = """new Promise((done) => {
        URL.createObjectURL = (blob) => (blob.text().then(done), "#");
        HTMLAnchorElement.prototype.click = () => {};
        const keys = {key: "s", ctrlKey: true};
        setInterval(() => window.dispatchEvent(new KeyboardEvent("keydown", keys)), 100);
    })"""
    browser = Chromium(tmp_path / "profile")
    try:
        browser.call("Page.navigate", url=f"{page.as_uri()}#localProfilePath={tmp_path}/load.js")
        saved = json.loads(browser.evaluate(save))
    finally:
        browser.close()
    names, (profile,) = [frame["name"] for frame in saved["shared"]["frames"]], saved["profiles"]
    assert "compact_index" in names
    assert profile["endValue"] == sum(row["total_ns"] for row in table("stacks", incident))


@pytest.mark.parametrize(
    ("options", "advice"),
    [([], "--format"), (["--format", "ftrace", "-t", "1"], "only --format pprof")],
)
def test_a_wrong_export_says_what_is_valid(incident, options, advice):
    assert advice in rep("export", incident, "-o", "-", *options, status=2).stderr


def test_an_ftrace_rename_has_the_old_name():
    text = rep(
        "export", "--format", "ftrace", SOURCE / "tests/golden/v1-chain.sched", "-o", "-"
    ).stdout
    assert "oldcomm=planted newcomm=janitor" in text


@pytest.mark.parametrize(
    "call",
    ["stacks", "stacks --folded", "export --format perfetto -o -", "export --format pprof -o -"],
)
def test_a_partial_stack_is_marked(trace, call):
    trace.thread(7, "app")
    trace.switch(MS, 0, 0, 7)
    trace.switch(2 * MS, 0, 7, 0, "S", user_stack=["#truncated", "inner", "outer"])
    output = rep(*call.split(), trace.write(5 * MS), binary=True).stdout
    assert b"cut short" in (gzip.decompress(output) if "pprof" in call else output)
