"""rep symbolize names frames from files whose build id matches, and from no others."""

import platform
import re

import pytest

from support.binaries import CHAIN, build, strip, tool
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


def symbolized(path, symbols):
    result = rep("symbolize", path, "--symbols", symbols, "-o", path.with_suffix(".named"))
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
