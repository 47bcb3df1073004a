"""Recording without root, under sudo, and inside limits."""

import os
import platform
import pwd
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from guest.packages import version_order
from support.live import (
    CAP_BPF,
    CAP_SYS_ADMIN,
    PLANTED,
    Cgroup,
    background,
    need_program,
    need_root,
    parse_truth,
)
from support.programs import REC, SOURCE, rep, rep_json, run

NOBODY = 65534
UNIT = (SOURCE / "packaging" / "schedrec.service").read_text()
GRANTED = re.search(r"^AmbientCapabilities=(.*)", UNIT, re.MULTILINE)[1].split()
DOCUMENTED = [name for name in GRANTED if name != "CAP_SYS_ADMIN"]


@pytest.fixture
def public():
    """A folder that any user can reach and write, with copies of the programs."""
    need_root()
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o777)
        for program in (REC, PLANTED):
            os.chmod(shutil.copy(program, name), 0o755)
        yield Path(name)


def as_nobody(*capabilities):
    granted = ",".join(["-all", *(f"+{name[4:].lower()}" for name in capabilities)])
    identity = (f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
    # Before Linux 5.11, BPF maps count as locked memory.
    is_old = version_order(platform.release()) < [5, 11]
    return [
        *(["prlimit", "--memlock=unlimited"] if is_old else []),
        need_program("setpriv"),
        *identity,
        f"--inh-caps={granted}",
        f"--ambient-caps={granted}",
    ]


def under_sudo():
    return {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


def names_compact_index(path, truth):
    stacks = rep_json("stacks", path, "-t", truth["janitor"]["tid"])["stacks"]
    return any("compact_index" in stack["user"] and stack["kernel"] for stack in stacks)


@pytest.mark.parametrize(
    ("held", "missing"),
    [((), "CAP_BPF and CAP_PERFMON"), (["CAP_BPF"], "CAP_PERFMON"), (["CAP_PERFMON"], "CAP_BPF")],
)
def test_without_the_right_to_trace_it_names_what_is_missing(public, held, missing):
    (public / "trace.sched").write_text("earlier")
    message = run(*as_nobody(*held), "./rec", "-d", "1", status=1, cwd=public).stderr
    assert f"lacks {missing};" in message
    assert "sudo" in message
    assert (public / "trace.sched").read_text() == "earlier"


def test_root_of_a_user_namespace_is_told_why_that_is_not_enough(path):
    unshare = (need_program("unshare"), "--map-root-user")
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("user namespaces are off")
    assert "user namespace" in run(*unshare, REC, "-o", path, "-d", "1", status=1).stderr


def test_without_btf_it_names_the_option_and_leaves_an_earlier_file(path):
    need_root()
    path.write_text("earlier")
    hide = 'for f in /sys/kernel/btf /boot; do [ ! -d $f ] || mount -t tmpfs x $f; done; exec "$@"'
    hidden = (need_program("unshare"), "--mount", "sh", "-c", hide, "sh")
    message = run(*hidden, REC, "-o", path, "-d", "1", status=1).stderr
    assert "CONFIG_DEBUG_INFO_BTF" in message
    assert path.read_text() == "earlier"


def test_the_documented_capabilities_give_all_that_root_gets(public):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("kernel.perf_event_paranoid is above 2, which keeps user stacks for root")
    result = run(*as_nobody(*DOCUMENTED), "./rec", "--", "./planted", "chain", cwd=public)
    assert "without" not in result.stderr
    assert names_compact_index(public / "trace.sched", parse_truth(result.stdout))


def test_sys_admin_is_gone_from_every_thread_before_any_process_is_read(public):
    calls = "trace=capset,perf_event_open,process_vm_readv,openat,execve"
    traced = (need_program("strace"), "-f", "--seccomp-bpf", "-o", public / "calls", "-e", calls)
    script = "./planted chain; cat /proc/$PPID/task/*/status"
    command = ("./rec", "--threads", "2", "--", "sh", "-c", script)
    # The leak checker cannot run under a tracer.
    environment = {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}
    result = run(*traced, *as_nobody(*GRANTED), *command, cwd=public, env=environment)
    held = re.findall(r"^Cap(?:Inh|Prm|Eff|Amb):\t(\w+)", result.stdout, re.MULTILINE)
    assert len(held) >= 4 * 4
    assert {int(mask, 16) & (1 << CAP_SYS_ADMIN | 1 << CAP_BPF) for mask in held} == {1 << CAP_BPF}
    own_calls = (public / "calls").read_text().partition('execve("./rec"')[2]
    own_pid = re.search(r'(?m)^(\d+) +execve\("./rec"', (public / "calls").read_text())[1]
    before, after = re.split(rf"(?m)^{own_pid} +capset\(", own_calls, maxsplit=1)
    # What a child does after it has given the capability up is not done with it.
    for child in re.findall(r"(?m)^(\d+) +capset\(", before):
        held, _, rest = before.partition(re.search(rf"(?m)^{child} +capset\(", before)[0])
        before = held + re.sub(rf"(?m)^{child} .*", "", rest)
    reads = re.compile(r'"/proc/\d+/|process_vm_readv')
    assert "perf_event_open(" in before
    assert not reads.search(before)
    assert reads.search(after)
    assert "perf_event_open(" not in after


def test_two_capabilities_suffice_and_it_says_what_the_others_would_add(public):
    command = ("grep", "^Cap\\(Eff\\|Amb\\)", "/proc/self/status")
    result = run(*as_nobody("CAP_BPF", "CAP_PERFMON"), "./rec", "--", *command, cwd=public)
    rep("check", public / "trace.sched")
    assert rep_json("info", public / "trace.sched")["events_by_type"]["switch"]
    for name in set(DOCUMENTED) - {"CAP_BPF", "CAP_PERFMON", "CAP_SYSLOG"}:
        assert result.stderr.count(f"without {name}, ") == 1
    assert re.findall(r"\t(\w+)", result.stdout) == ["0" * 16] * 2


@pytest.mark.parametrize(
    ("options", "name"), [((), "trace.sched"), (("--trigger", "delay>1us"), "trace.1.sched")]
)
def test_under_sudo_the_caller_runs_the_command_and_owns_the_file(public, options, name):
    script = "id -u; id -G; echo $HOME; grep CapEff /proc/self/status; sleep 0.3"
    result = run(REC, *options, "--", "sh", "-c", script, cwd=public, env=under_sudo())
    home = pwd.getpwuid(NOBODY).pw_dir
    assert result.stdout.split() == [str(NOBODY), str(NOBODY), home, "CapEff:", "0" * 16]
    found = (public / name).stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (NOBODY, NOBODY, 0o600)


def test_keep_root_leaves_both_to_root(public):
    assert run(REC, "--keep-root", "--", "id", "-u", cwd=public, env=under_sudo()).stdout == "0\n"
    assert (public / "trace.sched").stat().st_uid == 0


def test_another_users_fifo_is_refused(public):
    os.mkfifo(public / "trace.sched")
    os.chown(public / "trace.sched", NOBODY, NOBODY)
    assert "another user" in run(REC, "-d", "1", status=1, cwd=public).stderr


@pytest.mark.timed
@pytest.mark.parametrize("limit", ["0:", "0:0"])
def test_a_memory_lock_limit_of_zero_is_no_obstacle(path, limit):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 11):
        pytest.skip("before Linux 5.11, BPF maps count against this limit")
    limited = (need_program("prlimit"), f"--memlock={limit}")
    result = run(*limited, REC, "-o", path, "--", PLANTED, "chain")
    assert names_compact_index(path, parse_truth(result.stdout))


def test_rings_above_the_cgroups_memory_limit_are_refused_by_size_and_option(path):
    with Cgroup("memory") as group:
        group.set_memory_limit(200 << 20)
        result = run(*group.prefix, REC, "-o", path, "--ring-size", "256M", "-d", "1", status=None)
    assert result.returncode in (1, 2)
    assert all(word in result.stderr for word in ("--ring-size", "256 MiB", "200 MiB"))
    assert not path.exists()


def test_history_above_the_cgroups_memory_limit_is_warned_of_at_the_start(path):
    with Cgroup("memory") as group:
        group.set_memory_limit(400 << 20)
        result = run(*group.prefix, REC, "-o", path, "--no-stacks", "--memory", "1G", "-d", "1ms")
    assert "400 MiB; lower --memory" in result.stderr


@pytest.mark.skipif("SCHEDREC_SANITIZED" in os.environ, reason="sanitizers need more memory")
def test_the_default_history_shrinks_to_fit_the_cgroups_memory_limit(path):
    with Cgroup("memory") as group:
        group.set_memory_limit(100 << 20)
        options = ("--no-stacks", "--last", "1s", "--ring-size", "4k", "-d", "1ms")
        result = run(*group.prefix, REC, "-o", path, *options, status=None)
    assert 35 <= float(re.search(r"at most ([\d.]+) MiB", result.stderr)[1]) <= 42
    assert "may not fit" not in result.stderr


def test_in_a_pid_namespace_an_inner_id_picks_the_right_threads(path):
    need_root()
    naps = "while :; do sleep 0.05; done"
    script = f'cp /bin/sh insider; ./insider -c "{naps}" & "$0" -p $! -d 1s'
    inside = (need_program("unshare"), "--pid", "--fork", "--mount-proc")
    with background("sh", "-c", naps) as outsider:
        run(*inside, "sh", "-c", script, REC, cwd=path.parent)
    assert any(row["kernel"] for row in rep_json("stacks", path, "--name", "insider")["stacks"])
    others = rep_json("stacks", path, "-p", outsider.pid)["stacks"]
    assert others
    assert not any(row["user"] for row in others)
