"""What the recorder's budget left to estimate stays marked, and keeps its weight, in every copy."""

import pytest

from support.programs import rep, rep_json, rep_lines
from support.readers import perfetto_packets
from support.tables import pick, table
from support.trace import MS, SECOND, START_NS, Trace
from support.trace_processor import TraceProcessor

ESTIMATED = "Some detail is estimated from samples."
WORDS = "Estimated from samples: time in short softirqs, stacks of runs under 2 ms."
NET_RX = 3


@pytest.fixture
def sampled(tmp_path):
    """Sampled from 10 to 50 ms, with a checkpoint at 20 ms."""
    trace = Trace(tmp_path / "t.sched", sample_hz="1000")
    trace.cpus(0, idle=False)
    trace.thread(5, "worker", running=True)
    trace.event(5 * MS, 0, "sample", tid=5, user_stack=["exact"])
    trace.event(10 * MS, 0, "sampled", flags="softirqs|short_runs", duration_ns=40 * MS)
    trace.lost(10 * MS, 0, 40 * MS, count=0, classes="softirq", cause="shed")
    trace.end_round(20 * MS, new_segment=True)
    trace.event(25 * MS, 0, "sample", tid=5, user_stack=["brief"], weight=4)
    trace.event(26 * MS, 0, "softirq_raise", vector=NET_RX)
    trace.event(30 * MS, 0, "softirq_entry", vector=NET_RX, flags="found")
    trace.event(31 * MS, 0, "softirq_exit", vector=NET_RX)
    trace.event(32 * MS, 0, "softirq_skipped", vector=NET_RX, count=31, duration_ns=MS)
    trace.switch(40 * MS, 0, 5, 0, user_stack=["guess"], stack_flags="presumed")
    trace.waking(41 * MS, 0, 5)
    trace.switch(41 * MS, 0, 0, 5)
    trace.switch(55 * MS, 0, 5, 0, user_stack=["taken"])
    return trace.write(60 * MS)


@pytest.mark.parametrize(
    ("window", "is_estimated"),
    [
        ([], True),
        (["--from", "22ms", "--to", "45ms"], True),
        (["--to", "10ms"], False),
        (["--from", "50ms"], False),
    ],
)
def test_a_window_and_its_cut_say_whether_they_are_estimated(sampled, window, is_estimated):
    cut = sampled.with_name("cut.sched")
    rep("cut", sampled, *window, "-o", cut)
    for arguments in ([sampled, *window], [cut]):
        assert (ESTIMATED in " ".join(rep("summary", *arguments).stdout.split())) == is_estimated


@pytest.mark.parametrize("command", [["cut", "--from", "22ms"], ["redact", "--keep", "*"]])
def test_a_copy_keeps_weights_and_marks(sampled, command):
    copy = sampled.with_name("copy.sched")
    rep(*command, sampled, "-o", copy)
    assert (["brief"], 4 * MS) in pick(table("stacks", copy, "--on-cpu"), "user", "total_ns")
    assert pick(table("kwork", copy), "count", "estimated_count") == [(32, 31)]
    info = rep_json("info", copy)
    assert (info["estimated"], info["lacks"]) == (["softirqs", "short_runs"], "Nothing lost.")
    assert info["stacks"]["estimated"] == 1


def test_ftrace_text_keeps_estimated_softirqs(sampled):
    back = sampled.with_name("back.sched")
    text = rep("export", sampled, "--format", "ftrace", "-o", "-").stdout
    rep("import", "-", "-o", back, input=text)
    (entry,) = rep_lines("dump", back, "--type", "softirq_entry")
    assert entry["flags"] == ["found"]
    for view in ([], ["--latency"]):
        assert table("kwork", back, *view) == table("kwork", sampled, *view)


@pytest.mark.parametrize(("from_ms", "samples"), [(0, [(5, 1), (25, 4)]), (22, [(25, 4)])])
def test_perfetto_counts_weights_and_marks_estimates(sampled, from_ms, samples):
    exported = sampled.with_name("export")
    rep("export", sampled, "--format", "perfetto", "--from", f"{from_ms}ms", "-o", exported)
    ms, start_ms = f"(ts - {START_NS}) / {MS}", max(from_ms, 10)
    processor = TraceProcessor()
    try:
        processor.load(exported)
        assert processor.select(f"{ms}, COUNT(*)", "perf_sample GROUP BY ts") == samples
        on_track = "slice JOIN track t ON t.id = track_id WHERE t.name = 'CPU 0 sampling'"
        assert processor.select(f"{ms}, dur / {MS}, slice.name", on_track) == [
            (start_ms, 50 - start_ms, WORDS)
        ]
        presumed = "slice WHERE EXTRACT_ARG(arg_set_id, 'debug.stacks') = 'presumed'"
        assert processor.select(f"{ms}, name", presumed) == [(40, "sleeping")]
    finally:
        processor.close()


def test_an_absurd_weight_cannot_swell_an_export(trace, tmp_path):
    trace.cpus(0, idle=False)
    trace.thread(5, "worker", running=True)
    trace.event(MS, 0, "sample", tid=5, weight=2**32 - 1)
    rep("export", trace.write(SECOND), "--format", "perfetto", "-o", tmp_path / "p")
    assert sum(bool(packet.sample) for packet in perfetto_packets(tmp_path / "p")) == 64
