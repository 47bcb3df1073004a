"""The manual's commands and links are true."""

import re
import shutil
from datetime import UTC, datetime

import pytest

from support.foreign import perf_data, trace_dat_6
from support.manual import PAGES, commands_in, run_line
from support.programs import SOURCE, rep, rep_json, rep_lines
from support.tracepoints import Machine

SAMPLE = SOURCE / "samples/chain.sched"
TRACES = ["trace", "web-1", "hosts/a", "api.1", "slow", "hog", "quota", "good", "samples/chain"]


def story_in_the_sample():
    """The manual's threads and times, as the sample's worst stall has them."""
    finding = rep_json("summary", SAMPLE)["findings"][0]
    event = rep_lines("dump", SAMPLE, "--from", f"{finding['start_ns']}ns", "--top", 1)[0]
    wall = datetime.fromtimestamp(event["wall_ns"] / 1e9, UTC)
    mono_ns = rep_json("info", SAMPLE)["start_monotonic_ns"] + finding["start_ns"]
    return {
        r"-t \d+": f"-t {finding['tid']}",
        r"--name \S+": "--name frontend",
        r"(why|cut) 2": r"\1 1",
        r"09:34:41\.\d+": f"{wall:%H:%M:%S.%f}Z",
        r"mono:8123\.25": f"mono:{mono_ns}ns",
        r"mono:8123\.35": f"mono:{mono_ns + finding['worst_ns']}ns",
        r"1\.592199556s --to \S+": "1s --to 1.2s",
        "/sys/kernel/tracing/trace": "ftrace.txt",
        "/srv/debug": "hosts",
    }


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_shows_what_rep_prints():
    command, output = re.search(
        r"(?s)```console\n\$ rep (.*?)\n(.*?)```", PAGES[0].read_text()
    ).groups()
    assert rep(*command.split(), cwd=SOURCE).stdout.split() == output.split()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_in(page, "rep")], ids=lambda page: page.name
)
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


def test_the_spec_lists_what_a_checkpoint_holds():
    table = (SOURCE / "format/event_table.h").read_text().split("#define SR_EVENTS")[1]
    rules = dict(re.findall(r'X\(\w+, \d+, "(\w+)", \w+, \w+,[\s\\]+(NEVER|\w+\(.*?\))', table))
    assert len(rules) == table.count("    X(")
    never = {name for name, rule in rules.items() if re.search("NEVER|AT_ONCE", rule)}
    section = (SOURCE / "spec/format.md").read_text().split("## Checkpoints")[1]
    held, rest = section.split("It never holds")
    assert set(re.findall(r"`(\w+)`", held)) == rules.keys() - never
    assert set(re.findall(r"`(\w+)`", rest.split("\n\n")[0])) == never
