"""Each target's first inputs. They are made afresh, so they follow the format, and are joined by
the past findings in corpus/."""

import gzip
import io
import json
import random
import re
import struct
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from fuzz.runtime_seeds import heap_frames, runtime_files
from support import foreign
from support.programs import BUILD, SOURCE, rep, run
from support.trace import MS, Trace
from support.tracepoints import Machine

SWITCH = (
    "prev_comm=a b prev_pid=7 prev_prio=120 prev_state=S ==> next_comm=c next_pid=8 next_prio=9"
)
TEXTS = [
    f"""# tracer: nop
  a b-7  [000] d..2. 10.000001: sched_waking: comm=c pid=8 prio=120 target_cpu=001
  a b-7  [000] d..2. 10.000002: sched_switch: {SWITCH}
CPU:1 [LOST 12 EVENTS]
  c-8    (  8) [000] d.h1. 10.000003: irq_handler_entry: irq=9 name=acpi
  c-8    [000] d.h1. 10.000004: irq_handler_exit: irq=9 ret=handled
  c-8    [000] ..s.. 10.000005: softirq_entry: vec=1 [action=TIMER]
  c-8    [000] ..... 10.000006: workqueue_execute_start: work struct 00000000abcd: function f
  c-8    [000] ..... 10.000007: sched_process_fork: comm=c pid=8 child_comm=c child_pid=9
  c-8    [000] ..... 10.000008: sched_migrate_task: comm=c pid=9 prio=120 orig_cpu=0 dest_cpu=1
  c-8    [000] ..... 10.000009: task_rename: pid=8 oldcomm=c newcomm=d oom_score_adj=0
  d-8    [000] ..... 10.000010: sched_process_exec: filename=/x pid=8 old_pid=8
  d-8    [000] ..... 10.000011: sched_process_exit: comm=d pid=8 prio=120
""",
    """\ufeffcpus=2\r
  a-7 [001] 10.000000001: sched_wakeup: c:8 [120] CPU:001\r
  a-7 [001] 10.000000002: sched_switch: a:7 [120] R ==> c:8 [120]\r
CPU:1 [5 EVENTS DROPPED]\r
""",
    f"""```
  a b 7/7 [000] 10.000001: sched:sched_switch: {SWITCH}
\tffffffff81000000 __schedule+0x10 ([kernel.kallsyms])
\t1000 main+0x4 (/bin/a)

  c 8 [000] 10.000002: PERF_RECORD_LOST lost 3
```
""",
    """[10.000000001] (+?) h sched_switch: { cpu_id = 0 }, { prev_comm = "a", prev_tid = 7, \
prev_prio = 1, prev_state = ( "S" : container = 1 ), next_comm = "c", next_tid = 8, next_prio = 1 }
""",
]
TINY_PROGRAM = """
namespace n { template <class T> struct s { static int f(T) { return 1; } }; }
extern "C" int _RNvCs1_3foo3bar() { return 2; }
extern "C" int _start() { return n::s<long>::f(1); }
"""


def _small_trace(folder):
    trace = Trace(folder / "seed.sched")
    stack = {"kernel_stack": ["schedule!scheduler", "read"], "user_stack": ["wait", "main@app"]}
    trace.cpus(0, 1)
    trace.thread(2, "reader", running=True)
    trace.thread(3, "writer", cpu=1, running=True)
    trace.event(-1, None, "attributes", tid=2, priority=120, affinity="0-1", cgroup="/api")
    trace.event(-1, None, "cgroup", path="/api", quota_ns=MS, period_ns=5 * MS)
    trace.switch(MS, 0, 2, 0, **stack)
    trace.event(MS, 1, "sample", tid=3, **stack)
    trace.end_round(2 * MS, new_segment=True)
    trace.waking(30 * MS, 1, 2, 3, **stack)
    trace.lost(31 * MS, 1, MS)
    trace.switch(50 * MS, 0, 0, 2)
    return trace.write(60 * MS).read_bytes()


def trace(folder):
    generator = BUILD / "tests/bench/gentrace"
    sizes = ["events=200", "cpus=3", "threads=6", "stacks=3", "rate=1000"]
    made = [_small_trace(folder), run(generator, "-", *sizes, binary=True).stdout]
    return made + [path.read_bytes() for path in sorted(SOURCE.glob("spec/conformance/*.sched"))]


def events(_folder):
    return [bytes(3) + random.Random(seed).randbytes(60 * seed) for seed in range(1, 12)]


def texts(_folder):
    wrapped = [
        TEXTS[0].encode("utf-16"),
        b"TRACE:\n" + zlib.compress(TEXTS[0].encode()),
        json.dumps({"systemTraceEvents": TEXTS[1]}).encode(),
        f'<script class="trace-data" type="application/text">{TEXTS[0]}</script>'.encode(),
    ]
    return [text.encode() for text in TEXTS] + wrapped


def _foreign_events():
    events = Machine(2, steps=20).events
    return [*events[:9], foreign.Loss(events[9].cpu, 3), *events[9:]]


