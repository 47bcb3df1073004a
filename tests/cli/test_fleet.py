"""`rep export --format tables`, and the manual's SQL on real engines."""

import csv
import io
import os
import re
import resource
import signal
import stat
from datetime import UTC, datetime

import pytest

from bench.measure import measure
from support.engines import ENGINES, duckdb
from support.findings import findings
from support.fleet import FIRST_DAY_NS, STALL_NS, cpu_hog, write_fleet
from support.incident import BACKEND, END_NS, FRONTEND, add_incident, generate
from support.incident import STALL_NS as STALL_START_NS
from support.programs import REP, SOURCE, rep, run
from support.stories import Stage
from support.trace import MS, START_NS, US, Trace

SAMPLE = SOURCE / "tests/golden/v1-chain.sched"
REPORTS = ["waits", "threads", "io", "requests"]
TABLES = ["traces", "findings", *REPORTS]
LEADING = ["host", "trace", "wall_time", "wall_ns"]
IS_SANITIZED = "SCHEDREC_SANITIZED" in os.environ


def export(folder, *arguments, **options):
    return rep("export", "--format", "tables", "-o", folder, *arguments, **options)


def parse(text):
    return list(csv.DictReader(io.StringIO(text)))


def table(folder, name):
    return parse(run("zstd", "-dc", folder / f"{name}.csv.zst").stdout)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def statements_in(text):
    return [part.strip() for part in re.sub(r"(?m)^--.*", "", text).split(";") if part.strip()]


def manuals_sql(engine, folder):
    """The statements that load every table, and the queries."""
    blocks = re.findall(r"(?s)```sql\n(.*?)```", (SOURCE / "docs/fleet.md").read_text())
    (loading,) = (block for block in blocks if block.lower().startswith(f"-- {engine.__name__}"))
    loads = statements_in(loading)
    likewise = [loads[0].replace("traces", name) for name in REPORTS]
    queries = [statements_in(block)[0] for block in blocks if not block.startswith("--")]
    return statements_in((folder / "schema.sql").read_text()) + loads + likewise, queries


@pytest.fixture
def incident(trace):
    request = {"tid": FRONTEND, "serial": 1}
    widest_id = {"flags": "has_id", "id_low": 2**32 - 1, "id_high": 2**32 - 1}
    trace.event(STALL_START_NS + 20 * US, 0, "request_begin", name="buy", **request, **widest_id)
    trace.event(STALL_START_NS + 80_250 * US, 0, "request_end", step="done", **request)
    trace.event(900 * MS, 0, "block", tid=BACKEND, device="sda", op="write", bytes=4096)
    return add_incident(trace).write(END_NS)


@pytest.mark.parametrize("options", [(), ("--name", "*end", "--from", "0.5", "--to", "1.2")])
def test_tables_have_each_reports_rows_for_each_file(incident, tmp_path, options):
    export(tmp_path / "out", incident, SAMPLE, *options)
    for name in REPORTS:
        rows = table(tmp_path / "out", name)
        for path in (incident, SAMPLE):
            own = [list(row.items())[len(LEADING) :] for row in rows if row["trace"] == str(path)]
            printed = parse(rep(name, path, "--csv", *options).stdout)
            assert sorted(own) == sorted(list(row.items()) for row in printed)
        assert rows
    keys = ("number", "fingerprint", "cause", "kind", "start_ns", "total_ns", "text", "command")
    expected = [found for path in (incident, SAMPLE) for found in findings(path, *options)]
    assert len(expected) >= 2
    assert [[row[key] for key in keys] for row in table(tmp_path / "out", "findings")] == [
        [str(found[key]) for key in keys] for found in expected
    ]


def test_each_row_has_its_host_trace_and_time(tmp_path):
    timed = Trace(tmp_path / "a.sched", host="web-3", wall_offset_ns=FIRST_DAY_NS - START_NS)
    untimed = Trace(tmp_path / "b.sched", host="web-4", facts="context|snapshot|wakings|timers")
    for trace in (timed, untimed):
        trace.write(cpu_hog(Stage(trace), 200 * MS))
    export("out", "a.sched", "b.sched", cwd=tmp_path)
    for name in ("traces", "findings", "waits", "threads"):
        offset_ns, fraction = (STALL_NS, "010000") if name == "findings" else (0, "000000")
        assert {tuple(row[key] for key in LEADING) for row in table(tmp_path / "out", name)} == {
            ("web-3", "a.sched", f"2025-03-01 00:00:00.{fraction}", str(FIRST_DAY_NS + offset_ns)),
            ("web-4", "b.sched", "", ""),
        }


def test_a_bad_file_is_reported_and_left_out(incident, tmp_path):
    (tmp_path / "junk").write_bytes(bytes(range(256)))
    export(tmp_path / "clean", incident, SAMPLE)
    files = (tmp_path / "junk", incident, tmp_path / "absent", SAMPLE, tmp_path)
    *faults, closing = export(tmp_path / "out", *files, status=1).stderr.splitlines()
    assert [str(path) in line for path, line in zip(files[::2], faults, strict=True)] == [True] * 3
    assert closing.endswith("tables of 2 traces; 3 left out")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_an_unfinished_trace_from_a_pipe_is_kept_and_warned_of_once(tmp_path):
    content = SAMPLE.read_bytes()[:-1]
    assert export(tmp_path, "-", input=content, binary=True).stderr.count(b"is unfinished") == 1
    assert [row["trusted"] for row in table(tmp_path, "traces")] == ["false"]
    assert "janitor" in {row["name"] for row in table(tmp_path, "threads")}


