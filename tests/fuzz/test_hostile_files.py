"""Small files that claim, or expand to, absurd things. Each gets one second of CPU time and
256 MiB of address space. Their checksums are right, so that only the limits stop them."""

import gzip
import io
import os
import resource
import zipfile

import pytest

from support import spec_reader as spec
from support.assembler import body_of, chunk, varints
from support.commands import CALLS
from support.programs import rep
from support.spec_reader import CLOSE, DEFINITIONS, GROUPS, INDEX, SEGMENT, SPARE

MIB = 1 << 20
HUGE = 1 << 40


def confine():
    # ASan reserves terabytes, and is several times slower.
    sanitized = "SCHEDREC_SANITIZED" in os.environ
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20) if sanitized else (1, 1))
    resource.setrlimit(resource.RLIMIT_FSIZE, (256 * MIB,) * 2)
    if not sanitized:
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB,) * 2)


def confined(*arguments):
    result = rep(*arguments, status=None, binary=True, preexec_fn=confine)
    assert 0 <= result.returncode <= 3, (arguments, result.returncode, result.stderr[-2000:])
    assert b"out of memory" not in result.stderr, arguments
    return result


def rewrite(path, kinds, body=None, packed=None, **claims):
    """Changes every chunk of these kinds."""
    data, result = path.read_bytes(), b""
    while data:
        header = dict(zip(spec.Chunk._fields[1:], spec.HEADER.unpack_from(data)[1:]))
        end = spec.HEADER_BYTES + header["packed_bytes"]
        contents, data = data[spec.HEADER_BYTES : end], data[end:]
        if header["kind"] in kinds:
            if body is not None:
                contents = chunk(0, body)[spec.HEADER_BYTES :]
                header["body_bytes"] = len(body)
            contents = packed or contents
            header |= {"packed_bytes": len(contents), **claims}
        result += chunk(**header) + contents
    path.write_bytes(result)


