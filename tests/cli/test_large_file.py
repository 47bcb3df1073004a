"""Offsets past 2^32 bytes, and a wait past 2^32 ns. The file is mostly holes."""

import struct

import pytest

from support import spec_reader as spec
from support.assembler import START_NS, Assembler, chunk, constant, group, varints
from support.programs import rep, rep_json

PADDING_BYTES = 8 << 20
PADDING_CHUNKS = 513
WAIT_NS = (1 << 32) + 7


def switch(time_ns, prev_tid, next_tid):
    """The outgoing thread stays runnable."""
    fields = [0, prev_tid, next_tid, 0, 0, 0, 0]
    return group(0, time_ns, [1], {1: [constant(code) for code in fields]})


def write_padding(file, sequence):
    """A round of chunks of an unknown kind, each an empty body and a skippable frame."""
    times = {"start_ns": START_NS + 10, "end_ns": START_NS + 20}
    for number in range(sequence, sequence + PADDING_CHUNKS):
        file.write(chunk(99, sequence=number, packed_bytes=PADDING_BYTES, **times))
        file.write(struct.pack("<II", 0x184D2A5D, PADDING_BYTES - 8))
        file.seek(PADDING_BYTES - 8, 1)
    file.write(chunk(spec.WATERMARK, count=PADDING_CHUNKS, **times))


@pytest.mark.slow
def test_counts_and_maxima_are_exact_past_4_gib(tmp_path):
    path, end_ns = tmp_path / "large.sched", START_NS + WAIT_NS + 100
    before, after = Assembler().segment().round(10, switch(5, 7, 8)), Assembler()
    after.reached_ns = START_NS + 20
    after.round(WAIT_NS + 100, switch(5 + WAIT_NS, 8, 7))
    with path.open("wb") as file:
        file.write(before.data())
        write_padding(file, len(before.chunks))
        file.write(after.data())
        body = varints(file.tell(), 1) + struct.pack("<Qqq", 0, START_NS, 0)
        index = chunk(spec.INDEX, body, start_ns=START_NS, end_ns=end_ns)
        file.write(index + chunk(spec.CLOSE, count=len(index), start_ns=START_NS, end_ns=end_ns))
    assert path.stat().st_size > 1 << 32
    rep("check", path)
    (row,) = rep_json("latency", path, "-t", 7)["threads"]
    assert (row["count"], row["max_ns"]) == (1, WAIT_NS)
    assert rep_json("info", path)["events_by_type"]["switch"] == 2
