"""perf.data, trace.dat and Perfetto files of a simulated machine, whole and damaged."""

import gzip
import random
import zlib
from dataclasses import replace
from functools import partial

import pytest

from support.foreign import (
    KERNELS,
    Loss,
    message,
    packet,
    perf_data,
    perfetto,
    perfetto_packets,
    trace_dat_6,
    trace_dat_7,
    zstd,
)
from support.programs import SOURCE, rep, rep_json, rep_lines
from support.tables import delays, pick, states, table
from support.trace import SECOND
from support.tracepoints import Event, Machine, as_ftrace
from support.tracer_text import read_events

MACHINE = Machine(5, steps=900)
EVENTS = MACHINE.events


def top_instance(events, **options):
    return trace_dat_7({"": events}, **options)


FORMS = {
    "perf.data": perf_data,
    "perf.data, pipe": partial(perf_data, pipe=True),
    "trace.dat 6": trace_dat_6,
    "trace.dat 7": top_instance,
    "trace.dat 7, plain": partial(top_instance, packing="none"),
    "perfetto": perfetto,
    "perfetto, compact": partial(perfetto, compact=True),
    "perfetto, zlib": partial(perfetto, packing="zlib"),
}
MORE_FORMS = {
    "perf.data -z": partial(perf_data, packing=81),
    "perf.data -z, since 6.16": partial(perf_data, packing=83),
    "trace.dat 7, zlib": partial(top_instance, packing="zlib"),
    "perfetto, zstd": partial(perfetto, packing="zstd"),
    "perfetto, old": partial(perfetto, is_old=True),
    "gzip": lambda events: gzip.compress(perf_data(events)),
} | {
    f"{form}, {name}": partial(FORMS[form], kernel=kernel)
    for form in ("perf.data", "trace.dat 6", "trace.dat 7")
    for name, kernel in list(KERNELS.items())[1:]
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "theirs").write_bytes(content)
        return tmp_path / "theirs"

    return save


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The events, by way of text."""
    path = tmp_path_factory.mktemp("text") / "text"
    path.write_text("\n".join(as_ftrace(EVENTS)))
    found = read_events(path)
    assert found.total() == len(EVENTS)
    return found


def runnable_ns(path):
    return {name: times.get("runnable", 0) for name, times in states(path).items()}


@pytest.mark.parametrize("form", FORMS | MORE_FORMS)
def test_each_form_has_the_machines_events_and_delays(saved, expected, form):
    path = saved((FORMS | MORE_FORMS)[form](EVENTS))
    assert runnable_ns(path) == MACHINE.runnable_ns()
    # The compact form does not say what a CPU ran before its first switch.
    assert (expected - read_events(path)).total() == len(MACHINE.cpus) * ("compact" in form)


def test_every_report_opens_such_a_file_as_it_does_its_import(saved, tmp_path):
    path, trace = saved(perf_data(EVENTS)), tmp_path / "t.sched"
    assert "from perf.data" in rep("import", path, "-o", trace).stderr
    for command in ("latency", "cpus", "wakeups", "timehist", "waits", "why -t 10", "map"):
        assert rep(*command.split(), path).stdout == rep(*command.split(), trace).stdout
    assert (
        rep("threads", "-", input=path.read_bytes(), binary=True).stdout.decode()
        == rep("threads", trace).stdout
    )
    assert rep("check", path).stderr == ""
    assert rep_json("info", path)["host"] == "web-3"
    assert {row["context"] for row in table("wakeups", path)} == {"task", "hardirq"}


@pytest.mark.parametrize("form", FORMS)
def test_a_loss_is_a_gap_between_that_cpus_events(saved, form):
    before, after = ([x for x in part if x.cpu == 1] for part in (EVENTS[:200], EVENTS[300:]))
    events = [
        *EVENTS[:200],
        *(x for x in EVENTS[200:300] if x.cpu != 1),
        Loss(1, 77),
        *EVENTS[300:],
    ]
    gaps = rep_json("info", saved(FORMS[form](events)))["gaps"]
    assert pick(gaps, "cpu", "start_ns", "duration_ns", "count") == [
        (
            1,
            before[-1].ns - EVENTS[0].ns,
            after[0].ns - before[-1].ns,
            None if "perfetto" in form else 77,
        )
    ]


def exceeds_the_truth(path):
    return [
        name for name, ns in runnable_ns(path).items() if ns > MACHINE.runnable_ns().get(name, 0)
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_cut_file_gives_what_it_has_and_says_so(saved, expected, form):
    content = FORMS[form](EVENTS)
    path = saved(content[: len(content) * 3 // 4 + 1])
    found = read_events(path)
    assert found.total() > len(EVENTS) / 4
    assert (found - expected).total() <= len(MACHINE.cpus) * ("compact" in form)
    assert not exceeds_the_truth(path)
    assert "unfinished" in rep("check", path, status=3).stdout


@pytest.mark.parametrize("kernel", KERNELS)
def test_perfs_events_are_told_by_their_shape_if_their_formats_are_gone(saved, expected, kernel):
    content = bytearray(perf_data(EVENTS, KERNELS[kernel]))
    content[48:56] = bytes(8)
    path = saved(content[: content.index(b"\x17\x08Dtracing") - 48])
    assert read_events(path) == expected
    assert "lacks the formats" in rep("info", path).stderr


@pytest.mark.parametrize("form", FORMS)
def test_damage_is_a_gap_and_what_follows_is_read(saved, form):
    content = bytearray(FORMS[form](EVENTS))
    # A ring starts at a whole page, and padding lies before it.
    at = len(content) // 2 // 4096 * 4096 if "trace.dat" in form else len(content) // 2
    content[at + 40 : at + 340] = b"\xfe" * 300
    path = saved(content)
    assert len(EVENTS) / 2 < read_events(path).total() < len(EVENTS)
    assert not exceeds_the_truth(path)
    result = rep("check", path, status=3)
    assert "damaged" in result.stdout
    assert "is damaged at offset" in result.stderr


def test_switches_that_a_file_lacks_are_not_blamed_on_the_kernel(saved):
    switches = [event for event in EVENTS if event.name == "sched_switch"]
    path = saved(perf_data([event for event in EVENTS if event is not switches[100]]))
    assert "The file lacked at least 1 switch" in rep_json("summary", path)["trust"]


def test_one_garbled_time_does_not_stretch_the_trace(saved):
    events = [*EVENTS[:99], replace(EVENTS[99], ns=EVENTS[99].ns + (1 << 45)), *EVENTS[100:]]
    path = saved(perf_data(events))
    assert rep_json("info", path)["duration_ns"] == EVENTS[-1].ns - EVENTS[0].ns
    assert not exceeds_the_truth(path)


@pytest.mark.parametrize("form", FORMS)
def test_any_damage_ends_in_a_result_or_a_message(saved, form):
    content, chance = FORMS[form](EVENTS[:120]), random.Random(form)
    for _ in range(6):
        damaged = bytearray(content)
        for _ in range(20):
            damaged[chance.randrange(10, len(damaged))] = chance.randrange(256)
        result = rep("latency", saved(damaged), status=None)
        assert result.returncode == 0 or (result.returncode == 1 and result.stderr)


def test_instances_are_merged_and_an_event_in_two_counts_once(saved, expected):
    switches = [replace(x, ns=x.ns + 300) for x in EVENTS if x.name == "sched_switch"]
    wakings = [x for x in EVENTS if x.name == "sched_waking"]
    rest = [x for x in EVENTS if x.name != "sched_waking"]
    assert read_events(saved(trace_dat_7({"": rest, "a": wakings, "b": switches}))) == expected


def test_an_instance_with_another_clock_is_left_out(saved, expected):
    others = [replace(x, ns=x.ns + 9 * SECOND) for x in EVENTS if x.name == "sched_waking"]
    path = saved(trace_dat_7({"": others, "a": EVENTS}, clocks={"a": "boot"}))
    assert read_events(path) == expected
    assert "different clocks" in rep("info", path).stderr
    path = saved(trace_dat_7({"": EVENTS}, clocks={"": "x86-tsc"}))
    assert "not in seconds" in rep("info", path, status=1).stderr


@pytest.mark.parametrize("kernel", KERNELS)
def test_trace_cmds_stacks_are_named_from_its_own_symbols(saved, kernel):
    frames = ["schedule", "pipe_read", "do_syscall_64"]
    stack = Event(EVENTS[0].ns + 1, EVENTS[0].cpu, 0, "kernel_stack", {"size": 3, "caller": frames})
    path = saved(trace_dat_6([EVENTS[0], stack, *EVENTS[1:20]], KERNELS[kernel]))
    rows = [row for row in rep_lines("dump", path, "--stacks") if row.get("kernel_stack")]
    assert pick(rows, "time_ns", "kernel_stack") == [(0, frames)]


@pytest.mark.parametrize("kernel", ["64 bits", "big-endian"])
def test_perfs_frames_are_offsets_in_their_binaries_and_never_addresses(saved, kernel):
    rows = rep_lines(
        "dump",
        saved(perf_data(EVENTS, KERNELS[kernel], callchains=True)),
        "--stacks",
        "--type",
        "switch",
    )
    stacks = {row["prev_tid"]: (row["kernel_stack"], row["user_stack"]) for row in rows}
    assert stacks[10] == stacks[11] == (["[kernel]+0x8"], ["app+0x2010", "app+0x2020"])
    assert stacks[12][1] == ["[unknown]"] * 2


def test_perfettos_process_tree_and_clocks_are_kept(saved):
    tree = message((1, message((1, 10), (3, "/bin/app"))), (2, message((1, 11), (3, 10))))
    clocks = message((1, message((1, 6), (2, SECOND))), (1, message((1, 1), (2, 1001 * SECOND))))
    path = saved(packet((6, clocks)) + perfetto(EVENTS) + packet((2, tree)))
    assert sorted(pick(table("threads", path, "-p", 10), "tid", "name")) == [
        (10, "job 10"),
        (11, "job 11"),
    ]
    assert rep_json("info", path)["start_wall_ns"] == EVENTS[0].ns + 1000 * SECOND


def test_a_perfetto_ring_that_wrapped_or_dropped_packets_has_gaps(saved):
    late = [x for at, x in enumerate(EVENTS) if x.cpu or at > 300]
    stats = packet((35, message((1, message((3, 5))))))
    path = saved(perfetto(late, compact=True) + stats)
    assert 0 in [gap["cpu"] for gap in rep_json("info", path)["gaps"]]
    assert not exceeds_the_truth(path)
    packets = perfetto_packets(EVENTS, compact=True)
    packets[20:26] = [packet((42, 1))]
    assert len(rep_json("info", saved(b"".join(packets)))["gaps"]) == len(MACHINE.cpus)
    assert not exceeds_the_truth(path)


def test_our_own_perfetto_export_reads_back(tmp_path):
    sample, export = SOURCE / "tests/golden/v1-chain.sched", tmp_path / "export"
    for _ in range(2):
        rep("export", sample, "--format", "perfetto", "-o", export)
    keys = ("tid", "tgid", "name", "running_ns", "runnable_ns", "blocked_ns")
    workload = partial(
        table, "threads", "-p", table("threads", sample, "--name", "frontend")[0]["tgid"]
    )
    assert pick(workload(export), *keys) == pick(workload(sample), *keys)
    assert delays(export)["frontend"] == delays(sample)["frontend"]


def test_an_export_does_not_replace_another_tracers_perfetto_file(saved):
    path = saved(perfetto(EVENTS))
    rep(
        "export",
        SOURCE / "tests/golden/v1-chain.sched",
        "--format",
        "perfetto",
        "-o",
        path,
        status=2,
    )
    assert path.read_bytes() == perfetto(EVENTS)


@pytest.mark.slow
def test_a_file_that_swells_beyond_reason_is_refused(saved):
    zeros = message((1, message((133, zstd(message((1, message((900, bytes(1 << 20))))) * 60)))))
    assert "decompression bomb" in rep("info", saved(zeros * 3), status=1).stderr
    columns = message(
        (5, "a"), *((number, b"\1" * 3_000_000) for number in (1, 2, 3)), (6, bytes(3_000_000))
    )
    dense = message((1, message((50, zlib.compress(packet((1, message((4, columns)))))))))
    assert "decompression bomb" in rep("info", saved(dense), status=1).stderr


def test_a_folder_is_named_with_what_converts_it(tmp_path):
    for name, advice in (("data.0", "perf inject"), ("metadata", "babeltrace2")):
        (tmp_path / name).touch()
        assert advice in rep("info", tmp_path, status=1).stderr
