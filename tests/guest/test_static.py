"""`make static` gives programs that need nothing of the host but its kernel."""

import json

from guest.machine import STEADY_CLOCK, run_guest
from support.programs import BUILD, run


def test_static_programs_record_and_read_in_a_bare_guest():
    run("make", "-C", BUILD, "static", timeout=900)
    script = """
        test ! -e /lib/ -a ! -e /lib64/
        rec -o a.sched -- sleep 0.5
        rep check a.sched >&2
        rep stacks a.sched --name sleep --json
    """
    programs = [BUILD / "static/rec", BUILD / "static/rep"]
    result = run_guest(script, bare=True, programs=programs, **STEADY_CLOCK)
    longest = max(json.loads(result.stdout)["stacks"], key=lambda row: row["total_ns"])
    assert longest["total_ns"] >= 490_000_000
    assert "do_nanosleep" in longest["kernel"]
    assert len(longest["user"]) > 2
