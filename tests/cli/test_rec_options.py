"""rec's command line, as far as it is judged before the kernel is touched."""

import json
import re

import pytest

from support.programs import BUILD, REC, SOURCE, run

pytestmark = pytest.mark.skipif(not REC.exists(), reason="rec was not built")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--bogus"], ["--bogus", "unknown"]),
        (["--duraton", "1s"], ["did you mean --duration?"]),
        (["-qZ"], ["-Z", "unknown"]),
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
        (["--budget", "0"], ["--budget", "'0'", "0.01 to 100, or off"]),
        (["--budget", "2,5"], ["'2,5'", "percentage"]),
        (["--budget", "nan"], ["'nan'"]),
        (["--max-stack", "0"], ["--max-stack", "1"]),
        (["-e", "sched,disk"], ["'disk'", "workqueue"]),
        (["-e", "sched,"], ["no event class"]),
        (["-e", "sample"], ["'sample'"]),
        (["-C", "3-1"], ["3-1"]),
        (["-C", "8192"], ["8192"]),
        (["-p", "0"], ["-p", "start at 1"]),
        (["-t", "1-4000000"], ["65,536"]),
        (["--trigger", "delay"], ["'delay>20ms'", "quotes"]),
        (["--trigger", "slow>1s"], ["slow>1s", "of 'delay>TIME', 'blocked>TIME'"]),
        (["--trigger", "signal>1s"], ["no trigger"]),
        (["--trigger", "wait>1s", "--no-stacks"], ["--no-stacks"]),
        (["--request", "mysql"], ["'mysql'", "postgres, redis"]),
        (["--request", "usdt:a:b:c"], ["usdt:BINARY:PROVIDER:BEGIN,END"]),
        (["--request", "usdt:a:b:c,c"], ["same place"]),
        (["--request", "usdt:a:b:c,d:leave=e"], ["need id="]),
        (["--request", "func:a"], ["func:BINARY:FUNCTION"]),
        (["--request", "func:a:b::c:id=first"], ["'first'", "arg0"]),
        (["--request", "redis:id=arg0"], ["does not apply"]),
        (["--trigger", "request>1s"], ["needs --request"]),
        (["--name", ""], ["--name", "empty"]),
        (["--name", "a"] * 17, ["--name", "16"]),
        (["--trigger", "delay>0"], ["out of range"]),
        (["--trigger", "delay>1s", "-e", "irq"], ["sched"]),
        (["--no-stacks", "--sample", "99"], ["--no-stacks", "--sample"]),
        (["--work", "x", "-e", "sched"], ["--work", "workqueue"]),
        (["--cooldown", "1s"], ["--last"]),
        (["--cooldown", "30s"], ["--last"]),
        (["--after", "1s"], ["--last"]),
        (["--after", "0"], ["--last"]),
        (["--max-saves", "20"], ["--last"]),
        (["--rotate"], ["--last"]),
        (["--last", "1s", "-o", "-"], ["numbered"]),
        (["--last", "1s", "--max-size", "1M"], ["--memory"]),
    ],
)
def test_a_wrong_call_names_the_fault_and_touches_nothing(tmp_path, arguments, words):
    result = run(REC, *arguments, status=2, cwd=tmp_path)
    assert all(word in result.stderr for word in words), result.stderr
    assert not result.stdout
    assert not list(tmp_path.iterdir())