def zeros_frame(size, window_log=17):
    """A zstd frame of run-length blocks that does not say how large it is."""
    block = (128 * 1024) << 3 | 2
    blocks = (block.to_bytes(3, "little") + b"\0") * (size // (128 * 1024))
    return b"\x28\xb5\x2f\xfd\0" + bytes([window_log - 10 << 3]) + blocks + b"\1\0\0"


def definition(kind, contents, size=None):
    return varints(kind, 1, len(contents) if size is None else size) + contents


PREAMBLE = b"schedrec trace\n" + varints(0) + bytes(8) + varints(1, 0)
BOTH_HEADERS = (SEGMENT, SPARE)
CLAIMS = {
    "body of 4 GiB": ((GROUPS,), {"body_bytes": 2**32 - 1}),
    "packed size of 4 GiB": ((GROUPS,), {"packed_bytes": 2**32 - 1}),
    "CPU 2 billion": ((GROUPS,), {"cpu": 2**31}),
    "end of time": (range(8), {"end_ns": 2**63 - 1}),
    "body that expands 30,000 times": ((GROUPS,), {"body": bytes(4 * MIB)}),
    "frame of 8 GiB behind a small claim": ((GROUPS,), {"packed": zeros_frame(8192 * MIB)}),
    "window of 2 GiB": ((GROUPS,), {"packed": zeros_frame(MIB, window_log=31)}),
    "group of a trillion events": (
        (GROUPS,),
        {"body": body_of([varints(1, HUGE, 0, 0, 1), b"\1"])},
    ),
    "trillion sections": ((GROUPS,), {"body": body_of([varints(1, 1, 0, 0, HUGE), b"\1"])}),
    "trillion planes": ((GROUPS,), {"body": varints(HUGE, 1, 1)}),
    "plane of a terabyte": ((GROUPS,), {"body": varints(2, HUGE, 1) + bytes(9)}),
    "string of a terabyte": ((DEFINITIONS,), {"body": definition(0, b"a", HUGE), "count": 1}),
    "stack of a trillion frames": (
        (DEFINITIONS,),
        {"body": definition(3, varints(0, HUGE, 1)), "count": 1},
    ),
    "trillion properties": (BOTH_HEADERS, {"body": PREAMBLE + varints(HUGE)}),
    "trillion event types": (BOTH_HEADERS, {"body": PREAMBLE + varints(0, HUGE)}),
    "trillion fields": (BOTH_HEADERS, {"body": PREAMBLE + varints(0, 1, 1, 1, 97, HUGE)}),
}


@pytest.fixture
def sound(trace):
    trace.cpus(0)
    trace.thread(5, "five")
    trace.switch(10, 0, 0, 5)
    return trace.write(100)


def test_rewriting_alone_leaves_a_sound_file(sound):
    before = sound.read_bytes()
    rewrite(sound, range(8))
    assert sound.read_bytes() == before
    assert confined("check", sound).returncode == 0


@pytest.mark.parametrize("claim", CLAIMS)
def test_absurd_claim_is_refused_or_reported_as_damage(sound, claim):
    kinds, changes = CLAIMS[claim]
    rewrite(sound, kinds, **changes)
    assert confined("check", sound).returncode in (1, 3)
    assert confined("threads", sound).stderr


@pytest.mark.parametrize(
    ("kind", "changes"),
    [(INDEX, {"body": varints(0, HUGE)})]
    + [(kind, {"count": 2**32 - 1}) for kind in (DEFINITIONS, GROUPS, CLOSE)],
)
def test_absurd_claim_that_the_reader_can_do_without_costs_no_event(sound, kind, changes):
    events = rep("dump", sound, binary=True).stdout
    rewrite(sound, (kind,), **changes)
    assert confined("dump", sound).stdout == events


def zipped(data):
    with io.BytesIO() as result:
        with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a", data)
        return result.getvalue()


def gzip_bomb(start, filler, mebibytes):
    return gzip.compress(start) + gzip.compress(filler * (MIB // len(filler))) * mebibytes


@pytest.mark.parametrize("wrap", [bytes, gzip.compress, zipped])
@pytest.mark.parametrize(("command", "filler"), [("threads", b"\0"), ("import", b"# a\n")])
def test_four_gibibyte_bomb_is_refused(sound, tmp_path, wrap, command, filler):
    start = sound.read_bytes() if command == "threads" else b"# tracer: nop\n"
    bomb = tmp_path / "bomb"
    bomb.write_bytes(wrap(gzip_bomb(start, filler, 4096)))
    result = confined(command, bomb, *(["-o", tmp_path / "out"] if command == "import" else []))
    assert result.returncode == 1
    assert b"bomb" in result.stderr


def test_text_of_one_endless_line_is_refused(tmp_path):
    text = tmp_path / "text"
    text.write_bytes(b"a-1 [000] " * (3 * MIB))
    assert confined("import", text, "-o", tmp_path / "out").returncode == 1


def centuries(trace):
    trace.cpus(0)
    trace.thread(5, "five", running=True)
    trace.switch(2**60, 0, 5, 0)
    trace.lost(2**60, 0, 2**60)
    return 2**61 + 2**60


def greatest_ids(trace):
    trace.cpus(8191)
    trace.thread(2**22 - 1, "last", cpu=8191, running=True)
    trace.switch(10, 8191, 2**22 - 1, 0)
    return 100


def every_cpu(trace):
    trace.cpus(*range(8192))
    trace.thread(5, "five")
    for cpu in range(8192):
        trace.switch(10 + cpu, cpu, 0, 10 + cpu)
    return 10**9


def deepest_cgroup_and_stack(trace):
    trace.cpus(0)
    trace.thread(5, "n" * 65535, running=True)
    trace.event(-1, None, "attributes", tid=5, cgroup="/a" * 32767)
    trace.event(-1, None, "cgroup", path="/a" * 32767, quota_ns=1, period_ns=1)
    trace.switch(10, 0, 5, 0, state="R", flags="throttled", user_stack=["f"] * 1024)
    return 10**9


def chain_of_ten_thousand_wakers(trace):
    trace.cpus(0)
    tids = range(1, 10_001)
    for tid in tids:
        trace.thread(tid, "link", running=tid == 1)
    for tid in tids[1:]:
        trace.waking(10**9 + 10 * tid, 0, tid, tid - 1)
        trace.switch(10**9 + 10 * tid + 1, 0, tid - 1, tid)
    return 2 * 10**9


@pytest.mark.parametrize(
    "fill",
    [centuries, greatest_ids, every_cpu, deepest_cgroup_and_stack, chain_of_ten_thousand_wakers],
)
def test_small_trace_at_the_limits_is_cheap_for_every_command(trace, fill):
    path = trace.write(fill(trace))
    assert confined("check", path).returncode == 0
    for call in CALLS:
        confined(*call, path)
