"""repeat.py SCRIPT: runs a shell script again and again.

Logs as `idle` the part of each run that its processes' CPU time does not cover."""

import os
import subprocess
import sys
import time

from span import log_span

while True:
    before, start_ns = os.times(), time.monotonic_ns()
    subprocess.run(sys.argv[1], shell=True, check=True)
    after, end_ns = os.times(), time.monotonic_ns()
    cpu_ns = int((sum(after[2:4]) - sum(before[2:4])) * 1e9)
    log_span("idle", min(start_ns + cpu_ns, end_ns - 1), end_ns)
