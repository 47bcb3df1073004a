"""rep symbolize names frames from files whose build id matches, and from no others."""

import os
import platform
import re
import socket
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

from support.binaries import CHAIN, build, strip, tool
from support.live import background, need_program, wait_until
from support.programs import rep, rep_lines
from support.trace import MS

BUILD_ID = "00c0ffee12345678"
WITH_ID = f"-Wl,--build-id=0x{BUILD_ID}"


@pytest.fixture(autouse=True)
def can_symbolize():
    if platform.system() != "Linux":
        pytest.skip("the compiler here makes no ELF files")
    if rep("symbolize", "--help", status=None).returncode:
        pytest.skip("rep was built without libelf")


@pytest.fixture
def symbols(tmp_path):
    (tmp_path / "symbols" / "below").mkdir(parents=True)
    return tmp_path / "symbols"


def offsets_in(program):
    """Of each function, by objdump."""
    listing = tool("objdump", "-dF", program).stdout
    found = re.findall(r"^[0-9a-f]+ <(.*)> \(File Offset: 0x([0-9a-f]+)\):$", listing, re.MULTILINE)
    return {name: int(offset, 16) for name, offset in found}


def record_frames(trace, program, names):
    offsets = offsets_in(program)
    frames = [f"{offsets[name]:#x}@/bin/app#{BUILD_ID}" for name in names]
    trace.cpus(0)
    trace.thread(10, "app", running=True)
    trace.switch(MS, 0, 10, 0, user_stack=[*frames, "kept"])
    return trace.write(2 * MS)


def symbolized(path, symbols, **options):
    source = ["--symbols", symbols] if symbols else ["--debuginfod"]
    result = rep("symbolize", path, *source, "-o", path.with_suffix(".named"), **options)
    (event,) = rep_lines("dump", path.with_suffix(".named"), "--stacks", "--type", "switch")
    assert event["user_stack"].pop() == "kept"
    return event["user_stack"], result.stderr


LAYOUTS = {
    "pie": ["-pie"],
    "no_pie": ["-no-pie"],
    "static": ["-static"],
    "lld": ["-fuse-ld=lld"],
    "huge_pages": ["-Wl,-z,max-page-size=0x200000"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_debug_file_alone_is_enough(trace, tmp_path, symbols, layout):
    if layout == "lld":
        tool("ld.lld", "--version")
    program = build(tmp_path / "app", WITH_ID, *LAYOUTS[layout])
    path = record_frames(trace, program, CHAIN)
    strip(program).rename(symbols / "below" / "any name")
    names, log = symbolized(path, symbols)
    assert names == CHAIN
    assert "named 4 of the 4" in log


def test_a_layout_that_a_debug_file_cannot_tell_needs_the_binary(trace, tmp_path, symbols):
    far = ['-DMIDDLE=__attribute__((section(".far")))', "-Wl,--section-start=.far=0x2000000"]
    program = build(tmp_path / "app", WITH_ID, "-no-pie", *far)
    path = record_frames(trace, program, CHAIN)
    strip(program).rename(symbols / "app.debug")
    names, log = symbolized(path, symbols)
    assert all(name.startswith("app+0x") for name in names)
    assert "stripped binary" in log
    program.rename(symbols / "below" / "app")
    assert symbolized(path, symbols)[0] == CHAIN


def test_another_build_and_other_files_name_nothing(trace, tmp_path, symbols):
    program = build(tmp_path / "app", WITH_ID)
    path = record_frames(trace, program, CHAIN)
    build(symbols / "app", f"{WITH_ID}9abcdef0")
    (symbols / "cut").write_bytes(program.read_bytes()[:100])
    (symbols / "loop").symlink_to(symbols)
    (symbols / "device").symlink_to("/dev/zero")
    names, log = symbolized(path, symbols)
    assert all(name.startswith("app+0x") for name in names)
    assert f"build id of /bin/app, {BUILD_ID}" in log


def test_c_names_stay_and_the_others_are_demangled(trace, tmp_path, symbols):
    parts = [f"space{i:04}" for i in range(300)]
    expected = {
        "f": "f",
        "i": "i",
        "_ZN3BoxIiE4openILi3EEEvv": "Box<int>::open<3>",
        "_ZN4shop4wait17h0123456789abcdefE": "shop::wait",
        "_RNvCs1234_4shop5serve": "shop::serve",
        "_Z4longIJ" + "".join(f"9{p}" for p in parts) + "EEvv": (f"long<{', '.join(parts)}>"),
        f"_ZN28672{'n' * 28672}4waitEv": f"{'n' * 28672}::wait",
    }
    source = "".join(f"int {name}(void) {{ return {i}; }}\n" for i, name in enumerate(expected))
    program = build(symbols / "app", WITH_ID, "-shared", source=source)
    path = record_frames(trace, program, expected)
    assert symbolized(path, symbols)[0] == list(expected.values())


def test_wrong_calls_say_what_is_missing(trace, tmp_path):
    path, out = trace.write(MS), tmp_path / "out"
    assert "--symbols" in rep("symbolize", path, "-o", out, status=2).stderr
    missing = rep("symbolize", path, "--symbols", tmp_path / "none", "-o", out, status=1)
    assert "none: No such file" in missing.stderr
    assert not out.exists()


@contextmanager
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def client_of(port, tmp_path):
    return {
        "PATH": os.environ["PATH"],
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
        "DEBUGINFOD_PROGRESS": "1",
    }


def free_port():
    with listener() as server:
        return server.getsockname()[1]


@contextmanager
def debuginfod(folder, tmp_path):
    """Serves a folder, and gives the environment of a client."""
    port = free_port()
    environment = client_of(port, tmp_path)
    command = [need_program("debuginfod"), "-d", ":memory:", "-p", port, "-F", folder]

    def serves(kind):
        url = f"{environment['DEBUGINFOD_URLS']}/buildid/{BUILD_ID}/{kind}"
        try:
            return build_opener(ProxyHandler({})).open(url).read()
        except OSError:
            return False

    with background(*command, env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: serves("debuginfo") and serves("executable"), "debuginfod's scan")
        yield environment


def test_debuginfod_gives_the_debug_file_and_the_binary_that_it_needs(trace, tmp_path, symbols):
    far = ['-DMIDDLE=__attribute__((section(".far")))', "-Wl,--section-start=.far=0x2000000"]
    program = build(symbols / "app", WITH_ID, "-g", "-no-pie", *far)
    path = record_frames(trace, program, CHAIN)
    strip(program)
    with debuginfod(symbols, tmp_path) as environment:
        assert symbolized(path, None, env=environment)[0] == CHAIN


def test_no_server_is_asked_without_the_flag(trace, tmp_path, symbols):
    path = record_frames(trace, build(tmp_path / "app", WITH_ID), CHAIN)
    with listener() as server:
        symbolized(path, symbols, env=client_of(server.getsockname()[1], tmp_path))
        with pytest.raises(BlockingIOError):
            server.accept()


def test_debuginfod_says_what_it_lacks(trace, tmp_path):
    need_program("debuginfod-find")
    path, out = record_frames(trace, build(tmp_path / "app", WITH_ID), CHAIN), tmp_path / "out"

    def complaint(status, **changes):
        environment = client_of(free_port(), tmp_path) | changes
        return rep("symbolize", path, "--debuginfod", "-o", out, status=status, env=environment)

    assert "Connection refused" in complaint(1).stderr
    assert "DEBUGINFOD_URLS" in complaint(2, DEBUGINFOD_URLS="").stderr
    assert "install debuginfod" in complaint(1, PATH=str(tmp_path)).stderr
    assert not out.exists()
