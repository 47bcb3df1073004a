"""The hooks pass each kernel's verifier, and record, whichever clang built them."""

import os
import shutil

import pytest

from guest.cross import build_variant
from guest.kernels import KERNELS
from guest.machine import run_guest
from guest.packages import conda_prefix
from support.live import WORKLOADS
from support.programs import REC, rep, rep_json

X86_KERNELS = [name for name, kernel in KERNELS.items() if kernel.architecture == "amd64"]
# The verifier skips what an option turns off, so between them these turn everything on.
SCRIPT = """
sleep 0
rec -o plain.sched -- sleep 0.3
unshare --pid --fork --mount-proc rec -o full.sched --sample 99 --verify-stacks \
    -e sched,wakeup,irq,softirq,workqueue -- sleep 0.3
rec -o filtered.sched -C 0 -p 1 --cgroup / --work TIMER --trigger 'delay>9s' \
    --trigger 'blocked>9s' --trigger 'wait>9s' --trigger 'lag>9s' --name 's*' --name rec -d 0.1
r=$(command -v requests)
rec -o requests.sched -e sched --no-stacks --request "marks:$r" --request "func:$r:handle" \
    --request "usdt:$r:shop:order__start,order__done:id=arg1" --name 'r*' \
    --trigger 'request>1us' --after 9s \
    -- sh -c 'for each in calls probes pool; do requests $each 10; done >/dev/null'
"""


def with_newest_clang():
    clang = os.environ.get("NEW_CLANG") or conda_prefix("clang") / "bin/clang"
    clang = os.path.abspath(shutil.which(clang) or clang)
    # Only the hooks matter, and the rest compiles sooner unoptimised.
    arguments = ["--enable-werror", f"CLANG={clang}", "CFLAGS=-O0"]
    name = f"hooks{clang.replace('/', '-')}"
    build_variant(name, arguments, ["bpf/hooks.skel.h"])
    return build_variant(name, arguments, ["rec"]) / "rec"


@pytest.fixture(scope="module", params=["configured_clang", "newest_clang"])
def recorder(request):
    return REC if request.param == "configured_clang" else with_newest_clang()


@pytest.mark.parametrize("kernel", X86_KERNELS)
def test_hooks_load_and_record(kernel, recorder, tmp_path):
    settings = {"kernel": kernel, "cpus": 1, "instruction_ns": 1}
    result = run_guest(
        SCRIPT, tmp_path, programs=[recorder, WORKLOADS / "requests"], timeout=900, **settings
    )
    assert result.kernel_warnings == []
    assert "refused" not in result.stderr
    for trace in (tmp_path / "plain.sched", tmp_path / "full.sched"):
        rep("check", trace)
        rows = rep_json("stacks", trace, "--name", "sleep")["stacks"]
        longest = max(rows, key=lambda row: row["total_ns"])
        assert longest["total_ns"] >= 290_000_000
        assert "do_nanosleep" in longest["kernel"]
        assert "clock_nanosleep" in " ".join(longest["user"])
    names = rep_json("requests", tmp_path / "requests.1.sched")["names"]
    counts = {row["name"]: row["count"] for row in names}
    assert counts == {"handle": 9, "order__start": 10, "checkout": 5, "search": 5}


def test_a_probe_that_preempts_another_leaves_its_request_whole(tmp_path):
    """On the newest kernel, the worker's probe cuts into the producer's at any instruction."""
    script = """
    mount -t debugfs none /sys/kernel/debug; echo full >/sys/kernel/debug/sched/preempt
    rec -o a.sched -e sched --no-stacks --request marks:$(command -v requests) -- sh -c \
        'for each in $(seq 20); do requests pool 200; done >/dev/null'
    """
    programs = [REC, WORKLOADS / "requests"]
    run_guest(script, tmp_path, kernel="newest", cpus=1, programs=programs, timeout=300)
    names = rep_json("requests", tmp_path / "a.sched")["names"]
    assert {row["name"]: row["count"] for row in names} == {"checkout": 2000, "search": 2000}
