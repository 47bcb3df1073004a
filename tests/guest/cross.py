"""Builds the project for another architecture, with clang and Debian's unpacked libraries."""

import os
import subprocess
import sys
from pathlib import Path

from guest.packages import require, system_root
from support.programs import BUILD, SOURCE

TRIPLETS = {
    "arm64": "aarch64-linux-gnu",
    "armhf": "arm-linux-gnueabihf",
    "s390x": "s390x-linux-gnu",
}
READER_PACKAGES = ["libc6-dev", "libgcc-12-dev", "libzstd-dev", "zlib1g-dev"]
RECORDER_PACKAGES = ["libbpf-dev", "libelf-dev", "liblzma-dev", "libiberty-dev", "libunwind-dev"]
# What the live tests run.
GUEST_PACKAGES = [
    *("busybox-static", "bash", "dash", "coreutils", "util-linux", "mount", "procps", "grep"),
    *(
        "python3-pytest",
        "python3-hypothesis",
        "python3-zstandard",
        "linux-perf",
        "stress-ng",
        "zstd",
        "libstdc++6",
    ),
]


def foreign_root(architecture):
    """Only arm64 runs rec, and so only it has guests."""
    extra = RECORDER_PACKAGES + GUEST_PACKAGES if architecture == "arm64" else []
    return system_root(f"root-{architecture}", architecture, READER_PACKAGES + extra)


def build_variant(name, arguments, targets=()):
    """Configures a folder of this name inside the main build folder, and makes the targets."""
    folder = BUILD / name
    # Outer make's variables would override those that this configure finds.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    options = {"cwd": folder, "env": inherited, "stdout": sys.stderr}
    if not (folder / "Makefile").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        configure = Path(os.path.relpath(SOURCE, folder), "configure")
        subprocess.run([configure, "--quiet", *arguments], check=True, **options)
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", *targets], check=True, **options)
    return folder


def cross_build(architecture, targets=("programs",)):
    """Returns the build folder."""
    root, triplet = foreign_root(architecture), TRIPLETS[architecture]
    # lld has no s390x target.
    linker = (
        require(f"{triplet}-ld", f"binutils-{triplet}")
        if architecture == "s390x"
        else require("ld.lld", "lld")
    )
    arguments = [
        f"--host={triplet}",
        *([] if architecture == "arm64" else ["--disable-rec", "--enable-werror"]),
        f"CC={require('clang', 'clang')} --target={triplet} --sysroot={root}",
        f"LDFLAGS=--ld-path={linker}",
        *("AR=ar", "RANLIB=ranlib", "STRIP=:", "PKG_CONFIG=pkg-config"),
        f"PKG_CONFIG_LIBDIR={root}/usr/lib/{triplet}/pkgconfig:{root}/usr/share/pkgconfig",
    ]
    return build_variant(architecture, arguments, targets)


def programs_for(architecture):
    """rec, rep and planted, as a guest of this architecture can run them."""
    names = ("rec", "rep", "tests/workloads/planted")
    if architecture == "amd64":
        return [BUILD / name for name in names if (BUILD / name).exists()]
    folder = cross_build(architecture, ("all", "tests/workloads/planted"))
    return [folder / name for name in names]
