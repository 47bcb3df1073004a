"""Shortages and throttles that only a whole machine of our own can stage, and their findings."""

import pytest

from guest.machine import run_guest
from support.findings import findings
from support.programs import REC, rep

MIB = 1 << 20
# Each stage records a program for a while, once it is ready.
SCRIPT = r"""
cd /sys/fs/cgroup
echo +io >cgroup.subtree_control
mkdir high swapped dirty short
disk=$(cat /sys/block/vda/dev)
cat >/out/touch.py <<'END'
import mmap, random, sys
size = int(sys.argv[1]) << 20
memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
for offset in range(0, size, 4096):
    memory[offset] = 1
open("/dev/shm/full", "w").close()
while True:
    memory[random.randrange(size)] = 1
END
stage() {
    name=$1 && shift
    rm -f /dev/shm/full
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$name" "$@" &
    until eval "$ready"; do sleep 0.3; done
    rec -q -d 6 --sample off -o "/out/$name.sched"
    kill -9 $! && wait $! || true
}

echo 24M >high/memory.high
ready="! grep -qx 'high 0' high/memory.events"
stage high python3 -S /out/touch.py 40

echo 8000000 >/proc/sys/vm/dirty_bytes
echo "$disk wbps=4194304" >dirty/io.max
ready="sleep 1"
stage dirty dd if=/dev/zero of=/tmp/big bs=64k count=16000
echo "$disk wbps=max" >dirty/io.max

fallocate -l 400M /tmp/swap && chmod 600 /tmp/swap && mkswap -q /tmp/swap && swapon /tmp/swap
echo 24M >swapped/memory.max
ready="test -e /dev/shm/full"
stage swapped python3 -S /out/touch.py 48
stage short python3 -S /out/touch.py 480
"""
ANSWERS = {
    "high": ("python3", {"kind": "memory_high", "cgroup": "/high", "limit_bytes": 24 * MIB}),
    "dirty": (
        "dd",
        {"kind": "io_limit", "cgroup": "/dirty", "device": "vda", "limit_bytes": 4 * MIB},
    ),
    "swapped": ("python3", {"kind": "memory_limit", "cgroup": "/swapped", "limit_bytes": 24 * MIB}),
    "short": ("python3", {"kind": "host_memory"}),
}


@pytest.mark.parametrize("kernel", ["5.10", "6.1", "6.12"])
def test_each_shortage_is_named(tmp_path, kernel):
    settings = {"kernel": kernel, "cpus": 1, "memory_mib": 400, "disk": True, "timeout": 900}
    # A disk that answers at once costs an emulated CPU too small a share of its time.
    settings["disk_reads"] = 150
    assert run_guest(SCRIPT, tmp_path, programs=[REC], **settings).kernel_warnings == []
    for name, (victim, staged) in ANSWERS.items():
        path = tmp_path / f"{name}.sched"
        found = [each for each in findings(path, "--name", victim) if each["cause"] == "io"]
        resource = found[0]["resource"] or {}
        assert {field: resource.get(field) for field in staged} == staged, rep(path).stdout
