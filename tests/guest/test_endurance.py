"""A big host with hotplug, and long stress: nothing hangs, and every event is accounted for."""

from collections import Counter

import pytest

from guest.machine import run_guest
from support.captured import DESCRIPTIONS
from support.live import need_program
from support.programs import REC, rep, rep_json, rep_lines

EVERY_CLASS = "sched,wakeup,irq,softirq,workqueue,lock"

HOTPLUG = f"""
cat >/tmp/work <<'END'
set -e
switch() {{ echo $2 >/sys/devices/system/cpu/cpu$1/online; }}
perf bench sched messaging -g 4 -l 40 &
for cpu in 60 61 62 63; do switch $cpu 1; done
for cpu in 1 17 33 62; do switch $cpu 0; done
for cpu in 1 17 33; do switch $cpu 1; done
wait $!
for cpu in $(seq 0 61) 63; do taskset -c $cpu /busybox/true; done
END
rec -o trace.sched -e {EVERY_CLASS} -- sh /tmp/work
"""

STRESSORS = "futex mutex flock lockf sem fork vfork clone mmap timer hrtimers timerfd"


def assert_all_accounted_for(path):
    """Stored plus lost equals attempted, on each CPU. Returns how many were attempted.
    There are millions, so it counts lines where the live tests parse them."""
    rep("check", path)
    info = rep_json("info", path)
    assert info["ownership_violations"] == 0
    attempted = {
        counter["of_cpu"]: counter["value"]
        for counter in rep_lines("dump", path, "--type", "counter")
        if counter["kind"] == "attempted"
    }
    found = Counter()
    for loss in rep_lines("dump", path, "--type", "lost"):
        if loss["cpu"] is not None and loss["cause"] != "map_full":
            found[loss["cpu"]] += loss["count"]
    stored = ",".join(sorted(set(info["events_by_type"]) - DESCRIPTIONS))
    for cpu in info["cpus"]:
        rows = rep("dump", path, "--json", "--type", stored, "-C", cpu).stdout
        found[cpu] += rows.count(f'"cpu":{cpu},')
    assert found == Counter(attempted)
    return attempted


def test_64_cpus_under_messaging_with_hotplug(tmp_path):
    need_program("perf")
    result = run_guest(
        HOTPLUG,
        tmp_path,
        cpus=64,
        memory_mib=3072,
        kernel_arguments="maxcpus=60",
        programs=[REC],
        timeout=3000,
    )
    assert result.kernel_warnings == []
    attempted = assert_all_accounted_for(tmp_path / "trace.sched")
    assert sorted(cpu for cpu, count in attempted.items() if count) == list(range(64))


def test_a_change_of_affinity_above_cpu_63_is_recorded(tmp_path):
    script = """for cpu in 64 65; do echo 1 >/sys/devices/system/cpu/cpu$cpu/online; done
        rec --no-stacks -- taskset -c 64 sh -c 'sleep 1; taskset -pc 65 $$; sleep 1; true'"""
    run_guest(script, tmp_path, cpus=66, kernel_arguments="maxcpus=1", programs=[REC])
    threads = rep_json("threads", tmp_path / "trace.sched", "--name", "taskset")["threads"]
    assert [thread["affinity"] for thread in threads if thread["name"] == "sh"] == ["65"]


@pytest.mark.parametrize("kernel", ["6.1"])
def test_ten_minutes_of_stress_with_every_class_and_stacks(tmp_path, kernel):
    need_program("stress-ng")
    stressors = " ".join(f"--{name} 1" for name in STRESSORS.split())
    script = f"""rec -o trace.sched -e {EVERY_CLASS} --sample 49 -- \
        stress-ng {stressors} --mmap-bytes 16M --clone-max 32 \
        --timer-freq 1000 --timerfd-freq 1000 --temp-path /tmp --timeout 600"""
    result = run_guest(
        script, tmp_path, kernel=kernel, cpus=4, parallel=True, programs=[REC], timeout=1800
    )
    assert result.kernel_warnings == []
    assert_all_accounted_for(tmp_path / "trace.sched")
    info = rep_json("info", tmp_path / "trace.sched")
    assert info["duration_ns"] > 600e9
    assert info["stacks"]["captured"]
    assert all(info["events_by_type"][name] for name in ("lock_begin", "fork", "sample"))
