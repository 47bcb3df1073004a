"""What only some kernels, or some ways of booting them, get wrong."""

import json
from collections import Counter

import pytest

from guest.machine import run_guest
from support.binaries import CHAIN, build, contains, sleeps_of
from support.captured import LIVES, events, threads_by_tid
from support.programs import REC


@pytest.mark.parametrize("kernel", ["5.10", "6.1", "newest"])
def test_lockdown_is_named(tmp_path, kernel):
    script = "rec -d 1 2>message && exit 1; true"
    locked = {"kernel_arguments": "lockdown=confidentiality"}
    run_guest(script, tmp_path, kernel=kernel, cpus=1, programs=[REC], **locked)
    message = (tmp_path / "message").read_text()
    assert "lockdown" in message
    assert "too old" not in message


def test_a_thread_that_a_signal_left_runnable_is_not_asleep(tmp_path):
    script = "rec -e sched --no-stacks -- lives signals >truth"
    run_guest(script, tmp_path, kernel="6.1", cpus=1, programs=[REC, LIVES])
    tid = json.loads((tmp_path / "truth").read_text())["tid"]
    seen, is_asleep = Counter(), False
    for event in events(tmp_path / "trace.sched", "switch,waking"):
        if event["type"] == "waking":
            is_asleep &= event["tid"] != tid
        elif event["prev_tid"] == tid and "preempt" not in event["flags"]:
            is_asleep = event["state"] == "S"
            seen[event["state"]] += 1
        elif event["next_tid"] == tid:
            seen["ran without a waking"] += is_asleep
    assert not seen["ran without a waking"], seen
    assert seen["S"] and seen["R"], seen


@pytest.mark.parametrize(("kernel", "arguments"), [("6.1", "threadirqs"), ("6.1-rt", "")])
def test_an_interrupted_thread_does_not_wake_ksoftirqd(tmp_path, kernel, arguments):
    script = "rec -- sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done'"
    run_guest(script, tmp_path, kernel=kernel, cpus=1, programs=[REC], kernel_arguments=arguments)
    contexts = Counter(
        event["context"]
        for event in events(tmp_path / "trace.sched", "waking", "--stacks")
        if event["thread_name"].startswith(("ksoftirqd", "ktimers"))
        and any("irq_exit" in frame for frame in event["kernel_stack"])
    )
    assert contexts["hardirq"] > 10
    assert not contexts["task"]


@pytest.mark.parametrize("kernel", ["6.1", "newest"])
def test_a_new_kernel_thread_has_its_whole_name(tmp_path, kernel):
    """Mounting ext4 starts a rescuer for its workqueue."""
    script = "umount /tmp; rec --no-stacks -- mount /dev/vda /tmp"
    run_guest(script, tmp_path, kernel=kernel, cpus=1, programs=[REC], disk=True)
    path = tmp_path / "trace.sched"
    threads = threads_by_tid(path)
    names = [threads[fork["tid"]]["name"] for fork in events(path, "fork")]
    assert any(name.endswith("ext4-rsv-conversion") for name in names), names


OVERLAYS = """
mount -t tmpfs none /tmp; cd /tmp; mkdir lower upper work other copied numbered
cp /opt/bin/chain lower/copied; cp /opt/bin/chain lower/numbered
mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work copied
chmod 750 copied/copied
mount -t tmpfs none other; mkdir other/upper other/work
mount -t overlay none -o lowerdir=lower,upperdir=other/upper,workdir=other/work,xino=on numbered
rec -o /out/trace.sched -- sh -c 'copied/copied 500000; numbered/numbered 500000'
"""


@pytest.mark.parametrize("kernel", ["5.10", "6.1", "6.12"])
def test_programs_on_overlayfs_are_named(tmp_path, kernel):
    """One has been copied up, and the other's inode number has its layer's in it."""
    programs = [REC, build(tmp_path / "chain")]
    run_guest(OVERLAYS, tmp_path, kernel=kernel, cpus=1, programs=programs, instruction_ns=1)
    for name in ("copied", "numbered"):
        (event,) = sleeps_of(tmp_path / "trace.sched", name)
        assert contains(event["user_stack"], CHAIN), event["user_stack"]
        assert event["user_stack_status"] == "complete"
