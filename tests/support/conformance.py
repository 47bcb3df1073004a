"""The files of spec/conformance. To write them anew, from tests/: python3 -m support.conformance"""

import json

from support import spec_reader as spec
from support.assembler import (
    SWITCH_FIELDS,
    TYPES,
    Assembler,
    chunk,
    constant,
    definition,
    group,
    header,
    palette,
    shared,
    small,
    sparse,
    split,
    text,
    varints,
)
from support.programs import SOURCE

FOLDER = SOURCE / "spec" / "conformance"
ZERO = constant(0)

NAMES = [definition(0, 1, b"client"), definition(0, 2, b"server")]
STACK = [
    definition(0, 3, b"/bin/app"),
    definition(0, 4, b"main"),
    definition(1, 1, varints(3, 0) + text(b"\x01\x02")),
    definition(2, 1, varints(1, 0, 0, 0x1234)),
    definition(2, 2, varints(1, 0, 4, 0x99)),
    definition(3, 70000, varints(0, 2, 1, 2)),
]
LATE_NAME = [definition(0, 5, b"ask"), definition(2, 1, varints(1, 0, 5, 0x1234))]
THREADS = group(
    spec.NONE, -1, [10, 10], {10: [ZERO, split(600, 2, predictor=1), constant(300), small(1, 2)]}
)


def ping_pong(cpu, time_ns):
    """Threads 300 and 301 wake each other. It uses every layout and predictor."""
    switches = [
        split(40, 70000),
        constant(0, predictor=2),
        small(0, 0, predictor=3),
        small(1, 2),
        sparse(0, 1, 2),
        ZERO,
        palette(70000, 0),
    ]
    wakings = [small(0, 250), split(602, 1, predictor=1), constant(0, predictor=2), ZERO]
    return group(cpu, time_ns, [2, 1, 2, 1], {1: switches, 2: wakings}, running=300)


def tick(cpu, time_ns, tid):
    return group(cpu, time_ns, [2], {2: [ZERO, constant(tid), ZERO, constant(2)]})


def gap(cpu, time_ns, duration_ns, cause=ZERO):
    columns = [ZERO, constant(duration_ns), constant(1 << 33), constant(1), cause]
    return group(cpu, time_ns, [25], {25: columns})


def valid(first_sequence=0):
    """Its chunks: 0-3 a checkpoint, 4-9 a round, 10 an empty one, 11-14 and 15-17 likewise."""
    file = Assembler(first_sequence).segment(THREADS, definitions=NAMES)
    file.round(
        1_000_000,
        ping_pong(0, 10),
        ping_pong(0, 500_000),
        shared(tick(8191, 10, 7), tick(3, 10, 8), gap(spec.NONE, 10, 5)),
        definitions=STACK,
        others=[(spec.SPARE, header(), {})],
    )
    file.round(2_000_000).segment(THREADS, definitions=NAMES)
    return file.round(6_000_000_000, gap(1, 2_000_000, 1 << 32), definitions=LATE_NAME).close()


def extended():
    """From a newer writer: a new chunk, type, field, flag, choice, definition and header tail."""
    fields = [("colour", 99), *reversed(SWITCH_FIELDS[:4])]
    types = {**TYPES, 1: ("switch", fields), 200: ("novel", [("size", spec.NUMBER)])}
    switches = [small(1, 2, 4), split(9, 1 << 40, 9), small(0, 0x81, 0), sparse(77, 0, 1, 0, 1)]
    switches += [small(5, 6, 5), constant(0, predictor=2)]
    events = group(0, 0, [1, 200, 1, 1], {200: [constant(100), constant(5)], 1: switches}, 6)
    file = Assembler().segment(body=header(types, extra=b"more"))
    novel = [definition(9, 1, b"?"), definition(3, 1, varints(99, 0) + b"more")]
    return file.round(1000, events, definitions=novel, others=[(99, b"?", {})]).close()


def altered(change):
    file = valid()
    change(file.chunks)
    return file.data()


