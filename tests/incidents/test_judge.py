"""The judge passes a right finding, and names the field of each wrong one."""

import pytest

from incidents.catalog import Answer, all_incidents
from incidents.judge import judge
from incidents.spans import Span, figures_within

TRUTH = {
    "beside_compile": False,
    "actors": {"server": [10], "server/janitor": [11], "load": [20], "compile": [30]},
    "figures": {"wait": {"worst_ns": 1000, "worst_whole_ns": 700, "total_ns": 5000}},
}
BESIDE_COMPILE = TRUTH | {"beside_compile": True}
ANSWER = Answer(
    victim="server",
    culprit="server/jan*",
    stack="compact",
    site="read_index scan_index",
    kind="lock",
    cause="sleeping",
    worst="wait",
    total="wait",
    alone=True,
)


def process(tgid, name="other"):
    return {"tgid": tgid, "name": name, "threads": 1}


def thread(tgid, tid, stack=("usleep", "compact_index")):
    return {"tgid": tgid, "tid": tid, "name": "other", "stack": list(stack)}


RIGHT = {
    "number": 1,
    "kind": "lock",
    "victims": [process(20), process(10)],
    "culprit": thread(10, 11),
    "site": ["read_index", "main"],
    "cause": "sleeping",
    "worst_ns": 1090,
    "total_ns": 4510,
}
BYSTANDER = RIGHT | {"victims": [process(99, "cron")], "culprit": None}


@pytest.mark.parametrize("change", [{}, {"worst_ns": 700}])
def test_a_right_finding_passes(change):
    assert judge([RIGHT | change, BYSTANDER], ANSWER, TRUTH) == []


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"victims": [process(20)]}, "victims"),
        ({"culprit": thread(10, 10)}, "culprit is"),
        ({"culprit": thread(10, 11, ["usleep"])}, "culprit.stack"),
        ({"site": []}, "site"),
        ({"kind": "lag"}, "kind"),
        ({"cause": "idle"}, "cause"),
        ({"worst_ns": 1110}, "worst_ns"),
        ({"total_ns": 4490}, "total_ns"),
    ],
)
def test_a_wrong_field_is_named(change, field):
    (fault,) = judge([RIGHT | change], ANSWER, TRUTH)
    assert field in fault


@pytest.mark.parametrize(
    ("allowed", "found", "passes"),
    [
        ("orders.lock", {"kind": "flock", "name": "/run/orders.lock"}, True),
        ("orders.lock", {"kind": "flock", "name": "/run/other.lock"}, False),
        ("orders.lock", None, False),
        ("unix pipe", {"kind": "pipe", "name": None}, True),
        ("lock", {"kind": "flock", "name": None}, False),
        (":{port}", {"kind": "tcp", "name": "127.0.0.1:5432"}, True),
        (":{port}", {"kind": "tcp", "name": "127.0.0.1:6379"}, False),
    ],
)
def test_an_object_is_known_by_its_kind_or_a_part_of_its_name(allowed, found, passes):
    answer, truth = Answer(victim="server", object=allowed), TRUTH | {"facts": {"port": 5432}}
    faults = judge([RIGHT | {"object": found}], answer, truth)
    assert ["object is" in fault for fault in faults] == ([] if passes else [True])


def test_a_culprit_may_be_missing_only_where_the_answer_says_so():
    findings = [RIGHT | {"culprit": None}]
    assert judge(findings, Answer(victim="server", culprit="server"), TRUTH)
    assert not judge(findings, Answer(victim="server", culprit="none server"), TRUTH)


@pytest.mark.parametrize(
    ("ahead", "truth", "ignored", "passes"),
    [
        (1, TRUTH, [], False),
        (1, TRUTH, ["cr*"], True),
        (1, TRUTH, ["atd"], False),
        (2, BESIDE_COMPILE, [], True),
        (3, BESIDE_COMPILE, [], False),
    ],
)
def test_rank(ahead, truth, ignored, passes):
    assert (judge([BYSTANDER] * ahead + [RIGHT], ANSWER, truth, ignored) == []) == passes


def test_a_staged_process_is_never_ignored():
    assert judge([RIGHT | {"victims": [process(20)]}, RIGHT], ANSWER, TRUTH, ["*"])


def test_one_cause_is_one_finding():
    assert judge([RIGHT, RIGHT], ANSWER, TRUTH) == ["2 findings have server, not one"]


def test_a_healthy_service_is_neither_victim_nor_culprit():
    healthy = Answer(healthy="server")
    assert not judge([BYSTANDER], healthy, TRUTH)
    assert judge([RIGHT | {"culprit": None}], healthy, TRUTH)
    assert judge([BYSTANDER | {"culprit": thread(10, 10)}], healthy, TRUTH)
    starved = RIGHT | {"kind": "starvation", "culprit": thread(30, 30)}
    assert not judge([starved], healthy, BESIDE_COMPILE)


def test_the_innocent_are_not_blamed():
    assert not judge([RIGHT], Answer(innocent="load"), TRUTH)
    assert judge([RIGHT | {"culprit": thread(20, 20)}], Answer(innocent="load"), TRUTH)


def test_spans_are_cut_to_the_window():
    edges = [(0, 50), (50, 130), (140, 150), (160, 0), (210, 300)]
    figures = figures_within([Span("wait", 1, *each) for each in edges], 100, 200)["wait"]
    assert (figures["count"], figures["total_ns"]) == (3, 80)
    assert (figures["worst_ns"], figures["worst_whole_ns"]) == (40, 10)


def test_every_incident_has_a_truth_and_something_to_judge():
    for incident in all_incidents().values():
        answer = incident.answer
        assert incident.stage.__doc__, incident.name
        assert answer.victim or answer.innocent or answer.healthy or answer.check, incident.name
