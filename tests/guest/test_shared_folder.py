"""Recording to 9p, which has no nameless files, and loses track of one that is unlinked."""

import pytest

from guest.machine import run_guest
from support.programs import REC, REP

SCRIPT = """
mkdir /results/shared
cd /results/shared
record() { rec -q --no-stacks -e sched "$@"; }
record -d 2s
record -d 2s
record -o - -d 1s >redirected
record -o removed -- sh -c 'until rm removed; do sleep 1; done' || echo "status $?"
record --trigger 'delay>1us' --cooldown 0 --after 0 --rotate --max-saves 1 -d 4s 2>/tmp/log
grep -q Deleted /tmp/log
mv trace.*.sched saved
for file in *; do rep check "$file" >/dev/null; done
ls -A
"""


@pytest.mark.parametrize("kernel", ["5.10", "6.12"])
def test_only_a_real_removal_is_taken_for_one(kernel):
    if not REC.exists():
        pytest.skip("rec was not built")
    result = run_guest(SCRIPT, kernel=kernel, programs=[REC, REP], timeout=900)
    assert result.stdout.splitlines() == [
        "status 1",
        ".trace.sched.saves",
        "redirected",
        "removed.rescued",
        "saved",
        "trace.sched",
        "trace.sched.old",
    ]