def flipped(index, offset):
    def flip(chunks):
        damaged = bytearray(chunks[index])
        damaged[offset] ^= 0xFF
        chunks[index] = bytes(damaged)

    return altered(flip)


def without(first, end):
    return altered(lambda chunks: chunks.__delitem__(slice(first, end)))


def with_groups(*groups):
    return Assembler().segment().round(1000, *groups).close().data()


def reverse_first_round(chunks):
    chunks[4:9] = chunks[8:3:-1]


def readable_files():
    """Each name's bytes, and the exit status of `rep check`."""
    whole = valid().data()
    return {
        "valid": (whole, 0),
        "valid-reordered": (altered(reverse_first_round), 0),
        "valid-id": (valid(7 << 40).data(), 0),
        "valid-empty": (Assembler().segment().round(0).close().data(), 0),
        "extended": (extended().data(), 0),
        "extended-cause": (with_groups(gap(0, 5, 500, constant(40))), 0),
        "cut-in-round": (without(16, None)[:-3], 3),
        "cut-in-index": (whole[:-70], 3),
        "damaged-header": (flipped(0, -9), 3),
        "damaged-checkpoint": (flipped(2, -9), 3),
        "damaged-definitions": (flipped(4, -9), 3),
        "damaged-group": (flipped(5, -9), 3),
        "damaged-chunk-header": (flipped(6, 30), 3),
        "damaged-shared-groups": (flipped(7, -9), 3),
        "damaged-watermark": (flipped(9, 30), 3),
        "damaged-round-missing": (without(10, 11), 3),
    }


def later(first_sequence):
    """Another recording, 10 s on, whose ids mean other things."""
    names = [definition(0, 1, b"other"), definition(0, 2, b"another")]
    threads = group(spec.NONE, 10**10, [10], {10: [ZERO, constant(300), constant(300), small(2)]})
    file = Assembler(first_sequence, 10**10).segment()
    return file.round(10**10 + 1000, threads, definitions=names).close().data()


def several_files():
    """Each name's recordings."""
    in_a_body = without(16, None)[:-30]
    return {
        "several-complete": [valid().data(), later(0)],
        "several-cut": [in_a_body, later(0)],
        "several-saved": [in_a_body, later(500)],
        "several-ids": [b"".join(valid(7 << 40).chunks[:16])[:-30], later(9 << 40)],
    }


def write_events(name, data):
    lines = [json.dumps(event) + "\n" for event in spec.Reader(data).events()]
    (FOLDER / f"{name}.jsonl").write_text("".join(lines))


def refused_files():
    """Each name's bytes, and words that the error must have."""
    opening = Assembler().segment().data()
    return {
        "refused-second-group": (
            with_groups((0, 1, shared(tick(0, 5, 7), tick(0, 50, 8))[2])),
            "header",
        ),
        "refused-version": (chunk(spec.SEGMENT, header(), version=2), "newer"),
        "refused-feature": (Assembler().segment(body=header(required=4)).data(), "newer"),
        "refused-size": (opening + chunk(spec.GROUPS, b"", body_bytes=1 << 31), "limit"),
        "refused-expansion": (opening + chunk(spec.GROUPS, bytes(1 << 20)), "limit"),
        "refused-tid": (with_groups(tick(0, 0, 1 << 22)), "out of range"),
        "refused-time": (with_groups(tick(0, 1001, 1)), "out of range"),
        "refused-overlap": (with_groups(tick(0, 9, 1), tick(0, 8, 1)), "overlap"),
        "refused-wrong-cpu": (with_groups((1, *tick(0, 0, 1)[1:])), "header"),
    }


def main():
    FOLDER.mkdir(exist_ok=True)
    for name, (data, _) in refused_files().items():
        (FOLDER / f"{name}.sched").write_bytes(data)
    for name, (data, _) in readable_files().items():
        (FOLDER / f"{name}.sched").write_bytes(data)
        write_events(name, data)
    for name, recordings in several_files().items():
        (FOLDER / f"{name}.sched").write_bytes(b"".join(recordings))
        for number, data in enumerate(recordings, 1):
            write_events(f"{name}.{number}", data)


if __name__ == "__main__":
    main()
