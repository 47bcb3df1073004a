"""rep redact lets no name through, however its input was cut, joined or damaged."""

import random

import pytest

from support import assembler, spec_reader
from support.incident import unpacked
from support.programs import SOURCE, rep, rep_json, rep_lines
from support.trace import MS, SECOND, START_NS, Trace

MARK = b"ZQX"
ROUNDS = 6


def add_round(trace, rng, number):
    """Each recording uses its strings in its own order, so equal ids have different roles."""
    at, name = number * MS, f"ZQX{rng.randrange(10**6)}"
    tid, kernel_tid = rng.sample(range(10, 20), 2)
    stacks = {
        "kernel_stack": [f"wait_{number}", "schedule"],
        "user_stack": [f"{name}_f@/{name}/bin", f"{name}_g@/{name}/lib"],
    }
    events = [
        ("thread", {"tid": tid, "name": name}),
        ("thread", {"tid": kernel_tid, "name": f"kswapd{number}", "flags": "kernel"}),
        ("attributes", {"tid": tid, "cgroup": f"/{name}", "affinity": f"0-{number}"}),
        ("irq_entry", {"irq": 1, "name": f"eth{number}"}),
        ("work_start", {"tid": kernel_tid, "name": f"flush_{number}"}),
        ("lock_begin", {"tid": tid, "name": f"lock_{number}"}),
        ("switch", {"prev_tid": tid, "next_tid": 0, **stacks}),
    ]
    rng.shuffle(events)
    for step, (kind, fields) in enumerate([*events, ("rename", {"tid": tid, "name": name + "r"})]):
        trace.event(at + step, 0, kind, **fields)
    trace.end_round(at + MS, new_segment=number == 2)


def without_id(data, first_sequence):
    """As the first release wrote it."""
    parts = []
    for chunk in spec_reader.chunks_of(data):
        sequence = chunk.sequence and chunk.sequence % 2**40 + first_sequence
        header = assembler.chunk(
            **dict(list(chunk._replace(sequence=sequence)._asdict().items())[1:])
        )
        parts += [header, data[chunk.offset + len(header) : spec_reader.end_of(chunk)]]
    return b"".join(parts)


def recordings(folder, rng, has_ids):
    for number in range(4):
        trace = Trace(folder / "part", start_ns=START_NS + number * SECOND, host="ZQX-host")
        for each in range(ROUNDS):
            add_round(trace, rng, each)
        data = trace.write(ROUNDS * MS).read_bytes()
        yield data if has_ids else without_id(data, number // 2 * 1000 * number)


def mangled(rng, files):
    def place(data):
        edges = [chunk.offset for chunk in spec_reader.chunks_of(data)]
        return rng.choice(edges) if rng.random() < 0.5 else rng.randrange(len(data))

    first, second = rng.sample(files, 2)
    start, end = sorted((place(first), place(first)))
    middle = second[slice(*sorted((place(second), place(second))))]
    return rng.choice(
        [
            first[:end],
            first[:start] + first[end:],
            first[:end] + second,
            first[:end] + second[place(second) :],
            first[:end] + second[place(second) :],
            first[:start] + middle + first[end:],
            first[:start] + middle + first[start:],
            (first[:start] + middle + first[start + len(middle) :])[: len(first)],
        ]
    )


@pytest.mark.parametrize("has_ids", [True, False])
def test_no_name_gets_through(tmp_path, has_ids):
    rng = random.Random(has_ids)
    files = list(recordings(tmp_path, rng, has_ids))
    path, redacted = tmp_path / "input", 0
    for case in range(80):
        path.write_bytes(mangled(rng, files))
        if case % 3 == 0:
            path.write_bytes(rep("cut", path, "-o", "-", binary=True, status=None).stdout)
        result = rep("redact", path, "-o", "-", binary=True, status=None)
        assert result.returncode in (0, 1), result.stderr
        if result.stdout:
            path.write_bytes(result.stdout)
            assert MARK not in unpacked(path), case
            redacted += 1
    assert redacted > 60


@pytest.mark.parametrize("has_ids", [True, False])
def test_damage_costs_the_kernels_names_only_where_chunks_have_no_id(tmp_path, has_ids):
    data = next(recordings(tmp_path, random.Random(1), has_ids))
    path, public = tmp_path / "input", tmp_path / "public"
    for content, is_damaged in ((data[:-300], False), (data[:2500] + data[2600:], True)):
        path.write_bytes(content)
        warning = rep("redact", path, "-o", public).stderr
        kept = has_ids or not is_damaged
        assert (b"eth0" in unpacked(public), "replaced too" not in warning) == (kept, kept)


def test_a_round_that_is_dropped_defines_nothing(tmp_path):
    def thread(time_ns, name):
        columns = [assembler.constant(value) for value in (0, 5, 5, name)]
        return assembler.group(spec_reader.NONE, time_ns, [10], {10: columns})

    stray = assembler.Assembler(50, -SECOND).round(
        -SECOND + MS, definitions=[assembler.definition(0, 1, MARK)]
    )
    file = assembler.Assembler().segment().round(MS)
    file.chunks += stray.chunks
    file.first_sequence = 100
    file.round(2 * MS, thread(MS, 1), definitions=[assembler.definition(0, 1, b"own")])
    (tmp_path / "input").write_bytes(file.close().data())
    assert [event["name"] for event in rep_lines("dump", tmp_path / "input")] == ["own"]


@pytest.mark.parametrize("stray", ["ZQX_thread", "ZQX_function", "/ZQX/path"])
def test_a_mixed_file_that_the_first_release_made_sound_leaks_nothing(trace, tmp_path, stray):
    """Its `cut` let another recording's definitions rename frames, and could leave no marker."""
    stacks = {"kernel_stack": [stray, "do_poll"], "user_stack": ["ZQX_function@/bin/a"]}
    trace.thread(5, "ZQX_thread", stacks=stacks)
    trace.path.write_bytes(without_id(trace.write(MS).read_bytes(), 0))
    rep("redact", trace.path, "-o", tmp_path / "public")
    text = unpacked(tmp_path / "public")
    assert MARK not in text and (b"do_poll" in text) == ("/" not in stray)


@pytest.mark.parametrize("path", [*SOURCE.glob("samples/*.sched"), *SOURCE.glob("tests/golden/*")])
def test_a_sound_file_of_the_first_release_keeps_the_kernels_names(path, tmp_path):
    def kernel_functions(file):
        return {name for row in rep_json("stacks", file)["stacks"] for name in row["kernel"]}

    rep("redact", path, "-o", tmp_path / "public")
    assert kernel_functions(tmp_path / "public") == kernel_functions(path) > {"schedule"}


def test_a_rename_alone_does_not_make_a_name_the_kernels(trace, tmp_path):
    trace.thread(5, "kswapd0", flags="kernel")
    trace.lost(MS, 0, MS)
    trace.event(3 * MS, 0, "rename", tid=5, name="ZQX-reused-tid")
    trace.event(4 * MS, 0, "fork", tid=6, name="kthreadd", flags="kernel")
    trace.event(5 * MS, 0, "rename", tid=6, name="ZQX-before-exec")
    rep("redact", trace.write(5 * MS), "-o", tmp_path / "public")
    assert MARK not in unpacked(tmp_path / "public")
