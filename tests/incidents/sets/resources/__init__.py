"""Disks, I/O limits and memory limits. Each is staged on a loop device of its own, in a cgroup."""

from incidents.catalog import incident, over
from support.disks import IoCgroup, own_disk

MIB = 1 << 20


def store(stage, disk, actor, job, *prefix):
    program = stage.named(actor, stage.compile("store.c"))
    return stage.start(actor, *prefix, program, job, disk.folder / "store.db")


def disk_with_data(stage, size_mib):
    disk = stage.enter_context(own_disk(size_mib + 400))
    words = ("if=/dev/zero", f"of={disk.folder}/store.db", "bs=1M", f"count={size_mib}")
    stage.run("dd", *words, "oflag=direct")
    return disk


def flood(stage, disk, group):
    job = "--name=backup --size=256M --bs=1M --rw=write --direct=1 --ioengine=libaio --iodepth=96"
    place = (f"--directory={disk.folder}", "--time_based", "--runtime=60")
    stage.start("backup", *group.prefix, "fio", *job.split(), *place)


@incident(
    "fio",
    over("commit", "worst", 10),
    victim="ledger",
    culprit="backup",
    site="commit_entry",
    cause="io",
    resource="device",
)
def commits_behind_a_backup(stage):
    """A backup keeps the disk's queue full, so each of a ledger's small commits waits behind it."""
    disk, group = disk_with_data(stage, 1), stage.enter_context(IoCgroup())
    flood(stage, disk, group)
    store(stage, disk, "ledger", "commit", *group.prefix)
    stage.resource = {"device": disk.name}
    stage.record()


@incident(
    "",
    over("fetch", "worst", 40),
    victim="catalog",
    culprit="none",
    site="fetch_record",
    resource="io_limit",
    total="fetch",
)
def reads_at_an_io_limit(stage):
    """A service reads more than its cgroup's 2 MiB a second, from a disk that is otherwise idle."""
    disk, group = disk_with_data(stage, 32), stage.enter_context(IoCgroup())
    group.limit(disk, "read", "bps", 2 * MIB)
    store(stage, disk, "catalog", "fetch", *group.prefix)
    stage.resource = {"device": disk.name, "cgroup": group.name, "limit_bytes": 2 * MIB}
    stage.record()


@incident(
    "",
    over("lookups", "total", 500),
    victim="catalog",
    culprit="none",
    resource="memory_limit",
)
def lookups_at_a_memory_limit(stage):
    """A service maps 96 MiB in a cgroup that allows it 16, so its pages are read many times."""
    disk, group = disk_with_data(stage, 96), stage.cgroup("memory")
    group.set_memory_limit(16 * MIB)
    store(stage, disk, "catalog", "look up", *group.prefix)
    stage.resource = {"cgroup": group.name, "limit_bytes": 16 * MIB}
    stage.record()
