"""An idle machine and a healthy, loaded one give no finding. Only a guest is sure to be either."""

from guest.machine import run_guest
from support.live import PLANTED
from support.programs import REC, rep_json
from support.trace import SECOND

# At its usual priority, the recorder would itself hold up the load on so slow a CPU.
SCRIPT = """
sleep 2
rec -o idle.sched -d 3
mkfifo /tmp/started
nice -n 1 rec -o loaded.sched -- sh -c 'sleep 2; echo >/tmp/started; sleep 1' &
recorder=$!
cat /tmp/started
(while :; do :; done) &
spinner=$!
(while :; do sleep 0.1; done) &
ticker=$!
planted pingpong 100000000 &
sleep 1
kill $spinner $ticker $!
wait $recorder
"""
# The guest counts instructions, so the load on its host cannot stall it.
STEADY_CLOCK = {"instruction_ns": 1, "skip_idle": True, "timeout": 900}


def test_nothing_is_unusual(tmp_path):
    run_guest(SCRIPT, out=tmp_path, cpus=1, programs=[REC, PLANTED], **STEADY_CLOCK)
    idle, loaded = tmp_path / "idle.sched", tmp_path / "loaded.sched"
    (cpu,) = rep_json("cpus", idle)["cpus"]
    assert cpu["idle_ns"] > 2 * cpu["busy_ns"]
    (cpu,) = rep_json("cpus", loaded)["cpus"]
    assert cpu["busy_ns"] > SECOND
    for path in (idle, loaded):
        assert [finding["text"] for finding in rep_json("summary", path)["findings"]] == []
