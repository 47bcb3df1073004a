"""With two CPUs a long trace is decoded on a second thread. Nothing that rep says depends on it."""

import os
import random

import pytest

from support.incident import generate
from support.programs import REP, run

CPUS = sorted(os.sched_getaffinity(0))
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")

CALLS = [["check", "--json"], ["latency", "--json"], ["dump", "--from", "1s", "--to", "+2ms"]]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """About two seconds, in many rounds."""
    path = tmp_path_factory.mktemp("ahead") / "long.sched"
    return generate(path, events=200_000, cpus=4, rate=20_000)


def outcome(cpus, call, path):
    result = run("taskset", "-c", ",".join(map(str, cpus)), REP, *call, path, status=None)
    return result.returncode, result.stdout, result.stderr


def spoil(data, chance):
    """Overwrites a few bytes, or takes a stretch out, past where the thread starts."""
    at = chance.randrange(len(data) // 3, len(data))
    return data[:at] + chance.choice([b"spoilt" + data[at + 6 :], data[at + 50_000 :]])


@pytest.mark.parametrize("faults", range(4))
def test_two_cpus_say_what_one_says(trace, tmp_path, faults):
    path, data, chance = tmp_path / "copy.sched", trace.read_bytes(), random.Random(faults)
    for _ in range(faults):
        data = spoil(data, chance)
    path.write_bytes(data)
    alone = [outcome(CPUS[:1], call, path) for call in CALLS]
    assert bool(alone[0][0]) == bool(faults)
    assert [outcome(CPUS, call, path) for call in CALLS] == alone


def test_damage_that_a_command_never_reaches_is_not_reported(tmp_path):
    """The second thread does reach it. With this rate a round is far shorter than its lead."""
    path = generate(tmp_path / "slow.sched", events=60_000, cpus=1, rate=1000)
    data = bytearray(path.read_bytes())
    data[len(data) * 9 // 10] ^= 0xFF
    path.write_bytes(data)
    assert "is damaged" in outcome(CPUS, ["dump"], path)[2]
    assert outcome(CPUS, ["dump", "--top", "48000"], path)[2] == ""
