"""CPUs come and go during a recording."""

import os
import time
from itertools import groupby
from pathlib import Path

import pytest

from support.captured import LIVES, assert_all_accounted_for, events
from support.live import Recorder
from support.programs import rep_json, run
from support.trace import MS


@pytest.mark.inside_guest
def test_offline_time_is_neither_idle_nor_an_anomaly(path):
    cpu = max(os.sched_getaffinity(0))
    online = Path(f"/sys/devices/system/cpu/cpu{cpu}/online")
    if not online.exists():
        pytest.skip("this kernel cannot take a CPU offline")
    allowed = os.sched_getaffinity(0)
    online.write_text("0")
    try:
        with Recorder(path, "--sample", 50):
            for _ in range(2):
                time.sleep(0.3)
                online.write_text("1")
                time.sleep(0.6)
                run("taskset", "-c", cpu, LIVES, "timers")
                online.write_text("0")
            time.sleep(0.3)
    finally:
        online.write_text("1")
        os.sched_setaffinity(0, allowed)

    changes = [each for each in events(path, "cpu") if each["id"] == cpu]
    states = [each["state"] for each in changes]
    assert [state for state, _ in groupby(states)] == ["online", "offline"] * 2
    assert changes[-1]["core"] >= 0
    (row,) = (row for row in rep_json("cpus", path)["cpus"] if row["cpu"] == cpu)
    assert row["offline_ns"] >= 900 * MS and row["busy_ns"] >= 600 * MS, str(row)
    assert any(each["cpu"] == cpu for each in events(path, "sample"))
    assert rep_json("info", path)["anomalies"] == 0
    assert_all_accounted_for(path)
