"""rep's memory follows the threads that are alive, not those that ever were."""

import os

import pytest

from bench.measure import measure
from support.programs import REP, rep_json
from support.storm import RUNNING_NS, storm

pytestmark = pytest.mark.skipif(
    "SCHEDREC_SANITIZED" in os.environ, reason="sanitizers hold on to freed memory"
)

MILLION = 1_000_000
REPORTS = [
    *("summary", "waits", "why --name collector", "diff TRACE"),
    *("threads", "threads --csv", "threads --by process", "threads --by name --name Thread-1*"),
    *("latency", "latency --json --histogram", "cpus", "cpus --name Thread-1*"),
    *("wakeups", "wakeups --csv", "stacks", "stacks --waker --csv", "stacks --folded"),
    *("kwork", "kwork --events", "locks", "locks --by thread --csv"),
    *("io", "noise", "requests"),
    *("timehist --stacks", "map", "map --name Thread-1*", "info", "check", "dump --stacks"),
    *("html -o OUT", "cut -o OUT", "redact -o OUT"),
    *(f"export --format {name} -o OUT" for name in ("perfetto", "pprof", "ftrace", "tables")),
]
SHAPES = {
    "threads": {},
    "processes": {"processes": True, "chain": True, "tids": 32_768, "names": 1000},
}


def peak_mib(words, path):
    output = path.with_name("out-" + "".join(filter(str.isalpha, words)))
    arguments = [{"TRACE": path, "OUT": output}.get(word, word) for word in words.split()]
    peak = measure(REP, *arguments, path).peak_mib
    if output.is_file():
        output.unlink()
    return peak


@pytest.fixture(scope="module", params=SHAPES)
def million(request, tmp_path_factory):
    return storm(tmp_path_factory.mktemp("storm") / "t.sched", MILLION, **SHAPES[request.param])


@pytest.mark.slow
@pytest.mark.parametrize("words", REPORTS)
def test_a_million_fit_in_64_mib(million, words):
    assert peak_mib(words, million) <= 64


@pytest.mark.slow
def test_none_of_a_million_is_forgotten(million):
    rows = rep_json("threads", million, "--by", "name", "--name", "Thread-*")["threads"]
    workers = [row for row in rows if row["name"].startswith("Thread-")]
    assert sum(row["threads"] for row in workers) == MILLION
    assert sum(row["running_ns"] for row in workers) == MILLION * RUNNING_NS


def test_reports_that_keep_no_row_for_a_thread_do_not_grow(tmp_path):
    few, many = (storm(tmp_path / f"{count}.sched", count) for count in (10_000, 40_000))
    for words in ("cpus", "kwork", "map", "info"):
        assert peak_mib(words, many) < peak_mib(words, few) + 4, words
