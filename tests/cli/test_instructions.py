"""rec's reading of machine code equals objdump's. A probe inside an instruction corrupts it."""

import re

import pytest

from support.programs import BUILD, REC, run

pytestmark = pytest.mark.skipif(not REC.exists(), reason="rec was not built")

ONWARD, RETURN, JUMP, INDIRECT = {0, 1}, {2}, {3, 4}, {5, 6, 7}
LINE = re.compile(r"(?m)^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t(?:(?:notrack|bnd|repz|[cd]s) )*(.*)")
DIRECT = re.compile(r"(?:j\w+|loop\w*|b|b\.\w+|[ct]bn?z)\s(?:.*[\s,])?([0-9a-f]+) <")


def expected_of(address, text):
    if text.startswith("ret"):
        return RETURN, 0
    if re.match(r"jmp +\*|br\s", text):
        return INDIRECT, 0
    target = DIRECT.match(text.partition("#")[0] if "*" in text else text)
    return (JUMP, int(target[1], 16) - address) if target else (ONWARD, 0)


def library(name):
    return run("cc", f"-print-file-name={name}").stdout.strip()


@pytest.mark.parametrize(
    "name",
    [
        "libm.so.6",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("libc.so.6", "libstdc++.so.6")),
    ],
)
def test_sizes_and_jumps_equal_objdumps(name):
    listing = run("objdump", "-d", "-j", ".text", "--insn-width=15", library(name)).stdout
    # The processor takes fwait as an instruction of its own, where objdump joins it to the next.
    rows = {row[1]: row for row in LINE.findall(listing) if not row[1].startswith("9b ")}.values()
    codes = [row[1] if " " in row[1] else bytes.fromhex(row[1])[::-1].hex(" ") for row in rows]
    answers = run(BUILD / "tests/tools/instructions", input="\n".join(codes) + "\n").stdout
    assert len(rows) > 10_000
    for (address, _, text), code, answer in zip(rows, codes, answers.splitlines(), strict=True):
        flows, distance = expected_of(int(address, 16), text)
        assert answer in [f"{len(code.split())} {flow} {distance}" for flow in flows], (code, text)
