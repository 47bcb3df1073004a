"""The smallest programs and heaps that pass for CPython's and Go's."""

import struct

from support.programs import run

TINY_PYTHON = r"""
const unsigned long Py_Version = 0x030d00f0;
unsigned long _PyRuntime[96] = {0x7970677562656478, [38] = 136, [35] = 112, [37] = 128, [39] = 68};
__attribute__((cold, noinline)) void rare(int which) { _PyRuntime[which]++; }
#define TEST(n) if (_PyRuntime[n] == n) rare(n);
#define TESTS(n) TEST(n##0) TEST(n##1) TEST(n##2) TEST(n##3) TEST(n##4) TEST(n##5)
void _PyEval_EvalFrameDefault(void) { TESTS(1) TESTS(2) TESTS(3) }
"""

# Eight entries for one function, which has a call inlined in its second byte.
TINY_GO = r"""
.text; .globl _start; _start: .fill 64
.section .gopclntab, "a"; .balign 8
head: .long 0xfffffff1; .byte 0, 0, 1, 8
    .quad 8, 1, 0, names - head, units - head, files - head, tables - head, functions - head
names: .byte 0; .asciz "runtime.systemstack"; inner: .asciz "main.each[go.shape.int]"
units: .long 0
files: .asciz "a.go"
tables: .byte 0; flat: .byte 2, 64, 0; inlined: .byte 2, 1, 1, 63, 0
    .balign 8
functions: .rept 8; .long 0, record - functions; .endr
record: .long 0, 1, 0, 0, flat - tables, flat - tables, flat - tables, 3, 0, 1
    .byte 0, 4, 0, 4; .long 0, 0, inlined - tables, -1, -1, -1, 0
tree: .long 0, inner - names, 1, 1
.section .noptrdata, "aw"; .balign 8
    .quad head, names; .fill 20, 8; .quad _start; .fill 17, 8; .quad tree; .fill 8, 8
"""


def runtime_files(folder):
    flags = ["-nostdlib", "-s", "-Wl,--eh-frame-hdr,-z,noseparate-code,-z,norelro"]
    flags += ["-o", folder / "tiny"]
    for more, source in [
        (["-xc", "-O2", "-shared", "-fPIC"], TINY_PYTHON),
        (["-xassembler", "-static"], TINY_GO),
    ]:
        run("gcc", *flags, *more, "-", input=source)
        yield (folder / "tiny").read_bytes()


def _heap(minor):
    """A thread with one frame, and a goroutine. Fields are in the order of sr_heap_layouts."""
    thread, frame, code, text, lines, goroutine = 128, 192, 256, 384, 448, 512
    offsets = [minor, 0, 0, 8, 0, 8, 16, 24, 0, 8, 16, 24, 32, 0, 0, 0, 0, 0, 8, 16]
    offsets += [0, 8, 2, 16, 16, 0, 8]
    memory = bytearray(1024)
    struct.pack_into(f"<Q{len(offsets)}H2xq", memory, 0, 96, *offsets, 120)
    words = {96: 104, 112: thread, thread + 16: frame, frame + 8: code, frame + 16: code + 4}
    words |= {code: 1, code + 8: text, code + 16: text, code + 80: lines, text: 4, text + 8: 0x64}
    words |= {text + 16: 0x6E69616D, lines: 8, lines + 8: 0x0204F00202D80280}
    words |= {120: 464, goroutine: 700, 700 + 184: 560}
    words |= {560: 900, 568: 1000, 608: 700, 616: 904, 656: 920, 920: 936, 928: 1}
    for address, word in words.items():
        struct.pack_into("<Q", memory, address, word)
    return bytes(memory)


def heap_frames(_):
    return [_heap(minor) for minor in (9, 10, 11, 13)]
