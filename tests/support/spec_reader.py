"""A reader that follows spec/format.md and shares nothing with format/. It favours being short."""

import io
import struct
import zlib
from collections import namedtuple
from itertools import groupby

import zstandard

OPENING = b"\x5c\x2a\x4d\x18\x34\x00\x00\x00SRec"
HEADER = struct.Struct("<12sHBBIQqqIII")
HEADER_BYTES = 60
NONE = 0xFFFFFFFF
SHARED = 0xFFFFFFFE
SEGMENT, SPARE, DEFINITIONS, GROUPS, WATERMARK, INDEX, CLOSE = range(1, 8)
NUMBER, SIGNED, CHOICE, FLAGS, TID, CPU, STACK, STRING = range(8)
SWITCH, WAKING = 1, 2
KNOWN_TYPES = {
    *range(1, 34),
    *range(34, 39),
    *range(40, 45),
    *range(46, 49),
    *(49, 51, 52, 53),
}
LOST_FIELDS = [("duration_ns", NUMBER), ("count", NUMBER), ("classes", FLAGS), ("cause", CHOICE)]

CLASSES = "sched irq softirq workqueue lock wakeup sample object block memory request"
OBJECT_KINDS = (
    "other futex flock posix_lock ofd_lock thread child pipe unix eventfd tcp udp timer file"
)
OBJECT_FLAGS = (
    "read write sync page connect accept opened accepted sent_last loopback found shared listener"
)
# Choices and flags, by "type.field" or by field alone.
NAMES = {
    "state": "R S D T t X Z P I F",
    "context": "task softirq hardirq nmi unknown",
    "cause": "ring_full recursion map_full late ownership damage shed slow_output unknown "
    "name_limit",
    "classes": CLASSES,
    "cpu.state": "online offline unrecorded",
    "cpu.flags": "isolated tickless",
    "timer.flags": "soft own",
    "depleted.flags": "yielded",
    "reserved.kind": "rt_throttling fair_server",
    "step": "done abandoned cancelled leaves resumes",
    "request_begin.flags": "has_id",
    "trigger.kind": "signal delay blocked wait lag request late",
    "counter.kind": "recorder_cpu_ns recorder_max_rss_bytes hook_ns steal_ns attempted "
    "stacks_verified stacks_mismatched stack_hits stack_misses skipped_lines probe_hits probe_ns "
    "cost_ppm",
    "op": "read write flush other",
    "block.flags": "writeback failed",
    "reclaim.kind": "host limit high compaction",
    "switch.flags": "preempt iowait throttled next_throttled unseen object",
    "switch.stack_flags": "presumed sampled",
    "softirq_entry.flags": "found",
    "sampled.flags": "softirqs preemptions short_waits short_runs",
    "waking.flags": "timer throttled unseen released ready presumed net_rx sent",
    "wakeup_new.flags": "timer throttled unseen released ready",
    "fork.flags": "kernel recorder",
    "thread.flags": "kernel recorder",
    "snapshot.flags": "on_cpu iowait throttled",
    "wait.kind": OBJECT_KINDS,
    "ready.kind": OBJECT_KINDS,
    "wait.flags": OBJECT_FLAGS,
    "ready.flags": OBJECT_FLAGS,
    "object.flags": OBJECT_FLAGS,
    "lock_begin.flags": "spin read write rt percpu mutex",
}

Chunk = namedtuple(
    "Chunk", "offset version kind flags cpu sequence start_ns end_ns count packed_bytes body_bytes"
)


class RefusedError(Exception):
    pass


class Bytes(io.BytesIO):
    def fixed(self, size, signed=False):
        return int.from_bytes(self.read(size), "little", signed=signed)

    def varint(self):
        value = shift = 0
        while True:
            byte = self.read(1)[0]
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def text(self):
        return self.read(self.varint())

    def left(self):
        return len(self.getbuffer()) - self.tell()


