"""What rec says while it records, and at the end."""

import re
import shlex

import pytest

from support.live import record
from support.programs import REC, REP, rep_json, run
from support.terminal import on_terminal

QUICK = ("-e", "sched", "--no-stacks")
STATUS = re.compile(r"\d\d:\d\d  [\d,]+ events?  [\d.]+ \w+  [\d,]+ lost")


def shown_by(*arguments, **options):
    return on_terminal(*arguments, program=REC, TERM="xterm", **options)


def test_a_terminal_gets_a_status_line_that_is_erased_at_the_end(path):
    shown = shown_by("-o", path, *QUICK, "-d", "600ms")
    assert STATUS.search(shown)
    assert shown.rsplit("\r\x1b[K", 1)[1].startswith(f"rec: {path}: ")


def test_beside_a_command_the_status_keeps_to_the_bottom_row_and_gives_it_back(path):
    shown = shown_by("-o", path, *QUICK, "--", "sleep", "0.5")
    assert STATUS.search(shown)
    assert shown.rindex("\x1b[1;23r") < shown.rindex("\x1b[r")


def test_quiet_is_quiet_and_a_trace_never_goes_to_a_terminal(path):
    assert not re.search("Recording|events|Next", shown_by("-o", path, *QUICK, "-qd300ms"))
    assert "terminal" in shown_by("-o", "-", "-d", "1ms", status=2)


@pytest.mark.parametrize("name", ["trace.sched", "it's a $trace", "info", "-x"])
def test_the_closing_line_is_true_and_its_next_command_works(tmp_path, name):
    messages = record(name, *QUICK, command=["true"], cwd=tmp_path).stderr
    assert "\x1b" not in messages
    closing = messages.splitlines()[-1]
    assert re.search(r"iB, .*of CPU, .* in hooks, .* of memory", closing)
    assert f"{rep_json('info', tmp_path / name)['events']:,} events" in closing
    program, *arguments = shlex.split(closing.split("Next: ")[1])
    assert program == "rep"
    assert "findings" in run(REP, *arguments, "--json", cwd=tmp_path).stdout
