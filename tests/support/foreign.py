"""Writes events as perf.data, trace.dat and Perfetto files, for machines that are not at hand.

The real tools read these too, in the live, guest and Perfetto tests, so that the writers cannot
share a mistake with rep.
"""

import struct
import subprocess
import zlib
from dataclasses import dataclass
from itertools import groupby

IDS = {"sched_migrate_task": 300, "sched_switch": 301, "sched_waking": 304}
NEW_STATES = {"R": 0, "R+": 0x100, "S": 1, "D": 2, "I": 0x80}
OLD_STATES = {"R": 0, "R+": 0x800, "S": 1, "D": 2, "I": 0x402}
PAGE_BYTES = 4096
TEXT_START = 0xC1000000
FUNCTIONS = ["_text", "schedule", "pipe_read", "do_syscall_64"]


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


@dataclass(frozen=True)
class Kernel:
    order: str = "<"
    long_bytes: int = 8
    is_old: bool = False  # Linux 4.4 with PREEMPT_RT: other letters, more fields, other offsets.

    def pack(self, layout, *values):
        return struct.pack(self.order + layout.replace("L", " IQ"[self.long_bytes // 4]), *values)

    def _fields(self, name):
        """(type, name, struct code, offset)"""
        common = "H:common_type B:common_flags B:common_preempt_count i:common_pid "
        common += "H:common_migrate_disable H:common_padding " * self.is_old
        task = "16s:{0}comm i:{0}pid i:{0}prio "
        own = {
            "sched_switch": task.format("prev_") + "L:prev_state " + task.format("next_"),
            "sched_waking": task.format("") + "i:success " * self.is_old + "i:target_cpu",
            "sched_migrate_task": task.format("") + "i:orig_cpu i:dest_cpu",
            "kernel_stack": "i:size L:caller",
        }
        offset = 0
        for code, field in (word.split(":") for word in (common + own[name]).split()):
            size = len(self.pack(code, b"" if code == "16s" else 0))
            offset += -offset % size if code != "16s" else 0
            yield field, code, offset, size
            offset += size

    def raw(self, event):
        values = {"common_type": IDS.get(event.name, 4), "common_flags": event.flags, "success": 1}
        values |= {"common_pid": event.tid, **event.fields}
        data = b""
        for field, code, offset, _ in self._fields(event.name):
            value = values.get(field, 0)
            if field == "prev_state":
                value = (OLD_STATES if self.is_old else NEW_STATES)[value]
            if field == "caller":
                code = "L" * len(value)
                value = [TEXT_START + 0x100 * FUNCTIONS.index(name) + 8 for name in value]
            else:
                value = [value.encode() if code == "16s" else value]
            data = data.ljust(offset, b"\0") + self.pack(code, *value)
        return data

    def format(self, name):
        types = {"16s": "char {}[16]", "L": "long {}", "i": "int {}", "H": "unsigned short {}"}
        lines, words, arguments = [f"name: {name}\nID: {IDS.get(name, 4)}\nformat:"], [], []
        for field, code, offset, size in self._fields(name):
            if not field.startswith("common") and not words:
                lines.append("")
            declared = types.get(code, "unsigned char {}").format(field)
            lines.append(f"\tfield:{declared};\toffset:{offset};\tsize:{size};\tsigned:0;")
            if field == "prev_state":
                letters = "SDTtZXxKWPN" if self.is_old else "SDTtXZPI"
                table = ", ".join(f'{{ {1 << i}, "{x}" }}' for i, x in enumerate(letters))
                top = 1 << len(letters)
                words.append("prev_state=%s%s ==>")
                arguments.append(
                    f'REC->prev_state & {top - 1} ? __print_flags(REC->prev_state & {top - 1}, "|",'
                    f' {table}) : "R", REC->prev_state & {top} ? "+" : ""'
                )
            elif not field.startswith("common"):
                words.append(f"{field}=%{'s' if code == '16s' else 'd'}")
                arguments.append(f"REC->{field}")
        return "\n".join([*lines, "", f'print fmt: "{" ".join(words)}", {", ".join(arguments)}\n'])

    def sized(self, code, text):
        return self.pack(code, len(text)) + text.encode()

    def opening(self, version):
        start = b"\x17\x08Dtracing" + version.encode() + b"\0"
        return start + self.pack("BBI", self.order == ">", self.long_bytes, PAGE_BYTES)

    def tables(self):
        """The headers, ftrace's formats, the others, symbols, printk's formats and names."""
        size = self.long_bytes
        page = [("u64 timestamp", 0, 8), ("local_t commit", 8, size), ("int overwrite", 8, 1)]
        page.append(("char data", 8 + size, PAGE_BYTES - 8 - size))
        page = "".join(f"\tfield: {x};\toffset:{at};\tsize:{n};\tsigned:0;\n" for x, at, n in page)
        symbols = "".join(
            f"{TEXT_START + 0x100 * i:x} T {x}\n" for i, x in enumerate([*FUNCTIONS, "_etext"])
        )
        return [
            b"header_page\0" + self.sized("Q", page) + b"header_event\0" + self.sized("Q", "#\n"),
            self.pack("I", 1) + self.sized("Q", self.format("kernel_stack")),
            self.pack("I6sI", 1, b"sched", len(IDS))
            + b"".join(self.sized("Q", self.format(name)) for name in IDS),
            self.sized("I", symbols),
            self.sized("I", ""),
            self.sized("Q", "1 init\n"),
        ]


X86_64 = Kernel()
KERNELS = {
    "64 bits": X86_64,
    "32 bits, old": Kernel("<", 4, True),
    "big-endian": Kernel(">"),
    "big-endian, 32 bits, old": Kernel(">", 4, True),
}


@dataclass(frozen=True)
class Loss:
    """Stands among the events, just before that CPU's next."""

    cpu: int
    count: int


def _by_cpu(events):
    return {cpu: [x for x in events if x.cpu == cpu] for cpu in sorted({x.cpu for x in events})}


def _pages(kernel, events):
    def entry(kind, step):
        return kernel.pack("I", kind << 27 | step if kernel.order == ">" else step << 5 | kind)

    pages, now = [], 0  # Each a time, entries and what was lost before them.
    for before, event in zip([None, *events], events):
        if isinstance(event, Loss):
            continue
        if not pages or isinstance(before, Loss) or len(pages[-1][1]) > PAGE_BYTES - 250:
            pages.append([now := event.ns, b"", getattr(before, "count", 0)])
        raw, step, data = kernel.raw(event), event.ns - now, b""
        if step >> 27 or event.ns % 7 == 0:
            data, step = entry(30, step % (1 << 27)) + kernel.pack("I", step >> 27), 0
        elif event.ns % 7 == 1:
            data, step = entry(31, event.ns % (1 << 27)) + kernel.pack("I", event.ns >> 27), 0
        elif event.ns % 7 == 2 and step:  # An event that a filter discarded.
            data, step = entry(29, 1) + kernel.pack("I8x", 12), step - 1
        if event.ns % 5:
            data += entry(len(raw) // 4, step) + raw
        else:
            data += entry(0, step) + kernel.pack("I", len(raw) + 4) + raw
        pages[-1][1] += data
        now = event.ns
    return b"".join(
        (
            kernel.pack("QL", ns, len(data) | (3 << 30 if lost else 0))
            + data
            + kernel.pack("L", lost)
        ).ljust(PAGE_BYTES, b"\0")
        for ns, data, lost in pages
    )


def _aligned(data):
    return data + bytes(-len(data) % PAGE_BYTES)


def trace_dat_6(events, kernel=X86_64, cpus=None):
    rings = {cpu: _pages(kernel, own) for cpu, own in _by_cpu(events).items()}
    rings = [rings.get(cpu, b"") for cpu in range(cpus or max(rings) + 1)]
    head = kernel.opening("6") + b"".join(kernel.tables()) + kernel.pack("I", len(rings))
    head += b"flyrecord\0"
    offset = len(_aligned(head + bytes(16 * len(rings))))
    for ring in rings:
        head += kernel.pack("QQ", offset, len(ring))
        offset += len(ring)
    return _aligned(head) + b"".join(rings)


def trace_dat_7(instances, kernel=X86_64, packing="zstd", clocks=None):
    """`instances` has the events of each name; the top one's is empty."""
    compress = {"zstd": zstd, "zlib": zlib.compress}.get(packing)

    def block(data):
        packed = compress(data)
        return kernel.pack("II", len(packed), len(data)) + packed

    def section(number, data, packed=False):
        return kernel.pack("HHIQ", number, packed, 0, len(data)) + data

    def option(number, data):
        return kernel.pack("HI", number, len(data)) + data

    data, options = bytearray(kernel.opening("7") + packing.encode() + b"\0001\0" + bytes(8)), b""
    pointer = len(data) - 8

    def add_options(options):
        data[pointer : pointer + 8] = kernel.pack("Q", len(data))
        data.extend(section(0, options + option(0, bytes(8))))
        return len(data) - 8

    for number, table in enumerate(kernel.tables(), 16):
        options += option(number, kernel.pack("Q", len(data)))
        data += section(number, block(table) if compress else table, bool(compress))
    for cpu, own in _by_cpu(instances[""]).items():
        options += option(2, f"CPU: {cpu}\nentries: 0\nread events: {len(own)}\n\0".encode())
    cpus = 1 + max(x.cpu for events in instances.values() for x in events)
    pointer = add_options(options + option(8, kernel.pack("I", cpus)))
    for name, events in instances.items():
        start, listed = len(data), b""
        data += bytes(16)
        for cpu, own in _by_cpu(events).items():
            ring = _pages(kernel, own)
            data += bytes(-len(data) % PAGE_BYTES)
            if compress:
                chunks = range(0, len(ring), PAGE_BYTES)
                ring = b"".join(block(ring[at : at + PAGE_BYTES]) for at in chunks)
            listed += kernel.pack("IQQ", cpu, len(data), len(ring))
            data += (kernel.pack("I", len(chunks)) if compress else b"") + ring
        data[start:] = section(3, data[start + 16 :], bool(compress))
        names = f"{name}\0{(clocks or {}).get(name, 'local')}\0".encode()
        counts = kernel.pack("II", PAGE_BYTES, len(listed) // 20)
        pointer = add_options(option(3, kernel.pack("Q", start) + names + counts + listed))
    return bytes(data + section(15, b"\0"))


def perf_data(events, kernel=X86_64, cpus=None, packing=None, pipe=False, callchains=False):
    """`packing` is the type of the records that hold zstd's stream. A callchain is one frame of
    the kernel's and two of /opt/app, which thread 10 maps, and thread 11 has by its fork."""
    fields = 1 << 16 | 1 << 10 | 1 << 8 | 1 << 7 | callchains << 5 | 0b111
    recorded = sorted({x.cpu for x in events})
    flags = 1 << (63 - 18 if kernel.order == ">" else 18)
    attributes = [kernel.pack("IIQQQQQ16x", 2, 64, x, 1, fields, 0, flags) for x in IDS.values()]
    ids = [b"".join(kernel.pack("Q", x * 100 + cpu) for cpu in recorded) for x in IDS.values()]

    def record(kind, body, misc=0):
        return kernel.pack("IHH", kind, misc or kind == 9, 8 + len(body)) + body

    chain = kernel.pack("Q5q", 5, -128, TEXT_START + 8, -512, 0x401010, 0x401021) * callchains

    def record_of(event, later):
        if isinstance(event, Loss):
            number = IDS["sched_switch"] * 100 + event.cpu
            return record(
                2, kernel.pack("QQIIQI4xQ", number, event.count, 0, 0, later.ns, event.cpu, number)
            )
        raw = kernel.raw(event)
        raw += bytes(-(len(raw) + 4) % 8)
        head = (IDS[event.name] * 100 + event.cpu, 0, event.tid, event.tid, event.ns, event.cpu)
        return record(
            9, kernel.pack("QQIIQI4xQ", *head, 1) + chain + kernel.pack("I", len(raw)) + raw
        )

    data, stamp = b"", kernel.pack("8xQ16x", 1)
    if callchains:
        text = kernel.pack(
            "iIQQQ24s", -1, 0, TEXT_START, 4096, TEXT_START, b"[kernel.kallsyms]_text"
        )
        app = kernel.pack(
            "IIQQQB3x20s8x16s", 10, 10, 0x401000, 4096, 0x2000, 20, b"7" * 20, b"/opt/app"
        )
        data += record(1, text + stamp, 1) + record(10, app + stamp, 2 | 1 << 14)
        data += record(7, kernel.pack("IIIIQ", 11, 10, 11, 10, 1) + stamp)
    for at in range(0, len(events), 50):
        for own in _by_cpu(events[at : at + 50]).values():
            data += b"".join(map(record_of, own, [*own[1:], events[min(at + 50, len(events) - 1)]]))
        data += record(68, b"")
    if packing:
        stream, data = zstd(data), b""
        for part in (stream[at : at + 501] for at in range(0, len(stream), 501)):
            padded = kernel.pack("Q", len(part)) + part + bytes(-len(part) % 8)
            data += record(packing, part if packing == 81 else padded)

    tracing = kernel.opening("0.6") + b"".join(kernel.tables())
    features = {
        3: kernel.pack("I8s", 8, b"web-3"),
        7: kernel.pack("II", *[cpus or len(recorded)] * 2),
    }
    magic = kernel.pack("Q", int.from_bytes(b"PERFILE2", "little"))
    if pipe:
        tracing += bytes(-len(tracing) % 8)
        head = [record(64, x + y) for x, y in zip(attributes, ids)]
        head += [record(80, kernel.pack("Q", x) + y) for x, y in features.items()]
        head += [record(66, kernel.pack("I4x", len(tracing))), tracing]
        return magic + kernel.pack("Q", 16) + b"".join(head) + data
    features = {1: tracing} | features
    table = b"".join(
        x + kernel.pack("QQ", 104 + i * len(ids[0]), len(ids[0])) for i, x in enumerate(attributes)
    )
    table_at = 104 + len(b"".join(ids))
    places = (104, 80, table_at, len(table), table_at + len(table), len(data), 0, 0)
    bits = kernel.pack("L", sum(1 << x for x in features)).ljust(32, b"\0")
    data = magic + kernel.pack("8Q", *places) + bits + b"".join(ids) + table + data
    offset = len(data) + 16 * len(features)
    for feature in features.values():
        data += kernel.pack("QQ", offset, len(feature))
        offset += len(feature)
    return data + b"".join(features.values())


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def message(*fields):
    """Of (number, value): a number, text, bytes, or a list of numbers to pack."""
    data = b""
    for number, value in fields:
        if isinstance(value, int):
            data += _varint(number << 3) + _varint(value)
            continue
        if isinstance(value, list):
            value = b"".join(map(_varint, value))
        value = value.encode() if isinstance(value, str) else value
        data += _varint(number << 3 | 2) + _varint(len(value)) + value
    return data


def packet(*fields):
    return message((1, message(*fields, (3, 9999), (10, 2))))


def _compact(events, states):
    names = sorted({x.fields.get("comm") or x.fields["next_comm"] for x in events})
    columns = [(5, name) for name in names]
    for kind, numbers, keys in (
        ("sched_switch", (1, 6, 2, 3, 4), ("next_comm", "prev_state", "next_pid", "next_prio")),
        ("sched_waking", (7, 11, 8, 9, 10), ("comm", "pid", "target_cpu", "prio")),
    ):
        own = [x for x in events if x.name == kind]
        steps = [x.ns - before for x, before in zip(own, [0, *(x.ns for x in own)])]
        rest = [[states.get(x.fields[key], x.fields[key]) for x in own] for key in keys[1:]]
        columns += zip(numbers, [steps, [names.index(x.fields[keys[0]]) for x in own], *rest])
    return message(*columns, (12, [x.flags for x in own]))


def _plain(event, states):
    fields = [states.get(value, value) for value in event.fields.values()]
    if event.name == "sched_waking":
        fields.insert(3, 1)
    number = {"sched_switch": 4, "sched_waking": 20, "sched_migrate_task": 491}[event.name]
    body = message(*enumerate(fields, 1))
    return message((1, event.ns), (2, event.tid), (5, event.flags), (number, body))


def perfetto_packets(events, compact=False, is_old=False):
    """A list of them."""
    states = OLD_STATES if is_old else NEW_STATES
    release = "4.4.0" if is_old else "6.1.0"
    packets = [packet((45, message((1, message((1, "Linux"), (3, release))))))]
    losing = set()
    for at in range(0, len(events), 50):
        for cpu, own in _by_cpu(events[at : at + 50]).items():
            for is_loss, group in groupby(own, lambda x: isinstance(x, Loss)):
                if is_loss:
                    losing.add(cpu)
                    continue
                run, fields = list(group), [(1, cpu), *[(3, 1)] * (cpu in losing)]
                short = [x for x in run if compact and x.name != "sched_migrate_task"]
                fields += [(2, _plain(x, states)) for x in run if x not in short]
                fields += [(4, _compact(short, states))] if short else []
                packets.append(packet((1, message(*fields))))
                losing.discard(cpu)
    return packets


def perfetto(events, packing=None, **options):
    packets = perfetto_packets(events, **options)
    if not packing:
        return b"".join(packets)
    number, compress = {"zlib": (50, zlib.compress), "zstd": (133, zstd)}[packing]
    parts = (b"".join(packets[at : at + 8]) for at in range(0, len(packets), 8))
    return b"".join(message((1, message((number, compress(part))))) for part in parts)
