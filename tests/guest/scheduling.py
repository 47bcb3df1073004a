"""Scheduling incidents, staged one after another in a guest under one recording.

With SCHEDREC_SCENES=DIR the recordings are kept there, and judged again without a guest.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from guest.machine import run_guest
from support.programs import BUILD, REC, rep, rep_json

PERIODIC = BUILD / "tests/workloads/periodic"
AUDIO = "name=audio,fifo=80,period=1000,work=200"
NOW_AND_THEN = "period=50000,phase=20500"
LOW = f"name=low,fifo=10,{NOW_AND_THEN}"
JOBS = " ".join(f"name=job{number}" for number in range(12))
WORKERS = "name=worker name=worker name=worker name=worker"

# `within CGROUP COMMAND...` runs a command there.
PRELUDE = """
G=/sys/fs/cgroup
within() { sh -c 'echo $$ >/sys/fs/cgroup/$0/cgroup.procs; exec "$@"' "$@"; }
mkdir $G/web $G/batch $G/api $G/noisy $G/set
# khugepaged would add misses of its own. PREEMPT_RT has none.
HUGE=/sys/kernel/mm/transparent_hugepage/enabled
[ ! -e $HUGE ] || echo never >$HUGE
echo 1 >$G/web/cpu.weight
echo 1000 >$G/noisy/cpu.weight
periodic 1 name=warm >/dev/null
"""

ONE_CPU = {
    "healthy": f"periodic 400 {AUDIO} name=control,fifo=50,period=10000,work=3000,phase=300"
    " name=logger,fifo=20,period=25000,work=2000 & timeout 0.5 sh -c 'while :; do :; done' ||"
    " wait $!",
    "higher_priority": f"periodic 200 {AUDIO} name=hiprio,fifo=90,{NOW_AND_THEN},work=3000",
    "no_preemption": f"periodic 200 {AUDIO} name=batch,{NOW_AND_THEN},poll=20000",
    "interrupts_off": f"periodic 200 {AUDIO} name=batch,{NOW_AND_THEN},notify=10000",
    "softirq": f"periodic 200 {AUDIO} name=batch,{NOW_AND_THEN},broadcast=1500",
    "slack": "periodic 200 name=audio,period=1000,work=200,slack=3000",
    "inversion": f"periodic 200 {AUDIO},lock=1 {LOW},work=600,lock=1"
    " name=mid,fifo=50,period=50000,phase=20700,work=4000",
    "boost": f"periodic 200 {AUDIO},lock=2 {LOW},work=2000,lock=2",
    "overrun": f"periodic 200 {AUDIO},spike=1500",
    "budget": f"periodic 2100 {AUDIO} name=rthog,fifo=50 name=batch",
    "deadline": "periodic 300 name=control,runtime=2000,period=10000,work=1000,spike=3000"
    " name=batch",
    "deadline_yield": "periodic 2000 name=control,runtime=2000,period=200000,work=500,yield=1",
    "weight": "within batch periodic 700 name=batch &"
    " within web periodic 600 name=service,period=10000,work=2000; wait $!",
    "noisy": f"within noisy periodic 900 {JOBS} &"
    " within api periodic 800 name=service,period=10000,work=3000; wait $!",
    "cyclictest": "periodic 900 name=hiprio,fifo=90,period=70300,work=2000 &"
    " cyclictest -q -p 80 -i 1000 -l 700 --json=cyclictest.out >/dev/null; wait $!",
}

# The cause, the culprit and some words of the first finding.
LATE = {
    "higher_priority": ("thread", "hiprio", "at real-time priority 90"),
    "no_preemption": ("unpreempted", "batch", "could not be preempted"),
    "interrupts_off": ("late_interrupt", "batch", "The timer fired"),
    "softirq": ("softirq", "batch", "NET_RX"),
    "inversion": ("inversion", "mid", "Priority inversion"),
    "boost": ("lock", "low", "boosted from real-time priority 10 to 80"),
    "overrun": ("overrun", "audio", "longer than its period"),
    "deadline": ("deadline_runtime", "control", "(2.00 ms in 10.0 ms)"),
}
# Under PREEMPT_RT the kernel work in these can be preempted, and delays no real-time thread.
PREEMPTIBLE = ("no_preemption", "interrupts_off", "softirq")

# Linux 6.1 cannot start a second CPU by a clock that counts instructions. So these go by the
# host's, and are slow enough for an emulator on a busy one.
FOUR_CPUS = {
    "affinity": f"taskset -c 1 periodic 3000 {WORKERS}",
    "cpuset": f"echo 1 >$G/set/cpuset.cpus; within set periodic 3000 {WORKERS}",
    "isolated": "taskset -c 2,3 periodic 3000 name=worker name=worker",
    "noise": "periodic 4000 name=poller,cpu=3 & while [ ! -s noise.json ]; do"
    " echo 1 >/proc/sys/vm/stat_refresh; /busybox/usleep 20000; done",
    **{
        name: "periodic 3000 name=producer,cpu=1,period=100000,work=20000,send=1"
        f" name=consumer,cpu={cpu},receive=1,work=300"
        for name, cpu in (("apart", 0), ("together", 1))
    },
    "still": "periodic 3000 name=worker,cpu=1",
    "moved": "periodic 3000 name=worker name=balancer,cpu=0,period=20000,work=1,move=1",
}
# CPUs 2 and 3 are isolated, and 3 is tickless.
FOUR_CPU_GUEST = {
    "cpus": 4,
    "instruction_ns": None,
    "parallel": True,
    "kernel_arguments": "isolcpus=2,3 nohz_full=3",
    "options": "--no-stacks",
}


@dataclass(frozen=True)
class Scene:
    trace: Path
    truth: dict  # What each thread printed, by name.

    def report(self, command, *arguments):
        return rep_json(command, self.trace, *arguments)

    def findings(self, *arguments):
        return self.report("summary", *arguments)["findings"]


def _script(scenes, options):
    """With the flight recorder's budget, which is the tighter of the two defaults."""
    steps = "".join(f"({command}) >{name}.json\nsleep 1.1\n" for name, command in scenes.items())
    record = f"rec -q --budget 1 {options} -o all.sched -- sh /tmp/scenes"
    return f"cat >/tmp/scenes <<'END'\n{PRELUDE}sleep 1\n{steps}END\n{record}"


