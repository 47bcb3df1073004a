"""The committed recordings stay readable, and the golden ones stay as their release wrote them."""

import hashlib
import sys

import pytest

from support.programs import SOURCE, rep, rep_json, run

SAMPLE = SOURCE / "samples" / "shop.sched"
CHAIN = SOURCE / "tests" / "golden" / "v1-chain.sched"
GOLDEN = [SOURCE / "tests" / "golden" / f"v1-{name}.sched" for name in ("x86_64", "arm64")]
TYPES = {
    *("switch", "waking", "wakeup_new", "wakeup", "migrate", "fork", "exec", "exit", "rename"),
    *("sample", "irq_entry", "irq_exit", "softirq_raise", "softirq_entry", "softirq_exit"),
    *("work_queue", "work_start", "work_end", "lock_begin", "lock_end"),
}
STATES = ("running", "runnable", "throttled", "sleeping", "blocked", "unknown")


@pytest.mark.parametrize("path", [SAMPLE, CHAIN, *GOLDEN], ids=lambda path: path.name)
def test_opens_whole_and_its_time_adds_up(path):
    rep("check", path)
    info = rep_json("info", path)
    assert (info["format_version"], info["complete"], info["lost"]) == (1, True, 0)
    assert info["stacks"]["captured"] > 0
    threads = rep_json("threads", path)["threads"]
    assert threads
    for thread in threads:
        assert sum(thread[f"{state}_ns"] for state in STATES) == thread["lifetime_ns"]


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.name)
def test_golden_trace_has_every_class(path):
    counts = rep_json("info", path)["events_by_type"]
    assert {name for name in TYPES if not counts.get(name)} == set()


def test_released_traces_are_never_recorded_again():
    refusal = run(
        sys.executable, "-m", "guest.samples", "--golden=v1", cwd=SOURCE / "tests", status=2
    )
    assert "choose a new name" in refusal.stderr
    assert [hashlib.sha256(path.read_bytes()).hexdigest() for path in (CHAIN, *GOLDEN)] == [
        "cf9a43f026877a211c9027006bbdcc009549a011fe048c156b29b15471f70334",
        "87b90d6c5a10f208335608807becc4d787b97f15a7965bc1f4edb2a36fbfc1cb",
        "64793624663be5bb718eef805a21cacdbfdb1a503241d04393a0f9ff97ed4a55",
    ]


@pytest.mark.parametrize("path", [SAMPLE, CHAIN], ids=lambda path: path.name)
def test_it_shows_its_planted_cause(path):
    causes = rep_json("why", path, "--name", "frontend")["causes"]
    worst = max(causes, key=lambda cause: cause["ns"])
    assert worst["name"] == "janitor"
    assert "compact_index" in worst["stack"]


def test_the_sample_has_a_finding_for_each_planted_fault_and_no_other():
    findings = rep_json("summary", SAMPLE)["findings"]
    planted = {
        "deadlock": "contacts_lock",
        "io": "Cgroup /ledger was at its I/O limit",
        "late": "Thread spectrum",
        "lock": "compact_index",
        "slow_request": "index_lock held by janitor",
        "throttling": "Cgroup /thumbnails",
    }
    assert sorted(each["kind"] for each in findings) == list(planted)
    for each in findings:
        assert planted[each["kind"]] in each["text"]
