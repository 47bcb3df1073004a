"""The tutorial, followed on a real Redis, tells the story that its page shows."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

from support.disturbance import needs_quiet
from support.live import need_program
from support.manual import TUTORIAL, blocks_in, run_line

# Samples can agree on a function that keysCommand calls.
SHOWN = [
    r"The event loop of redis-server \(pid \d+\) was running in (dict\w+ < )?keysCommand < call",
    r"on Unix socket redis\.sock for redis-server, which was running",
    r"more running in (keysCommand|dict\w+)\.",
    r"Saved by lag>20\.0 ms: The event loop of redis-server",
    r"Nothing unusual\.",
    r"socket read on redis\.sock in redisNetRead",
]


def missing_from(text):
    return [each for each in SHOWN if not re.search(each, " ".join(text.split()))]


@pytest.mark.native
@pytest.mark.load_sensitive
def test_it_finds_the_slow_command(tmp_path):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    # A copy, so that the probes touch no other server.
    server = shutil.copy(need_program("redis-server"), folder)
    replacements = {
        r"\A": "set -e; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n",
        r"\$\(mktemp -d\)": folder,
        "(?m)^redis-server": server,
        "--request redis": f"--request redis:{server}",
        "sudo ": "",
        # Four times the pace, in a quarter of the time.
        "-i 1 ": "-i 0.25 ",
        "-d 5s": "-d 1.25s",
    }
    printed = run_line("".join(blocks_in(TUTORIAL, "sh")), replacements, folder).stdout
    assert missing_from("".join(blocks_in(TUTORIAL, "text"))) == []
    with needs_quiet():
        assert not missing_from(printed), f"no {missing_from(printed)} in\n{printed}"
    assert re.search(r"(?m)^keys\nsession:\*$", printed)
    assert (folder / "stall.html").stat().st_size
