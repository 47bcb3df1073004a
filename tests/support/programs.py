"""Finds and runs the built programs. SCHEDREC_BUILD names the build folder."""

import json
import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SCHEDREC_BUILD", SOURCE / "build")).resolve()
REC = BUILD / "rec"
REP = BUILD / "rep"
MKTRACE = BUILD / "tests" / "tools" / "mktrace"


def run(*command, status=0, timeout=120, **options):
    """Runs a command and checks its exit status, unless that is None."""
    if not options.pop("binary", False):
        options.update(encoding="utf-8", errors="surrogateescape")
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert status is None or result.returncode == status, (result.returncode, result.stderr)
    return result


def rep(*arguments, **options):
    return run(REP, *arguments, **options)


def rep_json(*arguments, **options):
    return json.loads(rep(*arguments, "--json", **options).stdout)


def rep_lines(*arguments, **options):
    """For the commands that print one JSON object a line."""
    output = rep(*arguments, "--json", **options).stdout
    return [json.loads(line) for line in output.split("\n") if line]
