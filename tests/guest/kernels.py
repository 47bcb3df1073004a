"""The kernels that guests boot: Debian's, found by search since their point versions change."""

import lzma
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from guest.packages import UnavailableError, cache_folder, cached, open_archive, version_order

# Shared folders and a disk. Whichever of these a kernel has built in has no file.
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "virtio_blk", "crc32c_generic", "ext4", "overlay"]


@dataclass(frozen=True)
class Kernel:
    suite: str
    release: str  # A pattern for what `uname -r` prints, less the architecture.
    architecture: str = "amd64"


KERNELS = {
    "5.10": Kernel("bullseye", r"5\.10\.0-\d+"),
    "6.1": Kernel("bookworm", r"6\.1\.0-\d+"),
    "6.1-rt": Kernel("bookworm", r"6\.1\.0-\d+-rt"),
    "6.12": Kernel("trixie", r"6\.12\.\d+\+deb\d+(\.\d+)?"),
    "newest": Kernel("trixie-backports", r"\d+\.\d+(\.\d+)?\+deb\d+(\.\d+)?"),
    "6.1-arm64": Kernel("bookworm", r"6\.1\.0-\d+", "arm64"),
}


def _packages(archive, kernel):
    """Newer kernels split the image and the modules into two packages."""
    names = set(archive.names("linux-"))
    pattern = re.compile(rf"linux-(?:image|binary)-({kernel.release}-{kernel.architecture})")
    releases = [match[1] for name in names if (match := pattern.fullmatch(name))]
    if not releases:
        raise UnavailableError(f"{kernel.suite} has no kernel that matches {pattern.pattern}")
    release = max(releases, key=version_order)
    if f"linux-binary-{release}" in names:
        return [f"linux-binary-{release}", f"linux-modules-{release}"]
    return [f"linux-image-{release}"]


def _copy_modules(root, folder):
    """Numbers the files, so that each sorts after those that it needs."""
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in root.rglob("*.ko*")}
    copied = []

    def copy(name):
        path = paths.pop(name.replace("-", "_"), None)
        if not path:
            return
        code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        for needed in re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(","):
            copy(needed)
        (folder / f"{len(copied):02}-{name}.ko").write_bytes(code)
        copied.append(name)

    for name in MODULES:
        copy(name)


def fetch_kernel(name):
    """A folder that holds vmlinuz and the modules that a guest loads."""
    kernel = KERNELS[name]

    def fill(folder):
        with (
            open_archive([kernel.suite], kernel.architecture) as archive,
            tempfile.TemporaryDirectory(dir=cache_folder()) as scratch,
        ):
            root = Path(scratch)
            archive.unpack(_packages(archive, kernel), root)
            images = (path for path in root.rglob("vmlinuz*") if not path.is_symlink())
            shutil.copy(next(images), folder / "vmlinuz")
            _copy_modules(root / "usr", folder)

    return cached(f"linux-{name}-{MODULES[-1]}", fill)
