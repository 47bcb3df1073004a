"""The manual's commands and links are true."""

import re
import shutil
from datetime import UTC, datetime

import pytest

from support.foreign import perf_data, trace_dat_6
from support.manual import PAGES, REFERENCE, blocks_in, commands_in, run_line, with_todays_output
from support.programs import SOURCE, rep, rep_json, rep_lines
from support.tracepoints import Machine

SAMPLE = SOURCE / "samples/shop.sched"
TRACES = ["trace", "web-1", "hosts/a", "api.1", "slow", "good", "samples/shop"]


def story_in_the_sample():
    """The manual's threads and times, as the sample's worst stall has them."""
    finding = rep_json("summary", SAMPLE)["findings"][0]
    event = rep_lines("dump", SAMPLE, "--from", f"{finding['start_ns']}ns", "--top", 1)[0]
    wall = datetime.fromtimestamp(event["wall_ns"] / 1e9, UTC)
    mono_ns = rep_json("info", SAMPLE)["start_monotonic_ns"] + finding["start_ns"]
    return {
        r"-t \d+": f"-t {finding['tid']}",
        r"--name \S+": "--name frontend",
        r"09:34:41\.\d+": f"{wall:%H:%M:%S.%f}Z",
        r"mono:8123\.25": f"mono:{mono_ns}ns",
        r"mono:8123\.35": f"mono:{mono_ns + finding['worst_ns']}ns",
        "/sys/kernel/tracing/trace": "ftrace.txt",
        "/srv/debug": "hosts",
    }


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def pages_with(wanted):
    pages = [page for page in REFERENCE if wanted(page)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with(lambda page: blocks_in(page, "console"))
def test_examples_show_what_rep_prints(page):
    assert page.read_text() == with_todays_output(page), "`make examples` updates them"


@pages_with(lambda page: commands_in(page, "rep"))
def test_every_rep_command_runs(page, tmp_path):
    """In order, since a later one may read what an earlier one wrote."""
    for name in TRACES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(SAMPLE, tmp_path / f"{name}.sched")
    rep("export", "--format", "ftrace", SAMPLE, "-o", tmp_path / "ftrace.txt")
    rep("export", "--format", "perfetto", SAMPLE, "-o", tmp_path / "trace.perfetto-trace")
    (tmp_path / "perf.data").write_bytes(perf_data(Machine(1).events))
    (tmp_path / "trace.dat").write_bytes(trace_dat_6(Machine(1).events))
    story = story_in_the_sample()
    for line in commands_in(page, "rep"):
        if "symbolize" in line and "symbolize" not in rep("--help").stdout:
            pytest.skip("rep was built without libelf")
        result = run_line(line, story, tmp_path)
        written = re.search(r"(?:-o |> ?)(\S+)", line)
        assert (tmp_path / written[1]).stat().st_size if written else result.stdout, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(SOURCE)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), anchor


def test_the_index_has_every_command_and_page():
    commands = re.findall(r"(?m)^  (\w+)  +[A-Z]", rep("--help").stdout)
    index = (SOURCE / "docs/README.md").read_text()
    assert "summary" in commands
    assert [name for name in commands if f"`rep {name}" not in index] == []
    names = {page.name for page in SOURCE.glob("docs/*.md")} - {"README.md"}
    for text in (index, (SOURCE / "README.md").read_text()):
        assert names - set(re.findall(r"[(/]([\w-]+\.md)", text)) == set()


def test_commands_in_sentences_have_real_options():
    text = "".join(page.read_text() for page in PAGES)
    calls = set(re.findall(r"`rep (?:([a-z]+) )?([^`]*--[^`]*)`", text))
    helps = {name: rep(name or "summary", "--help").stdout for name in dict(calls)}
    wanted = [(name, each) for name, rest in calls for each in re.findall(r"--[\w-]+", rest)]
    assert ("latency", "--late") in wanted
    assert [pair for pair in wanted if not re.search(rf"{pair[1]}\s", helps[pair[0]])] == []


def test_the_spec_lists_what_a_checkpoint_holds():
    table = (SOURCE / "format/event_table.h").read_text().split("#define SR_EVENTS")[1]
    rules = dict(re.findall(r'X\(\w+, \d+, "(\w+)", \w+, \w+,[\s\\]+(NEVER|\w+\(.*?\))', table))
    assert len(rules) == table.count("    X(")
    never = {name for name, rule in rules.items() if re.search("NEVER|AT_ONCE", rule)}
    section = (SOURCE / "spec/format.md").read_text().split("## Checkpoints")[1]
    held, rest = section.split("It never holds")
    assert set(re.findall(r"`(\w+)`", held)) == rules.keys() - never
    assert set(re.findall(r"`(\w+)`", rest.split("\n\n")[0])) == never