def perf_data(_folder):
    events, other = _foreign_events(), foreign.KERNELS["big-endian, 32 bits, old"]
    options = [{}, {"kernel": other}, {"packing": 81}, {"packing": 83}, {"pipe": True}]
    files = [foreign.perf_data(events, **one) for one in options]
    return [*files, files[0][:2000], foreign.perf_data(events, callchains=True)]


def trace_dat(_folder):
    events, other = _foreign_events(), foreign.KERNELS["big-endian, 32 bits, old"]
    stack = {"size": 2, "caller": foreign.FUNCTIONS[1:3]}
    events.insert(1, replace(events[0], name="kernel_stack", fields=stack))
    instances = {"": events, "a": events[:4]}
    files = [foreign.trace_dat_7(instances, packing=x) for x in ("none", "zlib", "zstd")]
    return [
        *files,
        files[0][:9000],
        foreign.trace_dat_6(events),
        foreign.trace_dat_6(events, other),
    ]


def perfetto(folder):
    _small_trace(folder)
    own = rep("export", folder / "seed.sched", "--format", "perfetto", "-o", "-", binary=True)
    options = [{}, {"compact": True}, {"packing": "zlib"}, {"packing": "zstd"}]
    return [own.stdout, *(foreign.perfetto(_foreign_events(), **one) for one in options)]


def _zipped(members, method):
    with io.BytesIO() as result:
        with zipfile.ZipFile(result, "w", method) as archive:
            for name, data in members.items():
                with archive.open(name, "w", force_zip64=len(members) > 1) as member:
                    member.write(data)
        return result.getvalue()


def wrappers(folder):
    small, text = _small_trace(folder), TEXTS[1].encode()
    return [
        gzip.compress(small, mtime=0),
        gzip.compress(text, mtime=0) * 2,
        _zipped({"a.sched": small}, zipfile.ZIP_STORED),
        _zipped({"a.gz": gzip.compress(text, mtime=0)}, zipfile.ZIP_DEFLATED),
        _zipped({"dir/": b"", "a.sched": small, "notes.txt": text}, zipfile.ZIP_DEFLATED),
    ]


def rep_options(_folder):
    values = ["1.5ms", "250µs", "0-3,8, 10", "ng*[a-z]?", "/nginx", "22:30:00.001", "max", "1001"]
    return [
        bytes([command, (command + 3 * index) % 16]) + value.encode()
        for command in range(20)
        for index, value in enumerate(values)
    ]


def rec_options(_folder):
    lines = [
        "-d 1.5ms -e sched,lock -C 0-3,8 --ring-size=64MiB -p 1,2 --sample 99 -- true",
        "--last 5m --memory 1g --trigger delay>20ms --trigger blocked>1h --work NET_RX -o a",
    ]
    return [line.replace(" ", "\n").encode() for line in lines]


def kallsyms(_folder):
    return [
        b"0000000000000000 A hidden\nffffffff81000000 T _stext\n"
        b"ffffffff81000100 T __sched_text_start\nffffffff81000100 t schedule\n"
        b"ffffffff81000200 T __sched_text_end\nffffffff82000000 d data\n"
        b"ffffffffc0000000 t probe\t[ext4]\nffffffffc1000000 t bpf_prog_0123_hook\t[bpf]\n"
    ]


def perf_map(_folder):
    return [b"7f00 20 LazyCompile:*f a.js:1\n0x7f10 0x40 g\r\nbad line\n8000 1 half-writ"]


def _memory(words, size=4096):
    """Bytes, or 64-bit words, at addresses."""
    image = bytearray(size)
    for address, value in words.items():
        data = value if isinstance(value, bytes) else struct.pack(f"<{len(value)}Q", *value)
        image[address : address + len(data)] = data
    return bytes(image)


def hotspot(_folder):
    """A compiled method with one inlined, called by the interpreter, called from C++."""
    header = (SOURCE / "record/runtimes/hotspot/jvm.h").read_text()
    offsets = {
        "block_bytes": 16, "block_used": 8, "blob_size": 8, "blob_frame_words": 12, "blob_code": 16,
        "nmethod_bytes": 96, "nmethod_method": 24, "nmethod_compile_id": 36, "nmethod_stubs": 40,
        "nmethod_pcs": 44, "nmethod_scopes": 48, "nmethod_dependencies": 56, "nmethod_metadata": 60,
        "blob_frame_complete": 64, "pc_bytes": 8, "pc_scope": 4, "constant_part_bytes": 16,
        "constant_part_name": 8, "pool_bytes": 24, "pool_length": 8, "pool_cache": 16,
        "symbol_body": 2, "thread_stack_size": 8, "thread_object": 16,
    }  # fmt: skip
    layout = bytes(offsets.get(name, 0) for name in re.findall(r"(?m)^    X\((\w+),", header))
    words = {
        8: layout,
        256: [0, 900, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3000, 0, 0, 0, 1024, 0, 3600],
        272: b"\0" * 6 + b"\x0c",
        528: bytes([0, 1, 2, 3]),
        2056: [0, 1, 2900, 512 | 2 << 32, 2300, 3000, 0, 500 | 128 << 32, 2800, 152 | 160 << 32],
        2200: [2**32 - 1, 12 | 1 << 32, 99 | 3 << 32, 0, 3000, 3000],
        2800: bytes([0, 3, 1, 0, 2]),
        2900: b"nmethod",
        3000: [3008, 3024, 1, 3072, 9, 0, 0, 3080, 0, 3080],
        3080: b"\x03\0a/b",
        3600: [9999, 9999, 3624, 3632, 0, 3648, 0, 3664, 0, 20 << 32],
        3680: b"a" * 20,
    }
    return [_memory(words | {0: bytes([0, 9, 0, is_return, 1, 1])}) for is_return in (0, 1)]


