"""Files that rep writes: they are private, appear whole, and never cost a trace."""

import fcntl
import gzip
import resource
import signal
import stat
import subprocess

import pytest

from support.incident import generate
from support.programs import REP, SOURCE, rep, run
from support.terminal import on_terminal
from support.trace import MS

RECORDING = (SOURCE / "tests/golden/v1-chain.sched").read_bytes()
OTHER = SOURCE / "tests/golden/v1-arm64.sched"
WRITES_A_TRACE = ["cut in --to 10ms -o", "redact in -o", "import text -o"]
WRITES_ELSE = [
    "html in -o",
    "export in --format ftrace -o",
    "export in --format perfetto -o",
    "export in --format pprof -o",
    "redact --reveal map text -o",
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("outputs") / "t.sched", events=4000, cpus=2, rate=5000)


@pytest.fixture
def write(path, tmp_path):
    """Runs a command in a folder that has its inputs."""
    (tmp_path / "in").symlink_to(path)
    (tmp_path / "map").write_text("")
    export(path, tmp_path / "text")
    return lambda words, **options: rep(*words.split(), cwd=tmp_path, **options)


def export(path, output, **options):
    return rep("export", path, "--format", "ftrace", "-o", output, **options)


def test_an_output_is_private_and_replaces_through_a_link(path, tmp_path):
    (tmp_path / "old").write_text("old")
    (tmp_path / "link").symlink_to("old")
    export(path, tmp_path / "link", umask=0)
    assert (tmp_path / "link").is_symlink()
    assert stat.S_IMODE((tmp_path / "old").stat().st_mode) == 0o600
    assert (tmp_path / "old").read_text() == export(path, "-").stdout


def test_an_output_is_never_the_input(trace, tmp_path):
    content = trace.write(MS).read_bytes()
    (tmp_path / "soft").symlink_to(trace.path)
    (tmp_path / "hard").hardlink_to(trace.path)
    for output in (trace.path, tmp_path / "soft", tmp_path / "hard"):
        assert "is the input" in export(trace.path, output, status=2).stderr
    with trace.path.open() as file:
        export("-", trace.path, stdin=file, status=2)
    assert trace.path.read_bytes() == content


def test_a_failed_write_keeps_the_old_file(path, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (tmp_path / "out").write_text("old")
    assert "too large" in export(path, tmp_path / "out", status=1, preexec_fn=small_disk).stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]
    assert "No such file" in export(path, tmp_path / "absent/out", status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2, signal.SIGKILL])
def test_an_interrupted_command_leaves_nothing(tmp_path, number):
    with subprocess.Popen([REP, "import", "-", "-o", tmp_path / "t"], stdin=subprocess.PIPE) as job:
        # More than a pipe holds, so by now it has opened its output.
        job.stdin.write(b"text\n" * 100_000)
        job.stdin.flush()
        job.send_signal(number)
        job.send_signal(number)
        assert job.wait() == -number
    assert list(tmp_path.iterdir()) == []


def test_a_full_standard_output_is_an_error(path):
    for command in ("info", "dump", "threads"):
        result = run("sh", "-c", '"$@" >/dev/full', "sh", REP, command, path, status=1)
        assert "No space left" in result.stderr


def test_binary_output_is_kept_off_a_terminal(path):
    assert "is a terminal" in on_terminal("export", path, "--format", "pprof", "-o", "-", status=2)


@pytest.mark.parametrize("command", WRITES_ELSE)
def test_another_format_never_replaces_a_trace_but_does_its_own_output(write, tmp_path, command):
    for content in (RECORDING, RECORDING[:40], RECORDING[999:], gzip.compress(RECORDING)):
        (tmp_path / "out").write_bytes(content)
        assert "is a trace" in write(f"{command} out", status=2).stderr
        assert (tmp_path / "out").read_bytes() == content
    write(f"{command} own")
    write(f"{command} own")
    assert [file.name for file in tmp_path.glob("own*")] == ["own"]


@pytest.mark.parametrize("command", WRITES_A_TRACE)
def test_a_trace_moves_a_recording_aside_and_replaces_its_own_output(write, tmp_path, command):
    (tmp_path / "out").write_bytes(RECORDING)
    assert "is now" in write(f"{command} out").stderr
    assert "is now" not in write(f"{command} out").stderr
    assert (tmp_path / "out.old").read_bytes() == RECORDING
    assert sorted(file.name for file in tmp_path.glob("out*")) == ["out", "out.old"]


def test_no_run_of_commands_pushes_a_recording_out(write, tmp_path):
    (tmp_path / "out").write_bytes(RECORDING)
    (tmp_path / "out.old").write_bytes(OTHER.read_bytes())
    for command in WRITES_A_TRACE * 2:
        write(f"{command} out")
    before = (tmp_path / "out.old3").read_bytes()
    write("cut out.old3 -o out")
    kept = [file.read_bytes() for file in sorted(tmp_path.glob("out.old*"))]
    assert kept[:3] == [OTHER.read_bytes(), RECORDING, before] and len(kept) == 4


def test_a_cut_of_another_trace_is_not_its_own_output(write, tmp_path):
    rep("cut", OTHER, "-o", tmp_path / "out")
    first = (tmp_path / "out").read_bytes()
    write("cut in -o out")
    assert (tmp_path / "out.old").read_bytes() == first


@pytest.mark.parametrize("command", [*WRITES_A_TRACE, "html in -o", "redact in -o x --map"])
def test_a_file_that_rec_has_locked_is_left_alone(write, tmp_path, command):
    with (tmp_path / "live").open("wb") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        assert "being written by rec" in write(f"{command} live", status=2).stderr
    assert [file.stat().st_size for file in tmp_path.glob("live*")] == [0]


def test_a_recording_that_begins_meanwhile_is_left_alone(write, tmp_path):
    command = [REP, "import", "-", "-o", tmp_path / "live"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as job:
        job.stdin.write((tmp_path / "text").read_bytes())
        job.stdin.flush()
        with (tmp_path / "live").open("wb") as live:
            fcntl.flock(live, fcntl.LOCK_EX)
            job.stdin.close()
            assert job.wait() == 2
    assert [file.name for file in tmp_path.glob("*") if file.name[0] in "l."] == ["live"]
    assert (tmp_path / "live").stat().st_size == 0


def test_a_link_to_nothing_is_written_through(write, tmp_path):
    (tmp_path / "link").symlink_to("new")
    assert "same file" in write("redact in --map new -o link", status=2).stderr
    write("cut absent -o link", status=1)
    assert not (tmp_path / "new").exists()
    write("cut in -o link")
    assert (tmp_path / "link").is_symlink()
    write("check new")
    (tmp_path / "loop").symlink_to("loop")
    write("cut in -o loop", status=1)
    assert (tmp_path / "loop").is_symlink()


def test_a_page_does_not_name_the_folders_of_its_trace(tmp_path):
    (folder := tmp_path / "ZQX").mkdir()
    (folder / "public.sched").write_bytes(RECORDING)
    page = rep("html", folder / "public.sched", "-o", "-").stdout
    assert "public.sched" in page and "/ZQX/" not in page.replace("\\/", "/")
