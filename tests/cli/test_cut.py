"""rep cut: a smaller whole trace with the same figures."""

import random
import struct

import pytest

from support import assembler
from support.incident import END_NS, FRONTEND, STALL_NS, add_incident, generate, unpacked
from support.programs import rep, rep_json, rep_lines
from support.tables import window
from support.trace import MS, SECOND, US


def cut(path, *options):
    out = path.with_name("cut.sched")
    rep("cut", path, *options, "-o", out)
    return out


def rows(command, key, *arguments):
    return sorted(rep_json(command, *arguments)[key], key=lambda row: repr(row))


def assert_same_figures(path, from_ns, to_ns):
    part = cut(path, *window(from_ns, to_ns))
    for command, key in [("threads", "threads"), ("cpus", "cpus")]:
        assert rows(command, key, part) == rows(command, key, path, *window(from_ns, to_ns))
    rep("check", part)
    return part


@pytest.fixture
def incident(trace):
    return add_incident(trace).write(END_NS)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "large.sched"
    return generate(path, events=300_000, cpus=4, threads=40, stacks=100)


def test_figures_in_any_window_equal_the_originals(large):
    duration_ns = rep_json("info", large)["duration_ns"]
    pick = random.Random(1)
    for _ in range(6):
        assert_same_figures(large, *sorted(pick.sample(range(duration_ns), 2)))


@pytest.mark.parametrize(
    "from_ns, to_ns",
    [
        (0, 5 * MS),
        (STALL_NS, STALL_NS + 10 * US),  # Each edge is the time of an event.
        (STALL_NS + 30 * MS, STALL_NS + 31 * MS),  # No event at all.
        (70 * MS, 1290 * MS),  # Throttled at both edges.
        (1999 * MS, END_NS),
    ],
)
def test_figures_hold_at_awkward_edges(incident, from_ns, to_ns):
    part = assert_same_figures(incident, from_ns, to_ns)
    assert rep_json("info", part)["duration_ns"] == to_ns - from_ns


def test_delays_and_stacks_equal_the_originals(incident):
    edges = window(505 * MS, 705 * MS)
    part = cut(incident, *edges)
    figures = ("tid", "count", "total_ns", "max_ns", "p50_ns", "p99_ns")
    ours, theirs = (
        [[row[key] for key in figures] for row in rep_json("latency", *arguments)["threads"]]
        for arguments in ([part], [incident, *edges])
    )
    assert ours == theirs != []
    assert rows("stacks", "stacks", part) == rows("stacks", "stacks", incident, *edges)


@pytest.mark.parametrize("from_ns", [0, 500 * MS])
def test_a_gap_survives(trace, from_ns):
    trace.cpus(0)
    trace.thread(5, "T")
    trace.waking(1 * MS, 0, 5)
    trace.lost(2 * MS, 0, 898 * MS, count=77)
    trace.switch(901 * MS, 0, 0, 5)
    part = assert_same_figures(trace.write(SECOND), from_ns, 950 * MS)
    assert rep_json("info", part)["lost"] == 77
    assert rep_json("threads", part)["threads"][0]["unknown_ns"] == 901 * MS - max(from_ns, 2 * MS)
    assert not any(row["count"] for row in rep_json("latency", part)["threads"])


def test_only_the_definitions_used_are_kept(incident):
    assert b"lookup_index" in unpacked(incident)
    text = unpacked(cut(incident, *window(SECOND, 1100 * MS)))
    assert b"call_backend" in text
    assert b"lookup_index" not in text


def test_the_wall_clock_is_the_originals(trace):
    trace.header["wall_offset_ns"] = 1_700_000_000 * SECOND
    path = add_incident(trace).write(END_NS)
    moment = ["--from", "@1700001000.6", "--to", "+1ms"]
    before, after = (rep_lines("dump", p, *moment) for p in (path, cut(path, "--from", "0.5")))
    assert [e["time_ns"] - 500 * MS for e in before] == [e["time_ns"] for e in after] != []


