"""The tutorial, followed on a real Redis, tells the story that its page shows."""

import re
import shutil

import pytest

from support.live import need_program
from support.manual import TUTORIAL, blocks_in, run_line

SHOWN = [
    "The event loop of redis-server (pid",
    "was running in keysCommand < call",
    "on Unix socket redis.sock for redis-server, which was running in keysCommand.",
    "more running in keysCommand.",
    "Saved by lag>20.0 ms: The event loop of redis-server",
    "Nothing unusual.",
    "socket read on redis.sock in redisNetRead",
]


@pytest.mark.native
def test_it_finds_the_slow_command(tmp_path):
    # A copy, so that the probes touch no other server.
    server = shutil.copy(need_program("redis-server"), tmp_path)
    replacements = {
        r"\A": "set -e; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n",
        r"\$\(mktemp -d\)": tmp_path,
        "(?m)^redis-server": server,
        "--request redis": f"--request redis:{server}",
        "sudo ": "",
        # Four times the pace, in a quarter of the time.
        "-i 1 ": "-i 0.25 ",
        "-d 5s": "-d 1.25s",
    }
    printed = run_line("".join(blocks_in(TUTORIAL, "sh")), replacements, tmp_path).stdout
    for text in (printed, "".join(blocks_in(TUTORIAL, "text"))):
        assert [each for each in SHOWN if each not in " ".join(text.split())] == [], text
    assert re.search(r"(?m)^keys\nsession:\*$", printed)
    assert (tmp_path / "stall.html").stat().st_size