def _cut(folder, name):
    rows = [json.loads(line) for line in (folder / f"{name}.json").read_text().splitlines()]
    start_ns, end_ns = max(row["start_ns"] for row in rows), min(row["end_ns"] for row in rows)
    if name == "cyclictest":
        start_ns, end_ns = start_ns - 200_000_000, end_ns + 500_000_000
    trace = folder / f"{name}.sched"
    trace.unlink(missing_ok=True)
    window = ("--from", f"mono:{start_ns / 1e9 - 0.001:.6f}", "--to", f"mono:{end_ns / 1e9:.6f}")
    rep("cut", folder / "all.sched", *window, "-o", trace)
    return Scene(trace, {row["name"]: row for row in rows})


def stage(folder, scenes, kernel, cpus=1, options="", **settings):
    """Returns each scene by its name."""
    if kept := os.environ.get("SCHEDREC_SCENES"):
        folder = Path(kept) / f"{kernel}-{cpus}-{len(scenes)}"
    if not (folder / "all.sched").exists():
        settings = {"instruction_ns": 2, "skip_idle": True, "timeout": 1800, **settings}
        script = _script(scenes, options)
        run_guest(script, folder, kernel=kernel, cpus=cpus, programs=[REC, PERIODIC], **settings)
    return {name: _cut(folder, name) for name in scenes}


def check_late(scene, name):
    cause, culprit, words = LATE[name]
    first = scene.findings()[0]
    assert (first["kind"], first["cause"], first["culprit"]["name"]) == ("late", cause, culprit)
    assert first["name"] == next(iter(scene.truth))
    assert words in first["text"]
    assert f"missed {scene.truth[first['name']]['missed']} of " in first["text"]
