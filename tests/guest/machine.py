"""Boots a guest, runs one shell script there as root, and brings back what it wrote.

    result = run_guest("rec -o a.sched -- planted chain", programs=[REC, planted], out=tmp_path)

The script runs under `sh -e` in /out, whose files come back. It has the host's /usr, read-only,
or for arm64 a small Debian; busybox; cgroup v2 and tracefs; loopback, and no other network.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from guest.cross import foreign_root
from guest.kernels import KERNELS, fetch_kernel
from guest.packages import require, system_root

MACHINES = {
    "amd64": ("qemu-system-x86_64", "qemu-system-x86", "ttyS0", ["-cpu", "qemu64"]),
    "arm64": (
        *("qemu-system-aarch64", "qemu-system-arm", "ttyAMA0"),
        ["-M", "virt,gic-version=3", "-cpu", "cortex-a72"],
    ),
}
ROOT_FOLDERS = "busybox dev etc in job modules opt/bin out proc results sys tmp usr/bin var"
# Settings for a test of stacks. By a busy host's clock the unwinder falls behind, and gives up.
STEADY_CLOCK = {"kernel": "6.12", "instruction_ns": 1, "timeout": 900}
KERNEL_TROUBLE = re.compile(
    r"WARNING: CPU|WARNING: .* at |BUG:|Oops|Kernel panic|detected stall|blocked for more than"
)


class GuestError(Exception):
    """The guest hung or crashed, or its script failed."""


@dataclass(frozen=True)
class Guest:
    kernel: str = "6.1"  # A key of KERNELS.
    cpus: int | str = 2  # Or the whole of QEMU's -smp, such as "6,maxcpus=8".
    memory_mib: int = 1024
    programs: tuple = ()  # Files to put on the PATH.
    files: tuple = ()  # Files to put in /in.
    shares: tuple = ()  # Host folders to show, read-only, at their own paths.
    kernel_arguments: str = ""
    bare: bool = False  # No /usr: only busybox and static programs run.
    disk: bool = False  # /tmp is ext4 on a virtual disk, not memory.
    disk_reads: int = 0  # At most so many a second; 0 is no limit.
    parallel: bool = False  # A host thread for each vCPU: slower, but races are real.
    # A power of two: the guest's clock then counts instructions, each as this many nanoseconds,
    # so that what it measures does not depend on the host's load. Not with `parallel`, and x86-64
    # Linux 6.1 then hangs in starting a second CPU.
    instruction_ns: int | None = None
    skip_idle: bool = False  # With that, an idle guest jumps to its next timer, even during I/O.
    timeout: float = 300

    @property
    def architecture(self):
        return KERNELS[self.kernel].architecture


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str
    dmesg: str

    @property
    def kernel_warnings(self):
        return [line for line in self.dmesg.splitlines() if KERNEL_TROUBLE.search(line)]


def _system(guest):
    return Path("/") if guest.architecture == "amd64" else foreign_root(guest.architecture)


def _shares(guest):
    """Pairs of a host folder and its place in the guest."""
    system = [] if guest.bare else [(_system(guest) / "usr", "/usr")]
    return system + [(Path(folder).resolve(),) * 2 for folder in guest.shares]


def _lay_out_root(guest, script, root):
    for name in ROOT_FOLDERS.split():
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "var/tmp").symlink_to("/tmp")
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    (root / "usr/bin/sh").symlink_to("/busybox/busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n")
    if not guest.bare and (alternatives := _system(guest) / "etc/alternatives").is_dir():
        shutil.copytree(alternatives, root / "etc/alternatives", symlinks=True)

    tools = system_root(f"busybox-{guest.architecture}", guest.architecture, ["busybox-static"])
    shutil.copy(tools / "bin/busybox", root / "busybox")
    shutil.copy(Path(__file__).with_name("init"), root)
    for folder, paths in (
        ("modules", fetch_kernel(guest.kernel).glob("*.ko")),
        ("opt/bin", guest.programs),
        ("in", guest.files),
    ):
        for path in paths:
            shutil.copy(path, root / folder)
    (root / "job/script").write_text(script + "\n")
    (root / "job/shares").write_text(
        "".join(f"share{index} {place}\n" for index, (_, place) in enumerate(_shares(guest)))
    )


def _make_initrd(guest, script, scratch):
    root, initrd = scratch / "root", scratch / "initrd"
    _lay_out_root(guest, script, root)
    names = b"\0".join(os.fsencode(path.relative_to(root)) for path in sorted(root.rglob("*")))
    command = [require("cpio", "cpio"), "--quiet", "-0o", "-Hnewc", "-R0:0", "-O", initrd]
    subprocess.run(command, input=names, cwd=root, check=True)
    return initrd


def _make_disk(scratch, reads):
    disk = scratch / "disk"
    command = [require("mkfs.ext4", "e2fsprogs"), "-q", "-Elazy_itable_init=0", disk, "4G"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe,throttling.iops-read={reads}"]


def _share(folder, tag, extra=""):
    path = str(folder).replace(",", ",,")
    return ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none{extra}"]


def _qemu_command(guest, script, scratch):
    program, package, console, machine = MACHINES[guest.architecture]
    # Emulated vCPUs can starve for seconds, which the kernel's watchdogs would take for a hang.
    arguments = f"console={console} quiet panic=-1 no_timer_check nosoftlockup mitigations=off"
    arguments += f" cryptomgr.notests rcupdate.rcu_cpu_stall_timeout=120 {guest.kernel_arguments}"
    command = [
        *(require(program, package), *machine),
        *("-accel", f"tcg,thread={'multi' if guest.parallel else 'single'}"),
        *("-smp", str(guest.cpus), "-m", str(guest.memory_mib)),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-serial", f"file:{scratch / 'console'}", "-append", arguments),
        *("-kernel", fetch_kernel(guest.kernel) / "vmlinuz"),
        *("-initrd", _make_initrd(guest, script, scratch)),
        *_share(scratch / "results", "results"),
    ]
    for index, (folder, _) in enumerate(_shares(guest)):
        command += _share(folder, f"share{index}", ",readonly=on,multidevs=remap")
    if guest.instruction_ns:
        shift, sleep = guest.instruction_ns.bit_length() - 1, "off" if guest.skip_idle else "on"
        command += ["-icount", f"shift={shift},sleep={sleep}"]
    return command + (_make_disk(scratch, guest.disk_reads) if guest.disk else [])


def _wait(qemu, results, timeout, echo):
    """False if time ran out."""
    deadline = time.monotonic() + timeout
    with open(results / "stdout", "rb") as stdout, open(results / "stderr", "rb") as stderr:
        while True:
            ended = qemu.poll() is not None
            for source, sink in ((stdout, sys.stdout), (stderr, sys.stderr)) if echo else ():
                sink.buffer.write(source.read())
                sink.flush()
            if ended or time.monotonic() > deadline:
                return ended
            time.sleep(0.1)


def _text(path):
    return path.read_text(errors="replace") if path.exists() else ""


def run_guest(script, out=None, status=0, echo=False, **settings):
    """Takes the fields of Guest. Copies /out into the folder `out`, and checks the script's exit
    status unless that is None. Raises UnavailableError if this machine cannot have the guest."""
    guest = Guest(**settings)
    with tempfile.TemporaryDirectory(prefix="schedrec-guest-") as folder:
        scratch = Path(folder)
        results = scratch / "results"
        results.mkdir()
        (results / "stdout").touch()
        (results / "stderr").touch()
        command = _qemu_command(guest, script, scratch)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as qemu:
            try:
                ended = _wait(qemu, results, guest.timeout, echo)
            finally:
                qemu.kill()
        stdout, stderr = _text(results / "stdout"), _text(results / "stderr")
        # QEMU exits 0 after a panic too: only the status file shows that the script ended.
        if not _text(results / "status").strip():
            what = "stopped early" if ended else f"ran past {guest.timeout:g} s"
            tails = (text[-4000:] for text in (stdout, stderr, _text(scratch / "console")))
            raise GuestError("\n".join((f"the guest {what}", *tails)))
        if out:
            shutil.copytree(results / "out", out, symlinks=True, dirs_exist_ok=True)
        result = Result(int(_text(results / "status")), stdout, stderr, _text(results / "dmesg"))
    if status is not None and result.status != status:
        raise GuestError(f"the script exited with {result.status}\n{stdout}{stderr}")
    return result
