"""spec/conformance against rep, and against the reader that was written from the spec."""

import json

import pytest

from support import conformance, spec_reader
from support.agreement import assert_dump_gives
from support.programs import BUILD, rep, rep_json, run

READABLE = conformance.readable_files()
REFUSED = conformance.refused_files()
SEVERAL = conformance.several_files()


def path_of(name):
    return conformance.FOLDER / f"{name}.sched"


def expected_of(name):
    lines = (conformance.FOLDER / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_every_file_is_listed():
    assert {path.stem for path in conformance.FOLDER.glob("*.sched")} == {
        *READABLE,
        *REFUSED,
        *SEVERAL,
    }


@pytest.mark.parametrize("name", READABLE)
def test_both_readers_give_the_expected_events(name):
    assert list(spec_reader.Reader(path_of(name).read_bytes()).events()) == expected_of(name)
    assert list(spec_reader.Reader(READABLE[name][0]).events()) == expected_of(name)
    assert_dump_gives(path_of(name), expected_of(name), "thread" if "damaged" in name else None)
    rep("check", path_of(name), status=READABLE[name][1])
    assert len(spec_reader.recordings_of(path_of(name).read_bytes())) == 1


@pytest.mark.parametrize("name", SEVERAL)
def test_both_readers_keep_recordings_apart(name, tmp_path):
    recordings = spec_reader.recordings_of(path_of(name).read_bytes())
    assert len(recordings) == rep_json("check", path_of(name), status=3)["recording_count"] == 2
    assert spec_reader.recordings_of(b"".join(SEVERAL[name])) == SEVERAL[name]
    assert_dump_gives(path_of(name), expected_of(f"{name}.1"))
    for number, data in enumerate(recordings, 1):
        assert list(spec_reader.Reader(data).events()) == expected_of(f"{name}.{number}")
    rep("cut", path_of(name), "--recording", 2, "-o", tmp_path / "second")
    assert_dump_gives(tmp_path / "second", expected_of(f"{name}.2"))


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(name):
    for command in ("check", "summary", "dump"):
        assert REFUSED[name][1] in rep(command, path_of(name), status=1).stderr


def test_the_order_of_groups_in_a_round_does_not_matter():
    assert rep("dump", path_of("valid-reordered")).stdout == rep("dump", path_of("valid")).stdout


def test_damage_to_the_header_or_a_watermark_costs_no_event():
    assert expected_of("damaged-header") == expected_of("valid")
    assert expected_of("damaged-watermark") == expected_of("valid")


def test_a_watermarks_worth_of_bytes_in_place_of_more_is_a_gap(tmp_path):
    file, path = conformance.valid(), tmp_path / "spliced.sched"
    file.chunks[6:10] = [bytes(60)]
    path.write_bytes(file.data())
    events = assert_dump_gives(path, spec_reader.Reader(file.data()).events(), restated="thread")
    gaps = [(e["time_ns"], e["duration_ns"]) for e in events if e.get("cause") == "damage"]
    assert gaps == [(0, 1_000_000)]


def test_damage_is_reported_with_its_offset():
    offset = sum(map(len, conformance.valid().chunks[:5]))
    result = rep("check", path_of("damaged-group"), status=3)
    assert str(offset) in (result.stdout + result.stderr).replace(",", "")


def test_the_spec_reader_agrees_on_what_the_writer_makes(tmp_path):
    path = tmp_path / "made.sched"
    run(BUILD / "tests/bench/gentrace", path, "events=20000", "cpus=5")
    reader = spec_reader.Reader(path.read_bytes())
    assert len(assert_dump_gives(path, reader.events())) >= 19000
    assert reader.end_ns - reader.start_ns == rep_json("info", path)["duration_ns"]
    run("zstd", "-t", path)
