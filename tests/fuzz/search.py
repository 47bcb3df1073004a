"""Builds the fuzz targets, and runs each in turn. Inputs and findings stay under BUILD/fuzz.

Copy a finding, once it is fixed, to tests/fuzz/corpus/TARGET-WHAT_IT_WAS: the tests replay those.
"""

import argparse
import os
import re
import subprocess
import sys

from fuzz.seeds import SEEDS, write_seeds
from guest.cross import build_variant

CONFIGURATION = [
    "CC=clang",
    "CFLAGS=-g -O1",
    "--enable-sanitizers=address,undefined,fuzzer-no-link",
]
LIMITS = ["-timeout=30", "-rss_limit_mb=2048", "-malloc_limit_mb=256"]
LONGER = {"trace_dat": 32768}  # Each ring starts on a page of its own.


def search(build, target, seconds):
    """Returns whether it found nothing."""
    folder = build / "runs" / target
    corpus = write_seeds(target, folder)
    command = [build / f"tests/fuzz/fuzz-{target}", *LIMITS, f"-artifact_prefix={folder}/"]
    passes = (
        (
            [
                f"-max_total_time={seconds}",
                f"-max_len={LONGER.get(target, 8192)}",
                "-len_control=0",
            ],
            {},
        ),
        # What the search kept has met only a few of the reports so far.
        (["-runs=0"], {"SCHEDREC_FUZZ_ALL": "1"}),
    )
    with open(folder / "log", "w+", errors="replace") as log:
        for flags, variables in passes:
            options = {"stderr": log, "env": os.environ | variables, "check": False}
            if failed := subprocess.run([*command, *flags, corpus], **options).returncode:
                break
        log.seek(0)
        lines = re.findall(r"(?m)^(?:Done \d.*|SUMMARY.*|.*Test unit written.*)", log.read())
    print(f"{target}: {'; '.join(lines if failed else lines[:1])}", flush=True)
    return not failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)}; by default all")
    parser.add_argument("--seconds", type=int, default=900, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(SEEDS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    targets = options.targets or SEEDS
    build = build_variant("fuzz", CONFIGURATION, ["fuzzers", f"FUZZERS={' '.join(targets)}"])
    results = [search(build, target, options.seconds) for target in targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
