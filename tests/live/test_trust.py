"""rec's closing line, rep's first screen and rep info say the same of what a trace lacks."""

import re
import signal

from support.live import PLANTED, Recorder, process_status, record_a_full_map, wait_until
from support.programs import rep_json, run


def agreed_loss(path, recorder):
    said = re.search(r" events in [\d.]+ \w+[,;] (.*)\. Cost", recorder.stderr)[1]
    lacks = rep_json("info", path)["lacks"]
    assert rep_json("summary", path)["trust"].startswith(lacks)
    assert said in lacks[0].lower() + lacks[1:]
    return said


def test_lost_scheduling_is_told_from_shed_detail(path):
    with Recorder(path, "--ring-size", "256k", "-e", "sched,wakeup") as recorder:
        recorder.send(signal.SIGSTOP)
        wait_until(lambda: process_status(recorder.pid)["State"].startswith("T"), "rec to stop")
        run(PLANTED, "pingpong", 4000)
        recorder.send(signal.SIGCONT)
    said = agreed_loss(path, recorder)
    assert re.match(r"[\d,]+ scheduling events were lost in .* \(a ring was full: raise", said)
    assert re.search(r"[\d,]+ wakeup events were lost in .*shed under load", said)
    assert re.search(r"[\d,]+ of [\d,]+ stacks were shed", said)


def test_a_full_map_is_no_lost_event(path):
    recorder = record_a_full_map(path)
    said = agreed_loss(path, recorder)
    assert "escaped the focus" in said and "a map was full" in said
