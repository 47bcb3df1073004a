"""Runs the flight recorder under constant fork and exec, with new binaries all the time, and checks
that its memory and descriptors are flat after the first sixth. Run by `make check-soak`."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median_low

from support.live import Recorder, process_status, why_not_traceable
from support.programs import rep

SAVES = 10
NEW_BINARY_EVERY = 10
SLACK_KIB = 2048
SLACK_DESCRIPTORS = 8


def churn(folder, per_second):
    """Yields once for each process. A new binary has a new name, inode and contents."""
    original = Path(shutil.which("sleep")).read_bytes()
    due = time.monotonic()
    for count in range(sys.maxsize):
        binary = folder / f"p{count}"
        binary.write_bytes(original + str(count).encode())
        binary.chmod(0o700)
        for _ in range(NEW_BINARY_EVERY):
            subprocess.run(["sleep", "0.002"], executable=binary, check=True)
            due = max(due + 1 / per_second, time.monotonic())  # No burst after a pause.
            time.sleep(max(0, due - time.monotonic()))
            yield
        binary.unlink()


def soak(folder, seconds, per_second, options):
    """One sample a second, of resident KiB and open descriptors."""
    samples = []
    with Recorder(folder / "soak.sched", "--last", "30s", *options) as recorder:
        start = time.monotonic()
        for processes, _ in enumerate(churn(folder, per_second)):
            if time.monotonic() - start < len(samples):
                continue
            resident_kib = int(process_status(recorder.pid)["VmRSS"].split()[0])
            samples.append((resident_kib, len(os.listdir(f"/proc/{recorder.pid}/fd"))))
            if len(samples) % (seconds // SAVES) == 0:
                recorder.send(signal.SIGUSR1)
                print(
                    len(samples),
                    "s:",
                    processes,
                    "processes, {} KiB, {} descriptors".format(*samples[-1]),
                    flush=True,
                )
            if len(samples) == seconds:
                break
    print(recorder.stderr)
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--rate", type=int, default=50, help="processes a second")
    parser.add_argument(
        "--own-stacks",
        action="store_true",
        help="on a machine that does other work, whose binaries would come and go in the figures",
    )
    parser.add_argument("more", nargs="*", help="more options for rec, after --")
    options = parser.parse_args()
    if reason := why_not_traceable():
        print("skipped:", reason)
        return 77

    if options.own_stacks:
        options.more += ["-p", os.getpid()]
    with tempfile.TemporaryDirectory(prefix="schedrec-soak-") as name:
        samples = soak(Path(name), options.minutes * 60, options.rate, options.more)
        for number in range(1, SAVES + 1):
            rep("check", Path(name, f"soak.{number}.sched"))

    sixth = len(samples) // 6
    flat = True
    for column, unit, slack in ((0, "KiB", SLACK_KIB), (1, "descriptors", SLACK_DESCRIPTORS)):
        values = [sample[column] for sample in samples]
        medians = [median_low(values[part * sixth :][:sixth]) for part in range(6)]
        print(f"{unit}, the median of each sixth: {medians}; peak {max(values)}")
        flat = flat and max(medians[2:]) <= medians[1] + slack
    return 0 if flat else 1


if __name__ == "__main__":
    sys.exit(main())
