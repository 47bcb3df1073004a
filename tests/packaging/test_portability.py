"""rep builds elsewhere, and there gives the same bytes for the same trace."""

import shutil
from pathlib import Path

import pytest

from guest.cross import TRIPLETS, build_variant, cross_build, foreign_root
from guest.packages import require
from support.commands import CALLS
from support.programs import BUILD, REP, SOURCE, rep, run

pytestmark = pytest.mark.slow

# Debian builds zlib and zstd for glibc only. musl lacks three names that they use,
# in code that rep never calls.
GLIBC_NAMES = """
#include <stdlib.h>
int __fprintf_chk(void) { abort(); }
int __snprintf_chk(void) { abort(); }
int __vsnprintf_chk(void) { abort(); }
"""


def with_clang():
    return [build_variant("clang", ["--disable-rec", "--enable-werror", "CC=clang"]) / "rep"]


def with_musl():
    """musl-gcc sees no Linux header and none of the system's libraries."""
    compiler = require("musl-gcc", "musl-tools")
    libraries = BUILD / "musl-libraries"
    libraries.mkdir(exist_ok=True)
    for header in ("zstd.h", "zstd_errors.h", "zlib.h", "zconf.h"):
        shutil.copy2(Path("/usr/include", header), libraries)
    run(compiler, "-c", "-xc", "-", "-o", libraries / "glibc.o", input=GLIBC_NAMES)
    zstd, zlib = (run("gcc", f"-print-file-name=lib{n}.a").stdout.strip() for n in ("zstd", "z"))
    arguments = [
        *("--disable-rec", "--enable-werror", f"CC={compiler}", "PKG_CONFIG=false"),
        *(f"ZSTD_CFLAGS=-I{libraries}", f"ZSTD_LIBS={zstd} {libraries}/glibc.o"),
        *(f"ZLIB_CFLAGS=-I{libraries}", f"ZLIB_LIBS={zlib}"),
    ]
    return [build_variant("musl", arguments) / "rep"]


def emulated(architecture):
    emulator = require(f"qemu-{TRIPLETS[architecture].split('-')[0]}", "qemu-user")
    return [emulator, "-L", foreign_root(architecture), cross_build(architecture, ["all"]) / "rep"]


BUILDS = {
    "clang": with_clang,
    "musl": with_musl,
    "arm64": lambda: emulated("arm64"),
    "armhf, 32 bits": lambda: emulated("armhf"),
    "s390x, big-endian": lambda: emulated("s390x"),
}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portability")
    synthetic, text = folder / "synthetic.sched", folder / "ftrace.txt"
    run(BUILD / "tests/bench/gentrace", synthetic, "events=50000", "rate=1000")
    rep("export", "--format", "ftrace", synthetic, "-o", text)
    traces = [synthetic, *SOURCE.glob("samples/*.sched"), *SOURCE.glob("tests/golden/*.sched")]
    return [[*call, trace] for trace in traces for call in CALLS] + [["import", text, "-o", "-"]]


def output_of(program, call):
    """zstd packs the same data otherwise with another word size or byte order, so a trace that
    rep writes is compared by its events."""
    output = run(*program, *call, binary=True).stdout
    if call[0] in ("cut", "redact", "import"):
        return rep("dump", "-", "--stacks", "--checkpoint", input=output, binary=True).stdout
    return output


@pytest.mark.parametrize("build", BUILDS)
def test_same_bytes(build, calls):
    other = BUILDS[build]()
    assert [call for call in calls if output_of(other, call) != output_of([REP], call)] == []
