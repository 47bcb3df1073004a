"""Perfetto's own trace processor finds the threads and states that rep prints."""

from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from support.foreign import perfetto
from support.programs import SOURCE, rep, rep_json, rep_lines
from support.schedule import Schedule
from support.server import SECRET_ID, WORKER, Server, queue_one
from support.storm import storm
from support.tables import STATES, states, table, window
from support.trace import MS, US, Trace, an_object
from support.trace_processor import TraceProcessor
from support.tracepoints import START_NS, Machine, switch

STATE_OF = {"Running": "running", "R": "runnable", "R+": "runnable", "D": "blocked"}
STATE_OF |= dict.fromkeys("SITtP", "sleeping") | dict.fromkeys("XZ", "dead")
WHOLE_QUEUE_THROTTLING = "context|iowait|throttling|snapshot|attributes|migrations|wakings"
RECORDINGS = [
    "tests/golden/v1-chain.sched",
    "tests/golden/v1-x86_64.sched",
    "tests/golden/v1-arm64.sched",
]


@pytest.fixture(scope="module")
def processor():
    started = TraceProcessor()
    yield started
    started.close()


class Export:
    """A loaded export. Times are from the start of the trace."""

    def __init__(self, processor, folder, path, from_ns=0, to_ns=None):
        info = rep_json("info", path)
        self.zero = info["start_monotonic_ns"]
        self.from_ns, self.to_ns = from_ns, to_ns or info["duration_ns"]
        options = window(self.from_ns, self.to_ns)
        rep("export", path, "--format", "perfetto", "-o", folder / "export", *options)
        processor.load(folder / "export")
        self.select = processor.select
        self.expected = table("threads", path, *options)
        self.unwoken_ns, forked_ns = Counter(), {}
        for row in rep_lines("dump", path, "--type", "fork,wakeup_new", *options):
            if row["type"] == "fork":
                forked_ns[row["tid"]] = row["time_ns"]
            elif row["tid"] in forked_ns:
                self.unwoken_ns[row["tid"]] += row["time_ns"] - forked_ns.pop(row["tid"])

    def threads(self):
        """(tid, name, process, start, end)"""
        times = f"thread.start_ts - {self.zero}, thread.end_ts - {self.zero}"
        joined = "thread LEFT JOIN process USING (upid) WHERE tid ORDER BY tid, utid"
        return self.select(f"tid, thread.name, pid, {times}", joined)

    def errors(self):
        """A stack on a slice is a field that only Perfetto v53 and later know."""
        bad = "stats WHERE value AND severity <> 'info' AND name <> 'unknown_extension_fields'"
        return self.select("name, value", bad)

    def states(self, with_waits):
        """(tid, time by state) of each thread. A slice of the Waits track outranks a state."""
        changes, waits = defaultdict(list), defaultdict(list)
        for utid, *change in self.select(f"utid, ts - {self.zero}, state", "thread_state"):
            changes[utid].append(change)
        on_waits = "slice JOIN thread_track t ON t.id = track_id WHERE t.name = 'Waits'"
        for utid, start, ns, name in self.select(
            f"utid, ts - {self.zero}, dur, slice.name", on_waits
        ):
            waits[utid].append((start, start + ns, name))
        return [
            (tid, self._add_up(changes[utid], waits[utid] if with_waits else []))
            for utid, tid in self.select("utid, tid", "thread WHERE tid")
        ]

    def _add_up(self, changes, waits):
        edges = {self.from_ns, self.to_ns, *(time_ns for time_ns, _ in changes)}
        edges |= {time_ns for wait in waits for time_ns in wait[:2]}
        found, state = Counter(), "dead"
        changes, waits = sorted(changes, key=lambda change: change[0])[::-1], sorted(waits)[::-1]
        for start, end in pairwise(sorted(edges)):
            while changes and changes[-1][0] <= start:
                state = STATE_OF[changes.pop()[1]]
            while waits and waits[-1][1] <= start:
                waits.pop()
            if self.from_ns <= start < self.to_ns:
                found[waits[-1][2] if waits and waits[-1][0] <= start else state] += end - start
        return found

    def check_states(self, with_waits=False, error_ns=0):
        """Perfetto starts a new thread at its first waking, so it lacks the sleep until then."""
        found, expected = defaultdict(list), defaultdict(list)
        for tid, times in self.states(with_waits):
            found[tid].append([times[state] for state in STATES])
        for row in self.expected:
            expected[row["tid"]].append([row[f"{state}_ns"] or 0 for state in STATES])
        assert {tid: len(all_) for tid, all_ in found.items()} == {
            tid: len(all_) for tid, all_ in expected.items()
        }
        for tid, holders in found.items():
            theirs, ours = (
                [sum(column) for column in zip(*x, strict=True)] for x in (holders, expected[tid])
            )
            ours[STATES.index("sleeping")] -= self.unwoken_ns[tid]
            assert theirs == pytest.approx(ours, abs=error_ns, rel=0), tid