def test_a_step_of_the_wall_clock_survives(tmp_path):
    def header(offset_ns):
        without_clock = struct.pack("<q", 0) + assembler.varints(1, 0x2007)
        with_clock = struct.pack("<q", offset_ns) + assembler.varints(1, 0x2207)
        return assembler.header().replace(without_clock, with_clock)

    file = assembler.Assembler().segment(body=header(1000 * SECOND)).round(SECOND)
    path = tmp_path / "stepped.sched"
    path.write_bytes(file.segment(body=header(5000 * SECOND)).round(2 * SECOND).data())
    whole = cut(path)
    for moment, instant in [("@1005.25", "0.25"), ("@5006.5", "1.5")]:
        assert f"--from {instant}" in rep("cut", whole, "--from", moment, "-o", "/dev/null").stderr


def test_a_finding_comes_with_its_context_and_its_answer(incident):
    finding = next(f for f in rep_json("summary", incident)["findings"] if f["tid"] == FRONTEND)
    length_ns = finding["end_ns"] - finding["start_ns"]
    part = cut(incident, finding["number"])
    assert rep_json("info", part)["duration_ns"] == length_ns + 200 * MS
    again = rep_json("why", part, "-t", FRONTEND, *window(100 * MS, 100 * MS + length_ns))
    assert again["causes"] == rep_json("why", incident, finding["number"])["causes"]
    part = cut(incident, finding["number"], "--context", "1ms")
    assert rep_json("info", part)["duration_ns"] == length_ns + 2 * MS


@pytest.mark.parametrize("limit", [20_000, 150_000, 600_000])
@pytest.mark.parametrize("edge", [[], ["--from", "0.1"], ["--to", "1.2"]])
def test_a_size_limit_is_met_and_mostly_used(large, limit, edge):
    out = large.with_name("fitted.sched")
    log = rep("cut", large, *edge, "--max-size", limit, "-o", out).stderr
    assert 0.85 * limit <= out.stat().st_size <= limit
    assert "to fit" in log
    assert not edge or f"{edge[0]} {edge[1]}" in log
    rep("check", out)


def test_a_size_limit_keeps_the_worst_finding(incident):
    worst = rep_json("summary", incident)["findings"][0]
    limit = cut(incident, "1").stat().st_size + 100
    words = rep("cut", incident, "--max-size", limit, "-o", "/dev/null").stderr.split()
    from_s, to_s = (float(words[words.index(edge) + 1][:-1]) for edge in ("--from", "--to"))
    assert from_s * SECOND <= worst["start_ns"] < worst["end_ns"] <= to_s * SECOND
    assert to_s - from_s < 2


def test_a_generous_limit_changes_nothing(incident):
    assert cut(incident).read_bytes() == cut(incident, "--max-size", "25M").read_bytes()


def test_an_impossible_limit_is_refused(incident, tmp_path):
    error = rep("cut", incident, "--max-size", "100", "-o", tmp_path / "x", status=1).stderr
    assert "no part of" in error
    assert not (tmp_path / "x").exists()


def test_an_unfinished_file_is_repaired(large, tmp_path):
    broken = tmp_path / "broken.sched"
    broken.write_bytes(large.read_bytes()[: large.stat().st_size * 2 // 3])
    rep("check", broken, status=3)
    whole = cut(broken)
    rep("check", whole)
    assert rep_json("info", whole)["complete"]
    assert rows("threads", "threads", whole) == rows("threads", "threads", broken) != []


def test_damage_becomes_unknown_time(large, tmp_path):
    data = bytearray(large.read_bytes())
    data[len(data) // 2] ^= 0xFF
    broken = tmp_path / "broken.sched"
    broken.write_bytes(data)
    rep("check", broken, status=3)
    whole = cut(broken)
    rep("check", whole)
    threads = rows("threads", "threads", whole)
    assert threads == rows("threads", "threads", broken)
    assert any(thread["unknown_ns"] for thread in threads)


def test_it_works_in_a_pipe(incident):
    piped = rep("cut", "-", "--to", "1", "-o", "-", input=incident.read_bytes(), binary=True)
    assert piped.stdout == cut(incident, "--to", "1").read_bytes()


@pytest.mark.parametrize(
    "options, message",
    [
        ([], "needs -o"),
        (["-o", "trace.sched"], "is the input"),
        (["99", "-o", "x"], "99"),
        (["-t", "101", "-o", "x"], "keeps every thread"),
        (["--from", "5s", "-o", "x"], "5s"),
    ],
)
def test_wrong_calls_lose_nothing(incident, options, message):
    before = incident.read_bytes()
    assert message in rep("cut", *options, cwd=incident.parent, status=2).stderr
    assert incident.read_bytes() == before
    assert list(incident.parent.iterdir()) == [incident]