def header_from(data, offset):
    """The first sound header at or after that offset, or None."""
    while (offset := data.find(OPENING, offset)) >= 0 and offset + HEADER_BYTES <= len(data):
        header = data[offset : offset + HEADER_BYTES]
        if zlib.crc32(header[:56]) == int.from_bytes(header[56:], "little"):
            return Chunk(offset, *HEADER.unpack(header[:56])[1:])
        offset += 1
    return None


def id_of(chunk):
    return chunk.sequence >> 40


def round_of(chunk):
    return chunk.start_ns, chunk.end_ns, chunk.flags & 1


def follows(last, chunk):
    if chunk.kind in (INDEX, CLOSE):
        return (chunk.end_ns, chunk.kind) == (last.end_ns, last.kind + 1)
    if last.kind == WATERMARK:
        return (chunk.sequence, chunk.start_ns) == (last.sequence + 1, last.end_ns)
    return (chunk.sequence, round_of(chunk)) == (last.sequence + 1, round_of(last))


def begins_another(chunks, chunk, final_start_ns):
    """`chunks` are those of the recording so far."""
    if chunks[-1].kind == CLOSE or chunk.kind in (INDEX, CLOSE):
        return chunks[-1].kind == CLOSE
    last = next((c for c in reversed(chunks) if c.kind != INDEX), chunks[0])
    again = any(chunk.sequence <= c.sequence for c in chunks if c.kind != INDEX)
    reached_ns = max(c.end_ns for c in chunks)
    if id_of(chunk) != id_of(last):
        return True
    if chunk.kind != SEGMENT:
        return again and chunk.start_ns >= reached_ns and round_of(chunk) != round_of(last)
    unproven = not id_of(chunk) and chunks[0].start_ns != final_start_ns
    return again or chunk.start_ns < reached_ns or (chunk.start_ns > reached_ns and unproven)


def recordings_of(data):
    """The bytes of each. It walks even a file whose index spans it."""
    final = header_from(data, max(len(data) - HEADER_BYTES, 0))
    final_start_ns = final.start_ns if final and final.kind == CLOSE else None
    starts, chunks, chunk = [0], [], header_from(data, 0)
    while chunk:
        if chunks and begins_another(chunks, chunk, final_start_ns):
            starts, chunks = [*starts, chunk.offset], []
        chunks.append(last := chunk)
        chunk = header_from(data, end_of(last))
        if not chunk or chunk.offset != end_of(last) or not follows(last, chunk):
            chunk = header_from(data, last.offset + 1)
    return [data[start:end] for start, end in zip(starts, [*starts[1:], None])]


def chunks_of(data):
    """Every chunk with a sound header."""
    offset = 0
    while chunk := header_from(data, offset):
        if chunk.version != 1:
            raise RefusedError("version")
        yield chunk
        offset = end_of(chunk)


def end_of(chunk):
    return chunk.offset + HEADER_BYTES + chunk.packed_bytes


def body_of(data, chunk):
    """None if it is damaged."""
    packed = data[chunk.offset + HEADER_BYTES : end_of(chunk)]
    unpacker = zstandard.ZstdDecompressor().decompressobj()
    try:
        body = unpacker.decompress(packed)
    except zstandard.ZstdError:
        return None
    return Bytes(body) if unpacker.eof and len(body) == chunk.body_bytes else None


def planes_of(body):
    return [Bytes(body.read(size)) for size in [body.varint() for _ in range(body.varint())]]


