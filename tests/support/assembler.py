"""Puts a trace together byte by byte from spec/format.md, without the writer, so that reader and
writer cannot share a mistake. It builds wrong files as readily as right ones."""

import struct
import zlib

import zstandard

from support import spec_reader as spec

START_NS = 5_000_000_000

SWITCH_FIELDS = [
    ("prev_tid", spec.TID),
    ("next_tid", spec.TID),
    ("state", spec.CHOICE),
    ("flags", spec.FLAGS),
    ("kernel_stack", spec.STACK),
    ("user_stack", spec.STACK),
]
WAKING_FIELDS = [("tid", spec.TID), ("waker_tid", spec.TID), ("context", spec.CHOICE)]
TYPES = {
    1: ("switch", SWITCH_FIELDS),
    2: ("waking", WAKING_FIELDS),
    10: ("thread", [("tid", spec.TID), ("tgid", spec.TID), ("name", spec.STRING)]),
    25: ("lost", spec.LOST_FIELDS),
}


def varints(*values):
    out = bytearray()
    for value in values:
        rest = value
        while rest >= 0x80:
            out.append(rest & 0x7F | 0x80)
            rest >>= 7
        out.append(rest)
    return bytes(out)


def text(value):
    data = value.encode() if isinstance(value, str) else value
    return varints(len(data)) + data


def header(types=None, required=0, extra=b""):
    types = types or TYPES
    body = b"schedrec trace\n" + varints(required) + struct.pack("<q", 0) + varints(1, 0x2007, 1)
    body += text("host") + text("conformance") + varints(len(types))
    for number, (name, fields) in types.items():
        body += varints(number) + text(name) + varints(len(fields))
        body += b"".join(text(field) + varints(kind) for field, kind in fields)
    return body + extra


def definition(kind, number, content):
    return varints(kind, number) + text(content)


# A column, or a group, is its share of four planes: the outline, the types, and planes 2 and 3.


def constant(code, predictor=0):
    return varints(predictor << 4, code), b"", b"", b""


def small(*codes, predictor=0):
    return varints(predictor << 4 | 1, 2), b"", bytes(codes), b""


def split(*codes, predictor=0):
    high = varints(*(code >> 8 for code in codes))
    return (
        varints(predictor << 4 | 2, 2, len(high)),
        b"",
        bytes(code & 0xFF for code in codes),
        high,
    )


def palette(*codes, predictor=0):
    values = sorted(set(codes))
    packed = struct.pack(f"<{len(values)}I", *values)
    return varints(predictor << 4 | 3, 2, len(values)), b"", bytes(map(values.index, codes)), packed


def sparse(common, *runs_and_codes, predictor=0):
    exceptions = varints(*runs_and_codes)
    return varints(predictor << 4 | 4, common, 2, len(exceptions)), b"", b"", exceptions


def _joined(parts):
    return [b"".join(plane) for plane in zip(*parts)]


def group(cpu, time_ns, order, sections, running=0):
    """Gives (cpu, count, planes). `sections` maps each type to its columns, time steps first."""
    opening = varints((cpu + 1) & spec.NONE, len(order), START_NS + time_ns, running, len(sections))
    parts = [(opening, bytes(order), b"", b"")]
    for number, columns in sections.items():
        parts += [(varints(number, order.count(number)), b"", b"", b""), *columns]
    return cpu, len(order), _joined(parts)


def shared(*groups):
    return spec.SHARED, sum(count for _, count, _ in groups), _joined(g[2] for g in groups)


def body_of(planes):
    return varints(len(planes), *map(len, planes)) + b"".join(planes)


def chunk(kind, body=None, **given):
    """Any field of the header can be overridden."""
    packed = b"" if body is None else zstandard.ZstdCompressor(write_checksum=True).compress(body)
    fields = dict.fromkeys(spec.Chunk._fields[1:], 0)
    fields.update(version=1, kind=kind, cpu=spec.NONE, packed_bytes=len(packed))
    fields.update({"body_bytes": len(body or b""), **given})
    start = spec.HEADER.pack(spec.OPENING, *fields.values())
    return start + struct.pack("<I", zlib.crc32(start)) + packed


class Assembler:
    """Holds a file as a list of chunks, which a caller may then reorder or damage."""

    def __init__(self, first_sequence=0, start_ns=0):
        self.first_sequence = first_sequence
        self.start_ns = START_NS + start_ns
        self.chunks = []
        self.segments = []
        self.reached_ns = self.start_ns

    def _round(self, end_ns, flags, parts):
        common = {"start_ns": self.reached_ns, "end_ns": end_ns, "flags": flags}
        for kind, body, fields in [*parts, (spec.WATERMARK, None, {"count": len(parts)})]:
            sequence = self.first_sequence + len(self.chunks)
            self.chunks.append(chunk(kind, body, **{"sequence": sequence, **common, **fields}))
        self.reached_ns = end_ns

    @staticmethod
    def _parts(groups, definitions):
        parts = [
            (spec.GROUPS, body_of(planes), {"cpu": cpu, "count": n}) for cpu, n, planes in groups
        ]
        defined = (spec.DEFINITIONS, b"".join(definitions), {"count": len(definitions)})
        return [defined, *parts] if definitions else parts

    def segment(self, *groups, definitions=(), body=None):
        self.segments.append((sum(map(len, self.chunks)), self.reached_ns, 0))
        opening = (spec.SEGMENT, body or header(), {})
        self._round(self.reached_ns, 1, [opening, *self._parts(groups, definitions)])
        return self

    def round(self, end_ns, *groups, definitions=(), others=()):
        """`others` are (kind, body, header fields)."""
        self._round(START_NS + end_ns, 0, [*self._parts(groups, definitions), *others])
        return self

    def close(self):
        body = varints(sum(map(len, self.chunks)), len(self.segments))
        body += b"".join(struct.pack("<Qqq", *segment) for segment in self.segments)
        times = {"start_ns": self.start_ns, "end_ns": self.reached_ns}
        index = chunk(spec.INDEX, body, **times)
        self.chunks += [index, chunk(spec.CLOSE, count=len(index), **times)]
        return self

    def data(self):
        return b"".join(self.chunks)