def v8(_folder):
    """An optimised function with one inlined, and an interpreted one."""
    names = ["scope", "script", "bytecode", "feedback", "code", "stream", "", "shared", "closure"]
    types = {"string": 8} | {name: 32 + number for number, name in enumerate(names)}
    of = {name: 3017 + 16 * number for number, name in enumerate(types)}
    words = {address - 1: [3001, types[name] << 32] for name, address in of.items()}
    words |= {
        256: [0, 0, 0, 0, 1401, 0, 1001, 1001, 0, 700],
        3000: [3001],
        694: bytes.fromhex("4b8b0cd7ffd1"),
        1000: [of["closure"], 0, 0, 0, 1105],
        1104: [of["shared"], 1401, 0, 1201, 0, 1305],
        1200: [of["scope"], 0, 0, 0, 2 << 32, 0, 1505, 0, 1505],
        1304: [of["script"], 1505, 1505],
        1400: [of["bytecode"]],
        1504: [of["string"], 4 << 32, 0x620A2F61],
        1600: [of["code"], 1705, 1905, 0, 0, 2080, 0, 256],
        1704: [0, 15 << 32, 1905, 0, 0, 1961, 0, 0, 0, 1105, 1937],
        1904: [0, 6 << 32, 0x10_80808080_02],
        1936: [0, 16 << 32, 0],
        1960: [0, 1 << 32, 1105],
        2048: [of["stream"], 1601],
    }
    # Without a table of positions, the call's translation tells.
    translated = {
        1616: [3841],
        1704: [0, 15 << 32, 3905, 0, 0, 1961, 0, 0, 0, 1937, 1937, 0, 0, 0, 0, 8 << 32, 99 << 32],
        1944: [1105],
        2336: bytes([0, 0, 0, 0, 1, 0, 0, 0, 0x91, 0, 0, 0, 0, 0, 0, 0, 16, 1, 100]),
        3904: [0, 16 << 32, 0x0001_0202_000E, 0x2E_0202_080E],
    }
    heads = [(40, 8, 0, 0), (40, 8, 1, 0), (180, 2, 1, 1)]
    return [
        _memory(words | more | {0: bytes([low, high, 0, is_return, is_new, in_file]), 262: b"\x08"})
        for low, high, is_return, in_file in heads
        for is_new, more in [(0, {}), (1, translated)]
    ]


def elf(folder):
    flags = ["-nostdlib", "-static", "-Wl,--build-id,--eh-frame-hdr,-z,noseparate-code"]
    run("g++", *flags, "-xc++", "-", "-o", folder / "tiny", input=TINY_PROGRAM)
    seeds = [(folder / "tiny").read_bytes()]
    flags += ["-g", "-fno-asynchronous-unwind-tables", "-fno-exceptions"]
    run("g++", *flags, "-xc++", "-", "-o", folder / "tiny", input=TINY_PROGRAM)
    return [*seeds, (folder / "tiny").read_bytes(), *runtime_files(folder)]


def probed(folder):
    run("strip", "--strip-debug", "-o", folder / "probed", BUILD / "tests/workloads/requests")
    return [(folder / "probed").read_bytes()]


def pseudonyms(folder):
    _small_trace(folder)
    names = folder / "names"
    names.unlink(missing_ok=True)
    rep("redact", folder / "seed.sched", "--map", names, "-o", "-", binary=True)
    return [names.read_bytes()]


SEEDS = {
    "trace": trace,
    "events": events,
    "import": texts,
    "perf_data": perf_data,
    "trace_dat": trace_dat,
    "perfetto": perfetto,
    "wrappers": wrappers,
    "rep_options": rep_options,
    "rec_options": rec_options,
    "kallsyms": kallsyms,
    "perf_map": perf_map,
    "hotspot": hotspot,
    "v8": v8,
    "elf": elf,
    "heap_frames": heap_frames,
    "pseudonyms": pseudonyms,
    "probed": probed,
}


def write_seeds(target, folder):
    """Fills folder/corpus, and returns it."""
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    findings = sorted(Path(__file__).with_name("corpus").glob(f"{target}-*"))
    inputs = SEEDS[target](folder) + [path.read_bytes() for path in findings]
    for number, data in enumerate(inputs):
        (corpus / f"seed-{number}").write_bytes(data)
    return corpus