@pytest.fixture
def load(processor, tmp_path):
    return lambda *arguments: Export(processor, tmp_path, *arguments)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_has_its_threads_names_ends_and_states(load, name):
    export = load(SOURCE / name)
    threads = export.threads()
    assert Counter(thread[:3] for thread in threads) == Counter(
        (row["tid"], row["name"], row["tgid"]) for row in export.expected
    )
    switches = rep_lines("dump", SOURCE / name, "--type", "switch")
    deaths = {row["prev_tid"]: row["time_ns"] for row in switches if row["state"] in "XZ"}
    assert deaths and {tid for tid, *_, end in threads if end} == set(deaths)
    for tid, _, process, _, end in threads:
        assert tid not in deaths or (end >= deaths[tid] if tid == process else end == deaths[tid])
    export.check_states(with_waits=True, error_ns=2)
    assert export.errors() == []


def test_renamed_threads_have_their_last_names(load):
    names = {name for _, name, *_ in load(SOURCE / RECORDINGS[0]).threads()}
    assert {"frontend", "backend", "janitor"} <= names


@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.parametrize("span", [(), (30 * MS + 7 * US, 50 * MS + 5 * US)])
def test_perfettos_own_states_are_exact(load, tmp_path, processes, span):
    """With more threads than the replay keeps, and each tid used three times."""
    export = load(storm(tmp_path / "t.sched", 3000, processes=processes, tids=3000), *span)
    export.check_states()
    assert export.errors() == []
    assert len(export.select("pid", "process WHERE pid")) == (
        len(export.expected) if processes else 2
    )
    assert len([end for *_, end in export.threads() if not end]) == 2 + bool(span)