MS, SECOND, KIB, MIB = 10**6, 10**9, 1 << 10, 1 << 20
FLIGHT = ("--last", "30s")
# Options, and the only fields that they change.
VALUES = [
    (["-o", "a b.sched"], {"output": "a b.sched"}),
    (["--output=-"], {"output": "-"}),
    (["--request", "Redis:/a:b"] * 2, {"requests": ["/a:b||call||redis|-1"]}),
    (["--request", "usdt:/a:p: b , e:id=arg2:name=x y"], {"requests": ["/a|p|b|e|x y|2"]}),
    (["--request", "func:a:n::f<x, y>,n::g:nothrow"], {"requests": ["a||n::f<x, y>|n::g||-1"]}),
    (["-d", "250 MS"], {"duration_ns": 250 * MS}),
    (["--duration", "1h"], {"duration_ns": 3600 * SECOND}),
    (["--max-size", "1.5G"], {"max_bytes": 1536 * MIB}),
    (["-e", "Sched, WAKEUP"], {"classes": 0b100001}),
    (["--events", "irq", "-e", "softirq,workqueue,lock"], {"classes": 0b11110}),
    (["-C", "0-3,8, 10", "--cpus", "2,9"], {"cpus": [0, 1, 2, 3, 8, 9, 10]}),
    (["--work", "NET_RX"], {"work": "NET_RX"}),
    (["-p", "7,5", "--pid", "5-6"], {"tgids": [5, 6, 7]}),
    (["-t", "12", "--tid", "11"], {"tids": [11, 12]}),
    (["--cgroup", "/a/b"], {"cgroup": "/a/b"}),
    (["--name", "php*", "--name", "nginx"], {"names": ["php*", "nginx"]}),
    (["--trigger", "wait>2s"], {"flight": 1, "triggers.wait_ns": 2 * SECOND}),
    (["--trigger", "lag>50ms"], {"flight": 1, "triggers.lag_ns": 50 * MS}),
    (["--no-stacks"], {"no_stacks": 1}),
    (["--budget", "0.5"], {"budget_ppm": 5000}),
    (["--budget", "3 %"], {"budget_ppm": 30_000}),
    (["--budget=Off"], {"budget_ppm": 2**32 - 1}),
    (["--max-stack", "17"], {"max_stack": 17}),
    (["--sample", "499"], {"sample_hz": 499}),
    (["--verify-stacks"], {"verify_stacks": 1}),
    (["--last=1.5m"], {"flight": 1, "last_ns": 90 * SECOND}),
    (["--memory", "48MiB"], {"flight": 1, "memory_bytes": 48 * MIB}),
    (["--trigger", " Delay > 250µs"], {"flight": 1, "triggers.delay_ns": 250_000}),
    (
        ["--trigger", "blocked>2s", "--trigger", "delay>5ms", "--trigger", "blocked>3s"],
        {"flight": 1, "triggers.delay_ns": 5 * MS, "triggers.blocked_ns": 2 * SECOND},
    ),
    ([*FLIGHT, "--after", "0"], {"flight": 1, "after_ns": 0}),
    ([*FLIGHT, "--after", "3s"], {"flight": 1, "after_ns": 3 * SECOND}),
    ([*FLIGHT, "--cooldown", "0"], {"flight": 1, "cooldown_ns": 0}),
    ([*FLIGHT, "--cooldown", "2m"], {"flight": 1, "cooldown_ns": 120 * SECOND}),
    ([*FLIGHT, "--max-saves", "7"], {"flight": 1, "max_saves": 7}),
    ([*FLIGHT, "--rotate"], {"flight": 1, "rotate": 1}),
    (["--ring-size", "512k"], {"ring_bytes": 512 * KIB}),
    (["--map-entries", "1000"], {"map_entries": 1000}),
    (["--queue-size", "2M"], {"queue_bytes": 2 * MIB}),
    (["--threads", "3"], {"threads": 3}),
    (["--keep-root"], {"keep_root": 1}),
    (["--quiet"], {"quiet": 1}),
    (["-q", "ls", "-d", "1s"], {"quiet": 1, "command": ["ls", "-d", "1s"]}),
    (["-qd2s", "--cpu", "1"], {"quiet": 1, "duration_ns": 2 * SECOND, "cpus": [1]}),
    (["-qo", "-d", "--"], {"quiet": 1, "output": "-d"}),
    (["--", "-q"], {"command": ["-q"]}),
]


def parsed(*arguments):
    return json.loads(run(BUILD / "tests" / "tools" / "rec_options", *arguments).stdout)


def options_in_help():
    return re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", run(REC, "--help").stdout, re.MULTILINE)


def test_the_defaults_are_the_manuals():
    assert {field: value for field, value in parsed().items() if value} == {
        "output": "trace.sched",
        "queue_bytes": 32 * MIB,
        "last_ns": 30 * SECOND,
        "memory_bytes": 64 * MIB,
        "after_ns": SECOND,
        "cooldown_ns": 30 * SECOND,
        "max_saves": 20,
    }


@pytest.mark.parametrize(("arguments", "changes"), VALUES)
def test_values_are_taken_as_people_type_them(arguments, changes):
    assert parsed(*arguments) == {**parsed(), **changes}


def test_no_option_escapes_that():
    tried = {word.partition("=")[0] for arguments, _ in VALUES for word in arguments}
    assert set(options_in_help()) - tried == {"--help", "--version"}


def test_control_bytes_in_a_value_do_not_reach_the_terminal():
    message = run(REC, "-e", "é\x1b[2J\x9b\n", status=2).stderr
    assert "é\\x1b[2J\\xc2\\x9b\\x0a" in message


@pytest.mark.parametrize("invalid", ["e0809b", "eda080", "f080809b", "f4908080"])
def test_overlong_and_other_invalid_utf8_is_escaped(invalid):
    raw = bytes.fromhex(invalid)
    message = run(REC, "-e", "€😀" + raw.decode(errors="surrogateescape"), status=2).stderr
    assert "€😀" + "".join(f"\\x{byte:02x}" for byte in raw) in message


def test_help_fits_a_terminal_and_the_manual_has_every_option():
    text = run(REC, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    manual = (SOURCE / "docs" / "recording.md").read_text()
    options = options_in_help()
    assert {"--no-stacks", "--trigger", "--ring-size"} < set(options)
    assert [option for option in options if option not in manual] == []
