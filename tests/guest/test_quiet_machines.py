"""An idle machine and a healthy, loaded one give no finding. Only a guest is sure to be either."""

import pytest

from guest.machine import run_guest
from support.live import PLANTED
from support.programs import REC, rep_json

SCRIPT = """
sleep 2
rec -o idle.sched -d 3
rec -o loaded.sched -- sh -c '
(while :; do :; done) &
spinner=$!
(while :; do sleep 0.1; done) &
ticker=$!
planted pingpong 100000000 &
sleep 1
kill $spinner $ticker $!'
"""

# The guest counts instructions, so the load on its host cannot stall it.
STEADY_CLOCK = {"instruction_ns": 1, "skip_idle": True, "timeout": 900}


@pytest.mark.parametrize("kernel", ["6.1", "newest"])
def test_nothing_is_unusual(tmp_path, kernel):
    run_guest(SCRIPT, out=tmp_path, kernel=kernel, cpus=1, programs=[REC, PLANTED], **STEADY_CLOCK)
    for name, idle in (("idle", True), ("loaded", False)):
        path = tmp_path / f"{name}.sched"
        (cpu,) = rep_json("cpus", path)["cpus"]
        assert (cpu["idle_ns"] > cpu["busy_ns"]) == idle
        assert [finding["text"] for finding in rep_json("summary", path)["findings"]] == []
