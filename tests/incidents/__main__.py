"""Stages incidents on real servers, records them, and scores the findings of rep. Needs root."""

import argparse
import json
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path

from incidents.catalog import all_incidents
from incidents.judge import judge
from incidents.packages import install
from incidents.stage import record_incident
from support.programs import REC, REP, run

ATTEMPTS = 3


def parse_arguments():
    parser = argparse.ArgumentParser(prog="incidents", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="incidents or sets, as globs (default: all)")
    add("--list", action="store_true", help="print each incident's truth, and stop")
    add("--runs", type=int, default=1, metavar="N", help="record each this many times")
    add("--beside-compile", action="store_true", help="keep every CPU compiling meanwhile")
    add("--keep", type=Path, metavar="DIR", help="keep each run in a folder under this one")
    add("--judge", type=Path, metavar="DIR", help="record nothing: judge the runs kept there")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="GLOB",
        help="rank without these bystanders",
    )
    add("--rec", type=shlex.split, default=[REC], metavar="COMMAND", help="another recorder")
    add("--rep", type=shlex.split, default=[REP], metavar="COMMAND", help="another reader")
    options = parser.parse_args()

    def matches(incident, name):
        return fnmatchcase(incident.name, name) or fnmatchcase(incident.set, name)

    incidents = all_incidents().values()
    for name in options.names:
        if not any(matches(each, name) for each in incidents):
            parser.error(f"no incident or set is named {name}; see --list")
    options.incidents = [
        each for each in incidents if any(matches(each, name) for name in options.names or ["*"])
    ]
    return options


def record_run(incident, under, options):
    """Records again when the workload's own clock says that it did not go as staged."""
    folders = (under.resolve() / f"{incident.name}.{number}" for number in count(1))
    folder = next(each for each in folders if not each.exists())
    for attempt in range(1, ATTEMPTS + 1):
        truth = record_incident(
            incident, folder, options.rec, options.rep, beside_compile=options.beside_compile
        )
        violation = unproven(incident, truth)
        if not violation or attempt == ATTEMPTS:
            return folder
        print(f"again {folder.name}: {violation}", flush=True)
        shutil.rmtree(folder)


def unproven(incident, truth):
    """A compile slows a healthy service too, so beside one its bound does not hold."""
    if incident.answer.healthy and truth["beside_compile"]:
        return None
    return incident.proof.violation(truth["figures"])


def judge_run(incident, folder, options):
    """The verdict, and the lines that explain it."""
    truth = json.loads((folder / "truth.json").read_text())
    if violation := unproven(incident, truth):
        return "void", [violation]
    result = run(*options.rep, folder / "trace.sched", "--json", status=None)
    if result.returncode != 0:
        return "FAIL", [f"rep exited with {result.returncode}: {result.stderr.strip()}"]
    faults = judge(json.loads(result.stdout)["findings"], incident.answer, truth, options.ignore)
    if incident.answer.check:
        faults += incident.answer.check(options.rep, folder / "trace.sched", truth)
    return "FAIL" if faults else "ok", faults


def kept_runs(options):
    runs = [
        (incident, truth.parent)
        for incident in options.incidents
        for truth in sorted(options.judge.glob(f"**/{incident.name}.*/truth.json"))
    ]
    if not runs:
        sys.exit(f"{options.judge} holds no run of these incidents")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(lambda each: (*each, *judge_run(*each, options)), runs)


def new_runs(options):
    if os.geteuid() != 0:
        sys.exit("Staging incidents needs root")
    needs = [program for incident in options.incidents for program in incident.needs]
    install(["gcc", *needs, *(["g++"] if options.beside_compile else [])])
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(options.runs):
            for incident in options.incidents:
                folder = record_run(incident, options.keep or Path(scratch), options)
                yield incident, folder, *judge_run(incident, folder, options)


def main():
    options = parse_arguments()
    if options.list:
        for each in options.incidents:
            print(f"{each.set} {each.name}: {' '.join(each.stage.__doc__.split())}")
        return 0

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    score = {}
    for incident, folder, verdict, lines in (kept_runs if options.judge else new_runs)(options):
        print(f"{verdict:5} {folder.name}", *lines, sep="\n        ", flush=True)
        score.setdefault((incident.set, incident.group), Counter())[verdict] += 1

    print()
    for (in_set, group), verdicts in sorted(score.items()):
        void = f", and {verdicts['void']} void" if verdicts["void"] else ""
        print(
            f"{in_set:8} {group:10} {verdicts['ok']} of {verdicts['ok'] + verdicts['FAIL']}{void}"
        )
    return int(any(verdicts.total() > verdicts["ok"] for verdicts in score.values()))


sys.exit(main())