def read_column(planes, count):
    outline = planes[0]
    predictor, layout = divmod(outline.varint(), 16)
    common = outline.varint() if layout in (0, 4) else None
    plane = outline.varint() if layout else None
    codes = list(planes[plane].read(count)) if layout in (1, 2, 3) else []
    if layout >= 2:
        rest = Bytes(planes[plane + 1].read(outline.varint() * (4 if layout == 3 else 1)))
    if layout == 2:
        codes = [rest.varint() << 8 | low for low in codes]
    elif layout == 3:
        palette = [rest.fixed(4) for _ in range(rest.left() // 4)]
        codes = [palette[index] for index in codes]
    while layout == 4 and rest.left():
        codes += [common] * rest.varint() + [rest.varint()]
    return predictor, iter(codes + [common] * (count - len(codes)))


def damage(cpu, start_ns, end_ns, count=0):
    fields = {"duration_ns": end_ns - start_ns, "count": count, "classes": 127, "cause": 5}
    return start_ns, cpu, 25, fields


class Reader:
    """Of one recording."""

    def __init__(self, data):
        self.data = data
        self.defined = [{}, {}, {}, {}]
        chunks = list(chunks_of(data))
        headers = (body_of(data, chunk) for chunk in chunks if chunk.kind in (SEGMENT, SPARE))
        self.read_header(next(filter(None, headers), None))
        self.start_ns = chunks[0].start_ns
        self.finished = chunks[-1].kind == CLOSE
        marks = [chunk for chunk in chunks if chunk.kind in (WATERMARK, INDEX, CLOSE)]
        self.end_ns = marks[-1].end_ns if marks else self.start_ns
        last = marks[-1].offset if marks else -1
        self.raw = self.read_rounds(
            [c for c in chunks if c.offset <= last and c.kind not in (6, 7)]
        )

    def read_header(self, body):
        if not body or body.read(15) != b"schedrec trace\n" or body.varint():
            raise RefusedError("header")
        self.wall_offset_ns = body.fixed(8, signed=True)
        self.classes, self.facts = body.varint(), body.varint()
        self.properties = {body.text(): body.text() for _ in range(body.varint())}
        self.types = {}
        for _ in range(body.varint()):
            number, name = body.varint(), body.text().decode()
            fields = [(body.text().decode(), body.varint()) for _ in range(body.varint())]
            self.types[number] = name, fields

    def read_definitions(self, body):
        while body and body.left():
            kind, number, record = body.varint(), body.varint(), Bytes(body.text())
            if kind == 0:
                self.defined[0][number] = record.read()
            elif kind == 1:
                self.defined[1][number] = record.varint(), record.varint(), record.text()
            elif kind == 2:
                frame = [record.varint() for _ in range(4)]
                known = self.defined[2].setdefault(number, frame)
                if frame[2] and (known[0], known[3]) == (frame[0], frame[3]):
                    known[2] = frame[2]
            elif kind == 3:
                status, depth = record.varint(), record.varint()
                self.defined[3][number] = status, [record.varint() for _ in range(depth)]

    def read_group(self, planes):
        body = planes[0]
        cpu, count, time_ns = (body.varint() - 1) & NONE, body.varint(), body.varint()
        expected = {2: body.varint(), 3: 0}
        order, sections, previous, events = planes[1].read(count), {}, {}, []
        for _ in range(body.varint()):
            number, size = body.varint(), body.varint()
            sections[number] = [read_column(planes, size) for _ in [0, *self.types[number][1]]]
        for number in order:
            (_, steps), *columns = sections[number]
            time_ns += next(steps)
            fields = {}
            for (name, _), (predictor, codes) in zip(self.types[number][1], columns):
                value = code = next(codes)
                if predictor == 1:
                    step = -(code + 1) // 2 if code % 2 else code // 2
                    value = previous[number, name] = previous.get((number, name), 0) + step & NONE
                elif predictor:
                    value = (code - 2) & NONE if code else expected[predictor]
                fields[name] = value
            if number in (SWITCH, WAKING):
                expected[number + 1] = fields.get("next_tid" if number == SWITCH else "tid", 0)
            events.append((time_ns, cpu, number, fields))
        return events

    def read_stream(self, chunks):
        """One CPU's own chunks in a round."""
        events, time_ns, lost = [], chunks[0].start_ns, 0
        for chunk in sorted(chunks, key=lambda chunk: chunk.sequence):
            body = body_of(self.data, chunk)
            if not body:
                lost += chunk.count
                continue
            group = self.read_group(planes_of(body))
            events += [damage(chunk.cpu, time_ns, group[0][0], lost)] if lost else []
            events += group
            time_ns, lost = group[-1][0], 0
        return events + ([damage(chunk.cpu, time_ns, chunk.end_ns, lost)] if lost else [])

    def read_round(self, chunks):
        """Its events, and whether it lacks some of no known CPU."""
        last, events = chunks[-1], []
        if last.kind == WATERMARK:
            whole = last.count == len(chunks) - 1
        else:
            following = next(chunks_of(self.data[end_of(last) :]), None)
            whole = all(end_of(a) == b.offset for a, b in zip(chunks, chunks[1:]))
            whole &= bool(following) and following.offset == HEADER_BYTES
            whole = whole and following.sequence == last.sequence + 2
        groups = sorted((c for c in chunks if c.kind == GROUPS), key=lambda chunk: chunk.cpu)
        for cpu, run in groupby(groups, lambda chunk: chunk.cpu):
            if cpu != SHARED:
                events += self.read_stream(list(run))
                continue
            for body in (body_of(self.data, chunk) for chunk in run):
                whole &= bool(body)
                planes = body and planes_of(body)
                while planes and planes[0].left():
                    events += self.read_group(planes)
        return sorted(events, key=lambda event: event[:2]), whole

    def read_rounds(self, chunks):
        events, reached_ns, state_known = [], self.start_ns, None
        for (start_ns, end_ns, flags), run in groupby(chunks, round_of):
            round_chunks = list(run)
            for chunk in round_chunks:
                if chunk.kind == DEFINITIONS:
                    self.read_definitions(body_of(self.data, chunk))
            found, whole = self.read_round(round_chunks)
            if state_known is None and flags:
                state_known = whole and not any(e[3].get("cause") == 5 for e in found)
                continue
            if start_ns > reached_ns or not state_known:
                events.append(damage(NONE, reached_ns, start_ns))
            if not flags:
                events += found if whole else [damage(NONE, start_ns, end_ns), *found]
            reached_ns, state_known = end_ns, True
        return events + ([damage(NONE, reached_ns, self.end_ns)] * (reached_ns < self.end_ns))

    def string(self, number):
        text = self.defined[0].get(number)
        return None if text is None else text.decode(errors="replace")

    def source_frames(self):
        """The function, file and line of each frame that a runtime gave."""
        return {
            (self.string(name), self.string(self.defined[1][module][0]), offset & 0xFFFFFF)
            for module, _, name, offset in self.defined[2].values()
            if self.defined[1][module][1] == 4
        }

    def stack(self, number):
        """Function names, leaf first, with None for a frame that has none."""
        if number not in self.defined[3]:
            return None
        frames = [self.defined[2].get(frame) for frame in self.defined[3][number][1]]
        return [frame and self.string(frame[2]) for frame in frames]

    def show(self, type_name, name, kind, value):
        names = NAMES.get(f"{type_name}.{name}", NAMES.get(name, "")).split()
        if kind == CHOICE:
            return "unknown" if value >= len(names) and "unknown" in names else names[value]
        if kind == FLAGS:
            return [flag for bit, flag in enumerate(names) if value >> bit & 1]
        if kind in (TID, CPU):
            return None if value == NONE else value
        if kind in (STACK, STRING):
            return self.stack(value) if kind == STACK else self.string(value)
        return value - (value >> 31 << 32) if kind == SIGNED else value

    def events(self):
        """The trace's events, with names in place of numbers and ids."""
        for time_ns, cpu, number, values in self.raw:
            name, fields = self.types.get(number, ("lost", LOST_FIELDS))
            event = {"time_ns": time_ns - self.start_ns, "cpu": None if cpu == NONE else cpu}
            known = [(key, kind) for key, kind in fields if kind <= STRING]
            try:
                shown = {key: self.show(name, key, kind, values[key]) for key, kind in known}
            except IndexError:  # A choice from a newer writer.
                continue
            if number in KNOWN_TYPES:
                yield {**event, "type": name, **shown}