def small_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


def test_an_export_is_private_and_replaces_the_last_only_if_it_succeeds(incident, tmp_path):
    out = tmp_path / "out"
    export(out, incident, umask=0)
    before = contents(out)
    assert set(before) == {"schema.sql", *(f"{name}.csv.zst" for name in TABLES)}
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (out, *out.iterdir())} == {0}
    assert "unchanged" in export(out, tmp_path / "absent", status=1).stderr
    assert "too large" in export(out, incident, SAMPLE, status=1, preexec_fn=small_disk).stderr
    assert contents(out) == before
    export(out, SAMPLE)
    assert [row["trace"] for row in table(out, "traces")] == [str(SAMPLE)]


def test_no_trace_is_destroyed(incident, tmp_path):
    packed = run("zstd", "-c", incident, binary=True).stdout
    (tmp_path / "waits.csv.zst").write_bytes(packed)
    assert "would destroy it" in export(tmp_path, SAMPLE, status=2).stderr
    assert "Not a directory" in export(incident, SAMPLE, status=1).stderr
    assert "-o FOLDER" in export("-", SAMPLE, status=2).stderr
    assert (tmp_path / "waits.csv.zst").read_bytes() == packed


@pytest.mark.parametrize("engine", ENGINES)
def test_odd_text_and_nulls_load_as_they_are(engine, tmp_path):
    names = ['a,"b"', "it's; \\N", "NULL", "", " x ", "é\n", "=1+1"]
    trace = Trace(tmp_path / "t.sched", facts="snapshot")
    Stage(trace, *names)
    export(tmp_path, trace.write(MS))
    query = "SELECT name, throttled_ns, wall_time FROM threads ORDER BY tid"
    (rows,) = engine([*manuals_sql(engine, tmp_path)[0], query], tmp_path)
    assert [row["name"] for row in rows] == [*names[:-2], "é\\n", "'=1+1"]
    assert {(row["throttled_ns"], row["wall_time"]) for row in rows} == {(None, None)}


@pytest.mark.parametrize("engine", ENGINES)
def test_every_table_loads_whole(engine, incident, tmp_path):
    closing = f"{tmp_path}: tables of 2 traces\n"
    assert export(tmp_path, incident, SAMPLE).stderr == closing
    counts = [f"SELECT count(*) AS n FROM {name}" for name in TABLES]
    widest = "SELECT CAST(id AS TEXT) AS digits FROM requests"
    *rows, ids = engine([*manuals_sql(engine, tmp_path)[0], *counts, widest], tmp_path)
    assert rows == [[{"n": len(table(tmp_path, name))}] for name in TABLES]
    assert ids == [{"digits": str(2**64 - 1)}]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    planted = write_fleet(folder, hosts=5 if IS_SANITIZED else 50, traces_per_host=20)
    export(folder / "tables", *planted.paths)
    return planted, folder / "tables"


@pytest.mark.parametrize("engine", ENGINES)
def test_the_manuals_queries_find_what_was_planted(fleet, engine):
    planted, folder = fleet
    loads, queries = manuals_sql(engine, folder)
    counting = "SELECT count(*) AS traces, count(DISTINCT host) AS hosts FROM traces"
    costliest, new, differing, (counts,) = engine([*loads, *queries, counting], folder)

    assert counts == {"traces": len(planted.paths), "hosts": len(planted.paths) // 20}
    assert [((row["program"], row["place"]), row["seconds"]) for row in costliest] == [
        (cause, pytest.approx(ns / 1e9)) for cause, ns in planted.cost_ns.most_common()
    ]
    assert findings(costliest[0]["worst_trace"])[0]["fingerprint"] == costliest[0]["fingerprint"]

    assert [(row["program"], row["place"]) for row in new] == [("janitor", "rebuild_cache")]
    first_seen = datetime.fromisoformat(new[0]["first_seen"]).replace(tzinfo=UTC)
    assert first_seen.timestamp() == pytest.approx(planted.first_new_ns / 1e9, abs=1e-5)

    odd, runner_up = (row["seconds"] - row["usual_seconds"] for row in differing[:2])
    assert (differing[0]["host"], differing[0]["program"]) == (planted.odd_host, "backup")
    assert odd > 3 * runner_up


@pytest.mark.skipif(IS_SANITIZED, reason="sanitizers hold on to freed memory")
def test_memory_does_not_follow_the_number_of_files(tmp_path):
    path = generate(tmp_path / "t.sched", events=1000, threads=50)
    few, many = (
        measure(REP, "export", "--format", "tables", "-o", tmp_path, *[path] * count).peak_mib
        for count in (10, 100)
    )
    assert many < few + 1
    assert len(duckdb(["SELECT * FROM 'traces.csv.zst'"], tmp_path)[0]) == 100
