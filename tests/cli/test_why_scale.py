"""On a large trace, `rep why` seeks, and neither it nor the summary holds what it has read."""

import os
import shutil

import pytest

from support.incident import generate
from support.programs import REP, rep, run

EVENTS_PER_SECOND = 400_000
MIB = 1 << 20

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("large") / "trace.sched", events=16_000_000)


def peak_bytes(*arguments):
    if os.environ.get("SCHEDREC_SANITIZED"):
        pytest.skip("a sanitizer's memory hides the program's")
    # A child of this process would start with its peak.
    if not shutil.which("time"):
        pytest.skip("GNU time is not installed")
    peak = int(run("time", "-f", "%M", REP, *arguments).stderr.split()[-1]) * 1024
    print(f"{peak / MIB:.0f} MiB")
    return peak


def test_a_late_window_does_not_read_the_early_segments(large, tmp_path):
    question = ("-t", 1003, "--from", 35, "--to", "+100ms")
    damaged = tmp_path / "damaged.sched"
    content = bytearray(large.read_bytes())
    for offset in range(MIB, len(content) // 2, 4096):
        content[offset] ^= 0xFF
    damaged.write_bytes(content)
    answer = rep("why", damaged, *question)
    assert (answer.stdout, answer.stderr) == (rep("why", large, *question).stdout, "")
    early = rep("why", damaged, "-t", 1003, "--from", 15, "--to", "+100ms", status=None)
    assert "is damaged" in early.stderr


def test_a_window_of_millions_of_events_fits_in_bounded_memory(large):
    seconds = 4_000_000 // EVENTS_PER_SECOND
    assert peak_bytes("why", large, "-t", 1003, "--from", 20, "--to", 20 + seconds) < 128 * MIB


def test_the_summary_does_not_grow_with_the_trace(large):
    assert peak_bytes("summary", large) < 1.3 * peak_bytes("summary", large, "--to", 10)
