"""Measures rec and rep beside their peers, and prints Markdown. Run it as root on a quiet machine.

A figure is the median of interleaved runs, then their range. A run does not count if it lost an
event or skipped a stack.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench import compilers, page, reading, real, recording
from bench.importing import opening
from bench.python import python
from bench.requests import requests
from bench.rings import rings
from guest.packages import UnavailableError

SECTIONS = {
    section.__name__: section
    for section in (
        *(real.servers, real.runtimes, real.build, real.floors, real.flight, real.files),
        *(real.estimates, real.delays),
        *(recording.pipe, recording.peers, recording.size, recording.start),
        *(recording.idle, recording.churn, recording.ftrace, rings, requests, python),
        *(compilers.java, compilers.node),
        *(page.html, page.browsing),
        *(reading.read, reading.why, reading.memory, reading.growth, reading.cpus, opening),
    )
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="make bench BENCH='...'",
        description=__doc__,
        epilog="\n".join(f"  {name:10}{section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", help="by default all of those below")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    return options


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"Linux {platform.release()}, {os.cpu_count()} CPUs"
        f" ({model[1] if model else platform.machine()}), load {os.getloadavg()[0]:.2f}."
        " Figures are medians, with ranges.",
        flush=True,
    )


def main():
    options = parse_arguments()
    describe_machine()
    status = 0
    for name in options.sections or SECTIONS:
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(prefix="schedrec-bench-") as folder:
                SECTIONS[name](Path(folder), options.rounds)
        except UnavailableError as error:
            print(f"\nSkipped `{name}`: {error}.")
        except Exception:
            traceback.print_exc()
            print(f"\n`{name}` FAILED.")
            status = 1
        print(f"({name} took {time.monotonic() - start:.0f} s)", file=sys.stderr)
    return status


sys.exit(main())
