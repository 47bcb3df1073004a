"""Kernels whose verifier refuses what this one accepts."""

import os
from pathlib import Path

import pytest

from support.binaries import CHAIN, build, sleeps_of
from support.live import record

pytestmark = pytest.mark.native

# Refuses each program for which REFUSED holds. rec's probe of kernel functions is a short one.
STRICT_VERIFIER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
static int calls_kernel(const union bpf_attr *load) {
    const struct bpf_insn *code = (const void *)load->insns;
    for (unsigned i = 0; i < load->insn_cnt; i++)
        if (code[i].code == (BPF_JMP | BPF_CALL) && code[i].src_reg == BPF_PSEUDO_KFUNC_CALL)
            return 1;
    return 0;
}
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    const union bpf_attr *load = (const void *)b;
    if (number == SYS_bpf && (int)a == BPF_PROG_LOAD && load->insn_cnt > 16 && REFUSED)
        return errno = EACCES, -1;
    return real(number, a, b, c, d, e, f);
}
"""


def refusing(folder, condition):
    flags = ["-shared", "-fPIC", f"-DREFUSED={condition}"]
    library = build(folder / "verifier.so", *flags, source=STRICT_VERIFIER)
    return os.environ | {"LD_PRELOAD": str(library)}


def test_refused_reads_in_place_cost_no_stack(path, tmp_path):
    if b"\0bpf_rdonly_cast\0" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("this kernel has no bpf_rdonly_cast")
    command = [build(tmp_path / "chain"), 50_000]
    assert "faster hooks" not in record(path, command=command).stderr
    result = record(path, command=command, env=refusing(tmp_path, "calls_kernel(load)"))
    assert result.stderr.count("refused the faster hooks") == 1
    (sleep,) = sleeps_of(path, "chain")
    assert [name for name in sleep["user_stack"] if name in CHAIN] == CHAIN


def test_a_refusal_of_all_is_one_error_and_runs_nothing(path, tmp_path):
    result = record(path, command=["echo", "ran"], env=refusing(tmp_path, "1"), status=1)
    (line,) = result.stderr.splitlines()
    assert "would not load the BPF programs" in line
    assert "SCHEDREC_DEBUG=1" in line
    assert (result.stdout, path.exists()) == ("", False)
