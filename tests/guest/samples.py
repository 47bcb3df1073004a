"""Records the sample, or new golden traces, in guests so that they hold nothing of a real host."""

import argparse
import shutil
import tempfile
from pathlib import Path

from guest.cross import programs_for
from guest.kernels import KERNELS
from guest.machine import run_guest
from support.programs import SOURCE, rep_json

# Each guest reads its libraries once beforehand, or the trace would be about its shared folder.
SAMPLE = """
planted chain >/dev/null
rec -d 0.1 -o /tmp/warm.sched
rec -o trace.sched -- planted chain >/dev/null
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


def record(path, kernel, script):
    programs = programs_for(KERNELS[kernel].architecture)
    with tempfile.TemporaryDirectory() as out:
        settings = {"kernel": kernel, "programs": programs, "disk": script is GOLDEN}
        run_guest(script, out, instruction_ns=1, timeout=1800, **settings)
        shutil.copyfile(Path(out, "trace.sched"), path)
    print(f"{path}: {rep_json('info', path)['events']} events, {path.stat().st_size} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--golden", metavar="NAME", help="add tests/golden/NAME-*.sched instead")
    name = parser.parse_args().golden
    if not name:
        record(SOURCE / "samples/chain.sched", "6.12", SAMPLE)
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
