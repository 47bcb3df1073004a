"""What rec reads in a runtime's memory is untrusted. Here a real one's is damaged on the way."""

import os

import pytest

from support.binaries import build, tool
from support.live import need_program
from support.programs import rep_json
from support.scenes import PROGRAMS, play

pytestmark = [pytest.mark.native, pytest.mark.slow]

DAMAGE = r"""
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count,
                         const struct iovec *from, unsigned long from_count, unsigned long flags) {
    static const unsigned char odd[] = {0, 1, 0x7f, 0x80, 0xff};
    ssize_t got = syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);
    unsigned char *bytes = to->iov_base;
    while (got > 0 && random() % ONE_IN == 0)
        for (ssize_t at = random() % got, run = 1 + random() % 4; run-- && at < got; at++)
            bytes[at] = random() % 2 ? odd[random() % sizeof(odd)] : random();
    return got;
}
"""


@pytest.mark.parametrize("one_in", [10, 100, 3000])
@pytest.mark.parametrize("scene", ["spin", "churn"])
@pytest.mark.parametrize("runtime", ["java", "node"])
def test_rec_survives(path, tmp_path, runtime, scene, one_in):
    damage = build(tmp_path / "damage.so", "-shared", "-fPIC", f"-DONE_IN={one_in}", source=DAMAGE)
    if runtime == "java":
        tool("javac", "-d", tmp_path, PROGRAMS / "Paths.java")
        command = [need_program("java"), "-cp", tmp_path, "Paths"]
    else:
        command = [need_program("node"), "--expose-gc", PROGRAMS / "paths.js"]
    environment = os.environ | {"LD_PRELOAD": str(damage)}
    played = play(path, [*command, scene, 2], "--sample", "999", env=environment)

    assert rep_json("check", path)["ok"]
    assert len(played.events) > 50
