"""rec's command line, as far as it is judged before the kernel is touched."""

import re

import pytest

from support.programs import REC, SOURCE, run

pytestmark = pytest.mark.skipif(not REC.exists(), reason="rec was not built")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--bogus"], ["--bogus", "unknown"]),
        (["-Z"], ["-Z", "unknown"]),
        (["--max", "1"], ["--max", "ambiguous"]),
        (["-d"], ["-d", "needs a value"]),
        (["--no-stacks=1"], ["--no-stacks", "takes no value"]),
        (["-o", ""], ["-o", "empty"]),
        (["-d", "soon"], ["-d", "soon", "ms"]),
        (["-d", "0"], ["'0'", "out of range"]),
        (["-d", "-1s"], ["-1s"]),
        (["--last", "9999999999h"], ["--last", "9999999999h"]),
        (["--max-size", "100"], ["'100'", "KiB"]),
        (["--memory", "lots"], ["--memory", "lots"]),
        (["--ring-size", "8G"], ["8G", "GiB"]),
        (["--max-stack", "0"], ["--max-stack", "1"]),
        (["-e", "sched,disk"], ["'disk'", "workqueue"]),
        (["-e", "sched,"], ["no event class"]),
        (["-e", "sample"], ["'sample'"]),
        (["-C", "3-1"], ["3-1"]),
        (["-C", "8192"], ["8192"]),
        (["-p", "0"], ["-p", "start at 1"]),
        (["-t", "1-4000000"], ["65,536"]),
        (["--trigger", "delay"], ["'delay>20ms'", "quotes"]),
        (["--trigger", "late>1s"], ["late>1s", "blocked>1s"]),
        (["--trigger", "delay>0"], ["out of range"]),
        (["--trigger", "delay>1s", "-e", "irq"], ["sched"]),
        (["--no-stacks", "--sample", "99"], ["--no-stacks", "--sample"]),
        (["--work", "x", "-e", "sched"], ["--work", "workqueue"]),
        (["--cooldown", "1s"], ["--last"]),
        (["--last", "1s", "-o", "-"], ["numbered"]),
        (["--last", "1s", "--max-size", "1M"], ["--memory"]),
    ],
)
def test_a_wrong_call_names_the_fault_and_touches_nothing(tmp_path, arguments, words):
    result = run(REC, *arguments, status=2, cwd=tmp_path)
    assert all(word in result.stderr for word in words), result.stderr
    assert not result.stdout
    assert not list(tmp_path.iterdir())


def test_values_are_taken_as_people_type_them():
    run(
        *(REC, "-d", "250 MS", "-e", "Sched, WAKEUP", "-C", "0-3,8, 10", "--memory", "64MiB"),
        *("--trigger", " Delay > 250µs", "--last=1.5m", "--cooldown", "0", "--version"),
    )


def test_control_bytes_in_a_value_do_not_reach_the_terminal():
    message = run(REC, "-e", "é\x1b[2J\x9b\n", status=2).stderr
    assert "é\\x1b[2J\\xc2\\x9b\\x0a" in message


def test_help_fits_a_terminal_and_the_manual_has_every_option():
    text = run(REC, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    manual = (SOURCE / "docs" / "recording.md").read_text()
    options = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.MULTILINE)
    assert {"--no-stacks", "--trigger", "--ring-size"} < set(options)
    assert [option for option in options if option not in manual] == []
