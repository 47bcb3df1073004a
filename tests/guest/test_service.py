"""The packaged unit, under a real systemd, which is the guest's first process."""

import re

import pytest

from guest.machine import run_guest
from support.live import PLANTED, need_program, parse_truth
from support.programs import REC, SOURCE, rep, rep_json

# Takes the place of the last part of the usual init, which runs as a service instead.
BOOT = """
mkdir -p /etc/systemd/system /run /var/lib /home /root
sed 's|/usr/bin/schedrec|/opt/bin/rec|' /in/schedrec.service >/etc/systemd/system/schedrec.service
mkdir /etc/systemd/system/schedrec.service.d
cat >/etc/systemd/system/schedrec.service.d/test.conf <<END
[Unit]
DefaultDependencies=no
[Service]
StandardOutput=append:/out/log
END
cat >/etc/systemd/system/job.service <<END
[Unit]
DefaultDependencies=no
[Service]
Environment=PATH=/busybox
ExecStart=/busybox/sh /in/job
END
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
exec /lib/systemd/systemd --unit=job.service
"""

SCRIPT = """
echo 2 >/proc/sys/kernel/perf_event_paranoid
systemctl start schedrec
until grep -q Recording log; do
    pidof rec >/dev/null || { cat log >&2; exit 1; }
    sleep 1
done
grep -E '^(Uid|CapEff|Seccomp):' /proc/$(pidof rec)/status >status
planted chain
systemctl kill --kill-who=main -s USR1 schedrec
until grep -q SIGUSR1 log; do sleep 1; done
systemctl stop schedrec
cp "$(ls /var/lib/schedrec/stall.*.sched | tail -n 1)" stall.sched
"""


def test_the_service_saves_a_trace_with_stacks_from_inside_its_sandbox(tmp_path):
    need_program("systemctl")
    if not REC.exists():
        pytest.skip("rec was not built")
    mounts, marker, job = (SOURCE / "tests/guest/init").read_text().partition("cd /out\n")
    (tmp_path / "boot").write_text(mounts + BOOT)
    (tmp_path / "boot").chmod(0o755)
    (tmp_path / "job").write_text(marker + job)
    out = tmp_path / "out"
    result = run_guest(
        SCRIPT,
        out=out,
        programs=[REC, PLANTED],
        files=[tmp_path / "boot", tmp_path / "job", SOURCE / "packaging/schedrec.service"],
        kernel_arguments="rdinit=/in/boot",
        timeout=1200,
    )

    status = dict(line.split()[:2] for line in (out / "status").read_text().splitlines())
    assert status["Uid:"] != "0"
    assert status["Seccomp:"] == "2"
    assert "Cost:" in (out / "log").read_text()
    assert not re.search("without|no user stacks", (out / "log").read_text())
    rep("check", out / "stall.sched")
    janitor = parse_truth(result.stdout)["janitor"]["tid"]
    stacks = rep_json("stacks", out / "stall.sched", "-t", janitor)["stacks"]
    assert any("compact_index" in row["user"] and "schedule" in row["kernel"] for row in stacks)
