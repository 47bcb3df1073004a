"""Records the sample, or new golden traces, in guests so that they hold nothing of a real host."""

import argparse
import shutil
import tempfile
from pathlib import Path

from guest.cross import programs_for
from guest.kernels import KERNELS
from guest.machine import run_guest
from support.live import WORKLOADS
from support.manual import update_examples
from support.programs import SOURCE, rep_json

# Each guest reads its libraries once beforehand, or the trace would be about its shared folder.
SAMPLE = """
cat >/tmp/thumbnails.py <<'END'
import time
def resize_image():
    sum(pixel * pixel for pixel in range(100_000))
open("/proc/self/comm", "w").write("thumbnails")
while True:
    resize_image()
    time.sleep(0.2)
END
cd /sys/fs/cgroup
echo +io >cgroup.subtree_control
mkdir thumbnails ledger
echo "$(cat /sys/block/vda/dev) wbps=1048576" >ledger/io.max
cd /tmp
within() { sh -c 'echo $$ >/sys/fs/cgroup/$0/cgroup.procs && exec "$@"' "$@"; }
within thumbnails python3 thumbnails.py &
rec -d 0.1 -o warm.sched
echo 20000 100000 >/sys/fs/cgroup/thumbnails/cpu.max
within ledger shop ledger &
for service in backend frontend mailer player; do shop $service & done
sleep 1
rec -d 2s --request marks:/opt/bin/shop -o trace.sched
cp trace.sched /out
"""
# Two writers hold a file's lock through direct I/O, which also queues work and raises interrupts.
GOLDEN = """
cat >/tmp/work <<'END'
for writer in 1 2; do
    dd if=/dev/zero of=/tmp/file bs=64k count=16 oflag=direct,append conv=fsync,notrunc &
done
wait
/busybox/taskset 1 /busybox/taskset 2 /busybox/sleep 0.05
END
sh /tmp/work
rec --version
rec -o trace.sched -e sched,wakeup,irq,softirq,workqueue,lock --sample 49 -- sh /tmp/work
"""
GOLDEN_KERNELS = {"x86_64": "6.12", "arm64": "6.1-arm64"}


def record(path, kernel, script, workloads=(), **settings):
    programs = [*programs_for(KERNELS[kernel].architecture), *workloads]
    with tempfile.TemporaryDirectory() as out:
        settings |= {"kernel": kernel, "programs": programs, "disk": True}
        run_guest(script, out, instruction_ns=1, timeout=1800, **settings)
        shutil.copyfile(Path(out, "trace.sched"), path)
    print(f"{path}: {rep_json('info', path)['events']} events, {path.stat().st_size} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--golden", metavar="NAME", help="add tests/golden/NAME-*.sched instead")
    name = parser.parse_args().golden
    if not name:
        # Emulated CPUs take turns, and an idle one wakes late: either would be a finding.
        steady = {"cpus": 1, "skip_idle": True}
        record(SOURCE / "samples/shop.sched", "6.12", SAMPLE, [WORKLOADS / "shop"], **steady)
        update_examples()
        return
    kernels = {
        SOURCE / f"tests/golden/{name}-{architecture}.sched": kernel
        for architecture, kernel in GOLDEN_KERNELS.items()
    }
    if any(path.exists() for path in kernels):
        parser.error(f"{name} exists, and shows what its release wrote: choose a new name")
    for path, kernel in kernels.items():
        record(path, kernel, GOLDEN)


if __name__ == "__main__":
    main()
