"""The command line: help, mistakes, the forms of a time, filters, and how rows are printed."""

import csv
import io
import re
import shlex
import unicodedata

import pytest

from support.programs import SOURCE, rep, rep_json, rep_lines
from support.tables import table
from support.terminal import on_terminal
from support.trace import MS, SECOND, START_NS, Trace

MIDNIGHT_NS = 1709251200 * SECOND  # The end of 29 February 2024, 5 s into the trace.
NAMES = ["alpha", "beta[1]", "日本語のスレッド", "a-very-long-name-" * 6]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Thread 10 + n runs for n + 1 ms, after a delay of 1 ms, at n seconds."""
    offset_ns = MIDNIGHT_NS - 5 * SECOND - START_NS
    trace = Trace(tmp_path_factory.mktemp("arguments") / "t.sched", wall_offset_ns=offset_ns)
    trace.cpus(0)
    for n in range(30):
        trace.thread(10 + n, NAMES[n] if n < len(NAMES) else f"t{n}", tgid=10 + n // 2 * 2)
        trace.event(-1, None, "attributes", tid=10 + n, cgroup=["/a", "/a/b", "/ab"][min(n, 2)])
        trace.waking(n * SECOND, 0, 10 + n)
        trace.switch(n * SECOND + MS, 0, 0, 10 + n)
        trace.switch(n * SECOND + (n + 2) * MS, 0, 10 + n, 0)
    return trace.write(30 * SECOND)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("latncy", "did you mean latency?"),
        ("frobnicate", "no command or file 'frobnicate'"),
        ("--json latency", "the command comes first"),
        ("latency --jsno", "did you mean --json?"),
        ("latency -x", "no option -x"),
        ("latency --top", "--top needs a value"),
        ("latency --top 0", "use 1 or more, or all"),
        ("latency --json=1", "takes no value"),
        ("latency --json --csv", "choose one"),
        ("latency --by colour", "'colour' is not one of thread, process"),
        ("latency --sort colour", "'colour' is not a column. Use "),
        ("latency -C 9999", "9999"),
        ("latency --from soon", "'soon'"),
        ("latency --from 25:00", "'25:00' is not a time"),
        ("latency --from 2023-02-29T00:00", "is not a time"),
        ("latency --from 2s --to 1s", "--to 1s is not after --from 2s"),
        ("latency --from 1005", "lasts 30.0 s from mono:1000s, which is 2024-02-29 23:59:55.000"),
        ("latency --to 23:00", "not after the start"),
        ("latency - -", "only once"),
        ("map a.sched b.sched", "takes one file"),
        ("diff", "takes two files"),
        ("why 1 2", "give one finding"),
        ("dump --type swich", "'swich' is not one of switch, waking"),
        ("export --format ftrace", "needs -o"),
    ],
)
def test_a_wrong_call_exits_2_and_names_the_mistake(path, words, message):
    command, *rest = words.split()
    files = [path] if command == "latency" else []
    result = rep(command, *files, *rest, status=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    "words",
    [
        ["6"],
        ["6000 MS"],
        ["6.000000", "s"],
        ["mono:1006"],
        ["@1709251201"],
        ["00:00:01"],
        ["00:00:01.000", "UTC"],
        ["02:00:01,000+02:00"],
        ["19:00:01 -0500"],
        ["2024-03-01T00:00:01Z"],
        ["2024-03-01 00:00:01.000 UTC"],
        ["2024-02-29t18:30:01-05:30"],
    ],
    ids=" ".join,
)
def test_every_form_of_a_time_names_the_same_instant(path, words):
    events = rep_lines("dump", path, "--from", *words, "--to", "+1ns")
    assert [(event["time_ns"], event["wall_ns"]) for event in events] == [
        (6 * SECOND, MIDNIGHT_NS + SECOND)
    ]


def test_a_time_of_day_before_midnight_and_a_start_before_the_trace(path):
    assert len(rep_lines("dump", path, "--from", "23:59:56", "--to", "00:00")) == 4 * 3
    assert len(rep_lines("dump", path, "--from", "23:59", "--to", "23:59:56")) == 3


def test_wall_time_needs_a_wall_clock(trace):
    trace.header["facts"] = "wakings"
    assert "no wall clock" in rep("cpus", trace.write(MS), "--from", "09:00", status=2).stderr


def tids(*arguments):
    return [row["tid"] for row in table("threads", *arguments)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-t10,12-13", [10, 12, 13]),
        ("--tid=10 -t 12", [10, 12]),
        ("-p 10", [10, 11]),
        ("-p 10 -t 11-20", [11]),
        ("--name a*a", [10, 11]),  # The second by its process's name.
        ("--name a*a --exclude b*", [10]),
        ("-t 10-13 --exclude a*a", [12, 13]),
        ("--name beta[1]", [11]),
        ("--name t[4-5] --name t2[!0-7]", [14, 15, 38, 39]),
        ("--name ?lph", []),
        ("--name *a*a*a*a*a*a*a*a*a*a*a*a*b", []),
        ("--cgroup /a", [10, 11]),
        ("--cgroup a/b/", [11]),
        ("--cgroup /sys/fs/cgroup/a", [10, 11]),
    ],
)
def test_filters(path, options, expected):
    assert sorted(tids(path, *options.split())) == expected


def test_sort_and_top(path):
    assert tids(path, "--sort", "running", "--top", 2) == [39, 38]
    assert tids(path, "--sort", "RUNNING_ns:asc", "--top", 2) == [10, 11]
    assert tids(path, "--sort", "tgid:desc, tid", "--top", 3) == [38, 39, 36]
    assert tids(path, "--sort", "name", "--top", 3) == [13, 10, 11]


def test_the_top_of_many_rows_is_the_head_of_them_all(trace):
    """Past a few thousand, rows that cannot reach the top are dropped as they come."""
    for tid in range(1, 10_000):
        trace.thread(tid, f"t{tid * 7919 % 1000}")
    path = trace.write(MS)
    assert (
        table("threads", path, "--sort", "name", "--top", 35)
        == (table("threads", path, "--sort", "name")[:35])
    )
    assert rep("threads", path).stdout.endswith("... and 9,979 more (--top all)\n")


def test_text_shows_the_top_rows_and_data_shows_all(path):
    assert rep("threads", path).stdout.endswith("... and 10 more (--top all)\n")
    assert len(rep("threads", path, "--top", "all").stdout.splitlines()) == 31
    rows = list(csv.DictReader(io.StringIO(rep("threads", path, "--csv").stdout)))
    assert rows == [
        {key: "" if value is None else str(value) for key, value in row.items()}
        for row in rep_json("threads", path)["threads"]
    ]
    assert len(rows) == 30


def cells(text):
    return sum(1 + (unicodedata.east_asian_width(character) == "W") for character in text)


@pytest.mark.parametrize("width", [72, 80, 120])
def test_a_table_aligns_and_fits_the_terminal(path, width):
    lines = on_terminal("threads", path, "-t", "10-14", width=width).splitlines()
    assert len(lines) == 6
    assert len({cells(line) for line in lines}) == 1
    assert cells(lines[0]) <= width
    assert "..." in "".join(lines)
    assert NAMES[3] in rep("threads", path, "-t", 13).stdout


def test_colour_needs_a_terminal_that_wants_it(path):
    assert "\033[1m" in on_terminal("threads", path, TERM="xterm")
    assert "\033" not in on_terminal("threads", path, TERM="xterm", NO_COLOR="1")
    assert "\033" not in on_terminal("threads", path, TERM="dumb")
    assert "\033" not in on_terminal("threads", path, "--csv", TERM="xterm")


@pytest.mark.parametrize("name", ["-x.sched", "--top 1.sched"])
def test_a_hint_can_be_pasted_even_if_the_files_name_looks_like_an_option(tmp_path, name):
    (tmp_path / name).write_bytes((SOURCE / "tests/golden/v1-chain.sched").read_bytes())
    hint = re.search(r"\$ rep (why .*)", rep("--", name, cwd=tmp_path).stdout)[1]
    assert "janitor" in rep(*shlex.split(hint), cwd=tmp_path).stdout


def test_every_command_has_help_with_an_example():
    overview = rep("--help").stdout
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.M)
    assert {"summary", "latency", "info", "import"} <= set(commands)
    for command in commands:
        text = rep(command, "--help").stdout
        assert text == rep("help", command).stdout
        assert re.search(r"^Examples?:\n  rep ", text, re.M)
        assert max(map(len, (overview + text.split("\nExample")[0]).splitlines())) <= 80


def test_the_examples_in_help_and_in_the_manual_parse():
    """The options are checked up to --help, which then stops the command from running."""
    commands = re.findall(r"(?m)^  (\w+)  +[A-Z]", rep("--help").stdout)
    examples = [x for c in commands for x in re.findall(r"(?m)^  rep (.*)", rep(c, "-h").stdout)]
    for page in ("exports.md", "from-perf.md"):
        examples += re.findall(
            r"(?m)(?:`|^|\| )rep ([^`\n]*)", (SOURCE / "docs" / page).read_text()
        )
    assert len(examples) > 60
    for example in examples:
        assert rep(*shlex.split(re.split(" [>|] ", example)[0]), "--help").stdout.startswith(
            "Usage"
        )
