"""rep builds elsewhere, and there gives the same bytes for the same trace."""

import gzip
import shutil
from pathlib import Path

import pytest

from guest.cross import TRIPLETS, build_variant, cross_build, foreign_root
from guest.packages import cached, conda_prefix, open_archive, require
from support.commands import CALLS
from support.programs import BUILD, REP, SOURCE, rep, run

pytestmark = pytest.mark.slow

MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"
MINGW = "x86_64-w64-mingw32"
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


def copy_library_headers(folder):
    folder.mkdir(exist_ok=True)
    for header in ("zstd.h", "zstd_errors.h", "zlib.h", "zconf.h"):
        shutil.copy2(Path("/usr/include", header), folder)


def with_musl():
    """musl-gcc sees no Linux header and none of the system's libraries."""
    compiler = require("musl-gcc", "musl-tools")
    libraries = BUILD / "musl-libraries"
    copy_library_headers(libraries)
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


def build_zstd_for_windows(folder):
    with open_archive(["bookworm"], "amd64", "deb-src") as archive:
        archive.unpack_source("libzstd", folder)
    tools = [f"CC={MINGW}-gcc", f"AR={MINGW}-ar", "CFLAGS=-O1", "ZSTD_LEGACY_SUPPORT=0"]
    run("make", "-C", folder / "lib", "libzstd.a", "ZSTD_NO_ASM=1", *tools, timeout=900)


def under_wine():
    require(f"{MINGW}-gcc", "gcc-mingw-w64-x86-64-win32 and libz-mingw-w64-dev")
    wine = require("wine", "wine and wine64")
    zstd = cached("zstd-mingw", build_zstd_for_windows) / "lib"
    arguments = [
        *("--disable-rec", "--enable-werror", f"--host={MINGW}", "PKG_CONFIG=false"),
        *(f"ZSTD_CFLAGS=-I{zstd}", f"ZSTD_LIBS={zstd}/libzstd.a", "LDFLAGS=-static"),
        *("ZLIB_CFLAGS= ", "ZLIB_LIBS=-lz"),
    ]
    folder = build_variant("mingw", arguments)
    return ["env", f"WINEPREFIX={folder}/wine", "WINEDEBUG=-all", wine, folder / "rep.exe"]


BUILDS = {
    "clang": with_clang,
    "musl": with_musl,
    "arm64": lambda: emulated("arm64"),
    "armhf, 32 bits": lambda: emulated("armhf"),
    "s390x, big-endian": lambda: emulated("s390x"),
    "Windows": under_wine,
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


def test_files_are_unwrapped_replaced_and_spared_on_windows(tmp_path):
    other, sample = under_wine(), SOURCE / "tests/golden/v1-chain.sched"
    wrapped, copy, spools = tmp_path / "a.gz", tmp_path / "copy.sched", tmp_path / "spools"
    wrapped.write_bytes(gzip.compress(sample.read_bytes()))
    spools.mkdir()
    copy.write_text("earlier")
    run("env", f"TMPDIR={spools}", *other, "cut", wrapped, "-o", copy)
    assert rep("dump", copy).stdout == rep("dump", sample).stdout
    piped = run(*other, "threads", "-", input=sample.read_bytes(), binary=True).stdout
    assert piped.decode() == rep("threads", sample).stdout

    run(*other, "cut", copy, "--to", "10ms", "-o", copy, status=None)
    run(*other, "redact", copy, "-o", tmp_path / "x", "--map", spools / "../x", status=2)
    assert rep("dump", copy).stdout == rep("dump", sample).stdout
    assert sorted(tmp_path.iterdir()) == [wrapped, copy, spools]
    assert [file for file in spools.iterdir() if not file.name.startswith("wine-")] == []


def test_rep_builds_for_macos():
    """Against that system's headers, which Zig ships. Its libraries' symbols stay undefined."""
    headers = conda_prefix("zig") / "lib/zig/libc/include/any-macos-any"
    compiler = f"{require('clang', 'clang')} --target=arm64-apple-macos11"
    require("ld.lld", "lld")
    libraries = BUILD / "macos-libraries"
    copy_library_headers(libraries)
    arguments = [
        *("--host=aarch64-apple-darwin", "--enable-werror", "PKG_CONFIG=false"),
        *(f"CC={compiler}", f"CPPFLAGS=-nostdlibinc -isystem {headers}", "CFLAGS=-O0"),
        *(f"ZSTD_CFLAGS=-I{libraries}", "ZSTD_LIBS= ", "ZLIB_CFLAGS= ", "ZLIB_LIBS= "),
        "LDFLAGS=-nostdlib -fuse-ld=lld -Wl,-undefined,dynamic_lookup",
    ]
    assert (build_variant("macos", arguments) / "rep").read_bytes()[:4] == MACH_O_MAGIC
