"""A few incidents that need little, recorded briefly. `make check-incidents` has them all."""

import pytest

from incidents.catalog import all_incidents
from incidents.judge import judge
from incidents.stage import record_incident
from support.live import need_program, need_root, why_not_traceable
from support.programs import REC, REP, rep_json

pytestmark = pytest.mark.native

# Seconds to record. Each must hold at least one whole wait.
QUICK = {"timed-lock": 3, "deadlock": 3, "pool-exhausted": 2, "full-log-pipe": 3.5}


@pytest.mark.parametrize("name", QUICK)
def test_the_cause_is_found(name, tmp_path):
    if reason := why_not_traceable():
        pytest.skip(reason)
    need_root()
    incident = all_incidents()[name]
    for program in "gcc", *incident.needs:
        need_program(program)

    truth = record_incident(incident, tmp_path / name, [REC], [REP], QUICK[name])
    assert incident.proof.violation(truth["figures"]) is None
    findings = rep_json(tmp_path / name / "trace.sched")["findings"]
    # What else the machine does may be unusual too.
    assert judge(findings, incident.answer, truth, ignored=["*"]) == []
