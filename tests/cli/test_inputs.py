"""Opening files: pipes, wrappers, wrong kinds and warnings."""

import base64
import gzip
import io
import json
import lzma
import os
import resource
import subprocess
import tarfile
import zipfile
import zlib

import pytest

from support.incident import generate
from support.programs import REP, rep, rep_json, run
from support.terminal import on_terminal
from support.trace import MS, SECOND, Trace


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("inputs") / "t.sched", events=40000, cpus=2, rate=5000)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.comment = b"a comment"
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zipped_wide(content):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        return zipped({"first.txt": b"x" * 50, "t.sched": content})


def tarred(content):
    buffer, member = io.BytesIO(), tarfile.TarInfo("t.sched")
    member.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def read(content, *arguments, status=0):
    result = rep(*arguments or ["threads"], "-", input=content, binary=True, status=status)
    return result.stdout.decode(), result.stderr.decode()


WRAPPERS = {
    "pipe": lambda content: content,
    "gzip": gzip.compress,
    "gzip in two members": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
    "zip": lambda content: zipped({"t.sched": content}),
    "stored zip": lambda content: zipped({"t.sched": content}, zipfile.ZIP_STORED),
    "zip with others": lambda data: zipped({"d/": "", "a": "hi", "d/t": data, "__MACOSX/t": data}),
    "zip64": zipped_wide,
    "zip of gzip": lambda content: zipped({"t.sched.gz": gzip.compress(content)}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_trace_reads_the_same(path, wrapper):
    assert read(WRAPPERS[wrapper](path.read_bytes())) == (rep("threads", path).stdout, "")


def test_a_cut_gzip_gives_its_prefix(path):
    packed = gzip.compress(path.read_bytes())
    output, log = read(packed[: len(packed) * 2 // 3], "check", status=3)
    assert "the archive is cut short" in log
    assert "unfinished" in output


WRONG_KINDS = {
    "zstd -d": lambda content: run("zstd", "-dc", input=content, binary=True).stdout,
    "mangled as text": lambda content: content.replace(b"\n", b"\r\n"),
    "mangled as text:": lambda content: content.decode(errors="replace").encode(),
    "was mangled": lambda content: content.decode("latin-1").encode(),
    "that was mangled": lambda content: content.decode("latin-1").encode("utf-16"),
    "base64 -d": base64.encodebytes,
    "tar -xf": tarred,
    "several traces": lambda content: zipped({"a": content, "b": content}),
    "holds no trace": lambda _: zipped({"a": "x", "b": "y"}),
    "not deflate": lambda content: zipped({"a": content}, zipfile.ZIP_BZIP2),
    "cut short or damaged": lambda content: zipped({"a": content})[:-100],
    "too many times": lambda content: gzip.compress(gzip.compress(gzip.compress(content))),
    "perf script": lambda _: b"PERFFILE" + bytes(200),
    "xz -d": lzma.compress,
    "babeltrace2": lambda _: b"\xc1\x1f\xfc\xc1" + bytes(200),
    "no scheduler events": lambda _: b"# tracer: nop\n",
    "web page": lambda _: b"<!DOCTYPE html><title>Sign in</title>",
    "is empty": lambda _: b"",
}


@pytest.mark.parametrize("advice", WRONG_KINDS)
def test_a_wrong_kind_of_file_gets_advice(path, advice):
    output, log = read(WRONG_KINDS[advice](path.read_bytes()), status=1)
    assert advice in log
    assert output == ""


@pytest.mark.parametrize("wrap", [lambda packed: packed, gzip.compress])
def test_a_bomb_is_refused_before_it_fills_the_disk(path, wrap):
    packer = zlib.compressobj(9, wbits=31)
    head = packer.compress(path.read_bytes()[:200]) + packer.flush(zlib.Z_FULL_FLUSH)
    megabyte = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (32 * 2**20, 32 * 2**20))

    bomb = wrap(head + megabyte * 4096)
    result = rep("info", "-", input=bomb, binary=True, status=1, preexec_fn=small_disk)
    assert b"decompression bomb" in result.stderr


def test_what_is_no_file_is_named(tmp_path):
    assert "no trace.sched here" in rep(cwd=tmp_path, status=1).stderr
    assert "absent.sched: No such file" in rep("info", tmp_path / "absent.sched", status=1).stderr
    assert "folder" in rep("info", tmp_path, status=1).stderr
    assert "/dev/zero" in rep("info", "/dev/zero", status=1).stderr
    assert "is a terminal" in on_terminal("info", "-", status=2)


def test_an_unfinished_damaged_or_lossy_file_warns_and_exits_0(path, trace):
    content = bytearray(path.read_bytes())
    assert "is unfinished" in read(content[:-1])[1]
    content[len(content) // 2] ^= 1
    assert "is damaged at offset" in read(content)[1]
    trace.cpus(0)
    trace.lost(5 * MS, 0, MS)
    assert "first at 0.005000 s" in rep("cpus", trace.write(10 * MS)).stderr
    assert rep("cpus", trace.path, "--to", "4ms").stderr == ""


def test_a_slow_read_shows_progress_and_erases_it(tmp_path):
    """The reader of the output dawdles, so the read is slow on any machine."""
    big = generate(tmp_path / "big.sched", events=60000, stacks=0)
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["sh", "-c", "exec <pipe; sleep 1; cat >/dev/null"], cwd=tmp_path):
        shown = on_terminal("export", big, "--format", "ftrace", "-o", tmp_path / "pipe")
    assert "\rReading " in shown
    assert shown.endswith("\r" + " " * 79 + "\r")


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("import", "cat /dev/zero"),
        ("import", "yes"),
        ("import", "echo sched_switch:; cat /dev/zero"),
        ("info", "cat /dev/zero"),
        ("info", "printf PERFILE2; yes"),
        ("info", 'head -c 5000 "$1"; cat /dev/zero'),
    ],
)
def test_an_endless_stream_does_not_fill_the_disk(path, tmp_path, command, source):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (32 << 20, 32 << 20))

    options = "-o t" if command == "import" else ""
    script = f'({source}) | "$0" {command} - {options}'
    log = run("sh", "-c", script, REP, path, status=1, preexec_fn=small_disk, cwd=tmp_path).stderr
    assert "may never end" in log or "is not text" in log


def test_a_piped_page_is_imported_whole(path, tmp_path):
    page = "<html>\n" + rep("export", path, "--format", "ftrace", "-o", "-").stdout
    (tmp_path / "page").write_text(page)
    rep("import", tmp_path / "page", "-o", tmp_path / "named")
    rep("import", "-", "-o", tmp_path / "piped", input=page)
    assert len(page) > 1 << 20
    assert (tmp_path / "piped").read_bytes() == (tmp_path / "named").read_bytes()


def test_a_stream_that_is_damaged_at_its_start_is_read_to_its_end(tmp_path):
    path = generate(tmp_path / "trace.sched", events=100_000)
    path.write_bytes(bytes(4) + path.read_bytes()[4:])
    piped = rep("check", "-", "--json", input=path.read_bytes(), binary=True, status=3)
    assert json.loads(piped.stdout)["events"] == rep_json("info", path)["events"] > 90_000


def test_a_date_in_2050_is_shown_as_it_is(tmp_path):
    trace = Trace(tmp_path / "trace.sched", wall_offset_ns=2_524_608_000 * SECOND)
    assert "2050-01-01" in rep("info", trace.write(SECOND)).stdout
