"""The packaged unit, under a real systemd, which is the guest's first process."""

import re

import pytest

from guest.machine import STEADY_CLOCK, run_guest
from support.live import CAP_SYS_ADMIN, PLANTED, WORKLOADS, need_program, parse_truth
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

# The first part runs the unit as installed, in a folder that an earlier release has filled.
SCRIPT = """
saves=/var/lib/schedrec
count() { grep -c "$1" log || true; }
await() {
    echo "awaiting $1" >&2
    until [ "$(count "$1")" -gt "$2" ]; do
        pidof rec >/dev/null || { cat log >&2; exit 1; }
        sleep 0.2
    done
}
start() {
    before=$(count Recording)
    systemctl restart schedrec
    await Recording "$before"
}
save_chain() {
    taskset -c 1 planted chain >"$1.truth"
    before=$(count "$2")
    systemctl kill --kill-who=main -s "$2" schedrec
    await "$2" "$before"
    cp "$(grep "$2" log | tail -n 1 | cut -d' ' -f3)" "$1.sched"
}
hang() {
    never_woken &
    await "thread $! blocked" 0
    kill -9 $!
    grep "thread $! blocked" log | head -n 1 | cut -d' ' -f3 >>hangs
}

: >log
mkdir -p $saves
for number in $(seq 20); do echo earlier >$saves/stall.$number.sched; done
cat /proc/sys/kernel/perf_event_paranoid >paranoid
start
cat /proc/$(pidof rec)/task/*/status >status
save_chain debian USR1
hang
cp "$(cat hangs)" worst.sched

echo 4 >/proc/sys/kernel/perf_event_paranoid
mkdir -p /etc/default
echo 'SCHEDREC_OPTIONS=--last 20s --trigger blocked>500ms --cooldown 0 --after 0' \\
    >/etc/default/schedrec
start
save_chain ubuntu USR2
for _ in $(seq 11); do hang; done
start
for _ in $(seq 11); do hang; done
ls $saves >names
cat $saves/stall.?.sched $saves/stall.1?.sched $saves/stall.20.sched >earlier

echo 0 >/sys/devices/system/cpu/cpu1/online
echo 1 >/sys/devices/system/cpu/cpu1/online
await "came online whose" 0
sleep 25
save_chain hotplug USR2
systemctl stop schedrec
"""


def names_the_janitors_function(out, name):
    rep("check", out / f"{name}.sched")
    janitor = parse_truth((out / f"{name}.truth").read_text())["janitor"]["tid"]
    stacks = rep_json("stacks", out / f"{name}.sched", "-t", janitor)["stacks"]
    return any("compact_index" in row["user"] and "schedule" in row["kernel"] for row in stacks)


def test_the_service_has_stacks_as_installed_and_goes_on_saving_within_its_bound(tmp_path):
    need_program("systemctl")
    if not REC.exists():
        pytest.skip("rec was not built")
    mounts, marker, job = (SOURCE / "tests/guest/init").read_text().partition("cd /out\n")
    (tmp_path / "boot").write_text(mounts + BOOT)
    (tmp_path / "boot").chmod(0o755)
    (tmp_path / "job").write_text(marker + job)
    out = tmp_path / "out"
    run_guest(
        SCRIPT,
        out=out,
        programs=[REC, PLANTED, WORKLOADS / "never_woken"],
        files=[tmp_path / "boot", tmp_path / "job", SOURCE / "packaging/schedrec.service"],
        kernel_arguments="rdinit=/in/boot",
        **STEADY_CLOCK | {"timeout": 3000},
    )

    status, log = (out / "status").read_text(), (out / "log").read_text()
    assert (out / "paranoid").read_text() == "3\n"
    assert "0" not in re.findall(r"Uid:\t(\d+)", status)
    assert set(re.findall(r"Seccomp:\t(\d)", status)) == {"2"}
    held = re.findall(r"Cap(?:Inh|Prm|Eff|Amb):\t(\w+)", status)
    assert {int(mask, 16) >> CAP_SYS_ADMIN & 1 for mask in held} == {0}
    assert log.count("Cost:") == 3
    assert not re.search("without|no user stacks|not saved", log)
    assert names_the_janitors_function(out, "debian")
    assert names_the_janitors_function(out, "ubuntu")
    assert names_the_janitors_function(out, "hotplug")
    assert (
        "CPUs that came online" in rep_json("info", out / "hotplug.sched")["properties"]["missing"]
    )

    names = (out / "names").read_text().split()
    hangs = [path.rpartition("/")[2] for path in (out / "hangs").read_text().split()]
    assert len(set(hangs)) == 23
    assert len(names) == 20 + 20
    assert (out / "earlier").read_text() == "earlier\n" * 20
    assert {hangs[0], hangs[-1]} < set(names)
    assert "never_woken" in rep(out / "worst.sched").stdout