@pytest.mark.parametrize("seed", [0, 4, 5, 7])
def test_states_of_random_schedules(load, tmp_path, seed):
    """Events of one instant on two CPUs move apart by a nanosecond."""
    trace = Trace(tmp_path / "t.sched", facts=WHOLE_QUEUE_THROTTLING)
    gaps, quota = seed % 3 == 1, seed % 3 == 2
    schedule = Schedule(trace, seed, [1, 3, 8][seed // 3], gaps=gaps, quota=quota, cpu_ids=1024)
    path = trace.write(schedule.end_ns)
    for span in ((), (schedule.end_ns // 3, schedule.end_ns // 3 * 2)):
        export = load(path, *span)
        export.check_states(with_waits=gaps or quota, error_ns=20)
        assert gaps or export.errors() == []


def test_an_early_waking_and_a_bare_wakeup_end_a_sleep(load, trace):
    trace.cpus(0, 1)
    trace.thread(7, "a", running=True, cpu=2)
    trace.waking(10, 1, 7)
    trace.switch(20, 2, 7, 0, "S")
    trace.switch(50, 2, 0, 7)
    trace.switch(60, 2, 7, 0, "D")
    trace.event(70, 1, "wakeup", tid=7, target_cpu=2)
    assert load(trace.write(100)).states(with_waits=False) == [
        (7, {"running": 30, "runnable": 60, "blocked": 10})
    ]


def test_a_process_lasts_until_its_last_thread_ends(load, trace):
    trace.thread(5, "main thread", running=True, cpu=0)
    trace.thread(6, "worker", running=True, cpu=1, tgid=5)
    trace.switch(10, 0, 5, 0, "Z")
    trace.switch(20, 1, 6, 0, "R")
    trace.switch(30, 1, 0, 6)
    trace.switch(40, 1, 6, 0, "X")
    export = load(trace.write(100))
    assert export.threads() == [(5, "main thread", 5, None, 41), (6, "worker", 5, None, 40)]
    assert export.select("name", "process WHERE pid") == [("main thread",)]
    export.check_states()


def test_a_thread_that_takes_the_leaders_tid_stays_one(load, trace):
    trace.thread(5, "leader", running=True, cpu=0)
    trace.thread(6, "worker", running=True, cpu=1, tgid=5)
    trace.event(10, 0, "exit", tid=5)
    trace.switch(20, 0, 5, 0, "X")
    trace.event(30, 1, "rename", tid=5, name="program")
    trace.event(31, 1, "exec", tid=5, old_tid=6)
    trace.event(40, 1, "fork", tid=6, tgid=6, parent_tid=5, name="child")
    trace.event(40, 1, "wakeup_new", tid=6, waker_tid=5, context="task", target_cpu=0)
    trace.switch(50, 1, 5, 0, "D")
    export = load(trace.write(100))
    assert [thread[:2] for thread in export.threads()] == [
        (5, "leader"),
        (6, "program"),
        (6 + 2**22, "child"),
    ]
    assert dict(export.states(with_waits=False))[6] == {"running": 50, "blocked": 50}


def test_requests_are_slices_even_where_they_overlap(processor, tmp_path):
    server = Server(tmp_path / "trace.sched")
    server.serve(2)
    server.begin("outer")
    queue_one(server)
    server.begin("late")
    server.run(MS)
    server.mark("done", serial=3)
    export = Export(processor, tmp_path, server.finish())
    tables = "slice JOIN track t ON t.id = track_id WHERE t.name = 'Requests' ORDER BY ts"
    shown = f"slice.name, ts - {export.zero}, dur, extract_arg(arg_set_id, 'debug.id')"
    rows = rep_json("requests", server.path, "--sort", "start")["requests"]
    assert [tuple(row) for row in export.select(shown, tables)] == [
        (row["name"], row["start_ns"], row["duration_ns"], row["id"] and str(SECRET_ID))
        for row in rows
    ]
    on_thread = "slice JOIN thread_track t ON t.id = track_id JOIN thread USING (utid)"
    assert (
        len(export.select("dur", f"{on_thread} WHERE t.name = 'Requests' AND tid = {WORKER}")) == 3
    )


def test_lateness_is_a_slice_from_when_the_timer_was_due(load, tmp_path):
    trace = Trace(tmp_path / "t")
    trace.cpus(0, idle=True)
    trace.thread(5, "audio")
    trace.event(4 * MS, 0, "timer", tid=5, overdue_ns=3 * MS, flags="own")
    trace.waking(4 * MS + US, 0, 5, context="hardirq", flags="timer")
    trace.switch(5 * MS, 0, 0, 5, "R")
    export = load(trace.write(6 * MS))
    late = "slice JOIN thread_track t ON t.id = track_id JOIN thread USING (utid)"
    rows = export.select(f"tid, t.name, ts - {export.zero}, dur", f"{late} WHERE slice.name='late'")
    assert [tuple(row) for row in rows] == [(5, "Lateness", MS, 4 * MS)]
    assert export.errors() == []


@pytest.mark.parametrize(
    "options",
    [{}, {"compact": True, "packing": "zlib"}, {"compact": True, "is_old": True}],
    ids=str,
)
def test_an_imported_trace_has_perfettos_time_by_state(processor, tmp_path, options):
    machine, path = Machine(3), tmp_path / "theirs"
    # Perfetto drops each CPU's first compact switch, so those are of threads that do not count.
    events = [switch(START_NS - 9, cpu, 0, "R", 100 + cpu) for cpu in machine.cpus]
    events += [switch(START_NS, cpu, 100 + cpu, "S", 0) for cpu in machine.cpus] + machine.events
    path.write_bytes(perfetto(events, **options))
    processor.load(path)
    theirs = defaultdict(Counter)
    length = f"iif(dur < 0, {events[-1].ns} - ts, dur)"
    for name, state, ns in processor.select(
        f"name, state, {length}", "thread_state JOIN thread USING (utid) WHERE tid BETWEEN 1 AND 99"
    ):
        theirs[name][STATE_OF[state.replace("DN", "I")]] += ns
    ours = {name: Counter(times) for name, times in states(path, "--name", "job ??").items()}
    for times in ours.values():
        del times["unknown"]
    assert ours == {name: +times for name, times in theirs.items()}


def test_a_wait_has_its_object_and_holder(load, trace):
    trace.cpus(0, 1, idle=False)
    trace.thread(5, "owner", cpu=1, running=True)
    trace.thread(6, "app", running=True)
    trace.switch(MS, 0, 6, 0, on=an_object("flock", 1, holder=5, name="/run/x.lock"))
    rows = load(trace.write(9 * MS)).select(
        "key, string_value", "slice JOIN args USING (arg_set_id)"
    )
    expected = {"object": "a lock on /run/x.lock", "holder": "owner", "holder_tid": "5"}
    assert {(f"debug.{key}", text) for key, text in expected.items()} <= set(map(tuple, rows))
