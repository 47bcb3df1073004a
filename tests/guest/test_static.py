"""`make static` gives programs that need nothing of the host but its kernel."""

import json
import shutil

import pytest

from guest.machine import run_guest
from guest.packages import mirror, require
from support.live import need_root
from support.programs import BUILD, SOURCE, run

# The mounts vanish with their namespace. What follows chroot is all that the manual asks for.
IN_CHROOT = """
mount -t proc proc proc
mount --rbind /sys sys
mount --rbind /dev dev
exec env -i PATH=/usr/bin:/usr/sbin \
    chroot . sh -ec 'cd /src; ./bootstrap run; make -sC build static'
"""


def assert_they_work_on_the_oldest_kernel(folder):
    script = """
        test ! -e /lib/ -a ! -e /lib64/
        rec -o a.sched -- sleep 0.5
        rep check a.sched >&2
        rep stacks a.sched --name sleep --json
    """
    settings = {"kernel": "5.10", "cpus": 1, "instruction_ns": 1, "timeout": 900}
    result = run_guest(script, bare=True, programs=[folder / "rec", folder / "rep"], **settings)
    longest = max(json.loads(result.stdout)["stacks"], key=lambda row: row["total_ns"])
    assert longest["total_ns"] >= 490_000_000
    assert "do_nanosleep" in longest["kernel"]
    assert len(longest["user"]) > 2


def test_static_programs_record_and_read_in_a_bare_guest():
    run("make", "-C", BUILD, "static", timeout=900)
    assert_they_work_on_the_oldest_kernel(BUILD / "static")


def test_a_bare_debian_13_builds_records_and_makes_static_programs(tmp_path):
    need_root()
    if not (SOURCE / ".git").exists():
        pytest.skip("not a git checkout")
    root = tmp_path / "root"
    debootstrap = require("debootstrap", "debootstrap")
    run(debootstrap, "--variant=minbase", "trixie", root, mirror(), timeout=3600)
    shutil.copy("/etc/hosts", root / "etc")
    run("git", "clone", SOURCE, root / "src")
    result = run("unshare", "--mount", "sh", "-ec", IN_CHROOT, cwd=root, timeout=7200)
    assert "bundled sample" not in result.stderr
    assert "compact_index" in result.stdout
    assert_they_work_on_the_oldest_kernel(root / "src/build/static")
