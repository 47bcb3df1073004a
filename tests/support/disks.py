"""A disk of the test's own, to flood or to limit, and the kernel's counts of its use."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.live import Cgroup, need_program, need_root
from support.programs import run

SECTOR_BYTES = 512


@dataclass(frozen=True)
class Disk:
    name: str
    folder: Path

    @property
    def number(self):
        return Path(f"/sys/block/{self.name}/dev").read_text().strip()

    def stats(self):
        """From /proc/diskstats, for each direction: requests, bytes and milliseconds."""
        lines = map(str.split, Path("/proc/diskstats").read_text().splitlines())
        (counts,) = ([int(word) for word in line[3:]] for line in lines if line[2] == self.name)
        return {
            op: (counts[first], counts[first + 2] * SECTOR_BYTES, counts[first + 3])
            for op, first in (("read", 0), ("write", 4))
        }


@contextmanager
def own_disk(size_mib=64):
    """ext4 on a loop device in memory; in a guest, on the guest's disk."""
    need_root()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="disk-")))
        if os.environ.get("SCHEDREC_GUEST"):
            yield Disk("vda", folder)
            return
        image = stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
        image.truncate(size_mib << 20)
        eager = "-Elazy_itable_init=0,lazy_journal_init=0"
        run(need_program("mkfs.ext4"), "-q", "-b4096", eager, image.name)
        device = run(need_program("losetup"), "--find", "--show", image.name).stdout.strip()
        stack.callback(run, "losetup", "--detach", device)
        run("mount", "-o", "noatime", device, folder)
        stack.callback(run, "umount", "--lazy", folder)
        folder.chmod(0o1777)
        yield Disk(Path(device).name, folder)


class IoCgroup(Cgroup):
    def __init__(self, parent=None):
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
        is_v1 = any(row[2] == "cgroup" and "blkio" in row[3].split(",") for row in mounts)
        super().__init__("blkio" if is_v1 else "io", parent)

    def limit(self, disk, op, unit, rate):
        """The unit is bps or iops."""
        if self.version == 2:
            (self.directory / "io.max").write_text(f"{disk.number} {op[0]}{unit}={rate}")
        else:
            setting = self.directory / f"blkio.throttle.{op}_{unit}_device"
            setting.write_text(f"{disk.number} {rate}")

    def bytes_of(self, disk, op):
        """From io.stat, or its like in version 1."""
        name = "io.stat" if self.version == 2 else "blkio.throttle.io_service_bytes"
        for number, *words in map(str.split, (self.directory / name).read_text().splitlines()):
            if number == disk.number and self.version == 2:
                return int(dict(word.split("=") for word in words)[f"{op[0]}bytes"])
            if number == disk.number and words[0].lower() == op:
                return int(words[1])
        return 0


def limit_hits(group, kind="max"):
    """How often a memory cgroup has met that limit, from memory.events or its like."""
    if group.version == 1:
        return int((group.directory / "memory.failcnt").read_text())
    lines = (group.directory / "memory.events").read_text().splitlines()
    return int(dict(map(str.split, lines))[kind])


def steal_ns():
    """Each CPU's, from /proc/stat."""
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()[1:]]
    tick_ns = 10**9 // os.sysconf("SC_CLK_TCK")
    return {int(row[0][3:]): int(row[8]) * tick_ns for row in rows if row[0].startswith("cpu")}
