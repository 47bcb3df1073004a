"""What bootstrap asks of each system's package manager. The managers here only take notes."""

import shutil

import pytest

from support.programs import SOURCE, run

UBUNTU = "ID=ubuntu\nID_LIKE=debian\nUBUNTU_CODENAME={}\n"
FEDORA = 'ID=fedora\nPLATFORM_ID="platform:f42"\n'
RHEL = 'ID="rhel"\nID_LIKE="fedora"\nPLATFORM_ID="platform:el9"\n'
ROCKY = 'ID="rocky"\nID_LIKE="rhel centos fedora"\n'
BUILDER = "codeready-builder-for-rhel-9-x86_64-rpms"
FAKES = {
    "id": "echo ${UID_IS:-1000}",
    "uname": "echo ${SYSTEM:-Linux}",
    "sudo": 'exec "$@"',
    "make": "",
    "apt-get": "",
    "dpkg-query": 'case $4 in make) echo "install ok installed" ;; esac',
    "rpm": '[ "$3" = make ]',
    "dnf": '[ "$2" != repolist ] || exec printf "%s off\\n" $REPOSITORIES; exit ${DNF_STATUS:-0}',
    "brew": '[ "$1" != list ]',
    "pkg-config": 'case $1 in --modversion) echo "$OLD_LIBBPF" ;; *) [ -z "$OLD_LIBBPF" ] ;; esac',
    "../configure": "",
}


@pytest.fixture
def bootstrap(tmp_path):
    """Returns the calls made, each as its words, and what bootstrap said."""
    for name in ("bin", "packaging"):
        (tmp_path / name).mkdir()
    for name in ("bootstrap", "packaging/dependencies.sh"):
        shutil.copy(SOURCE / name, tmp_path / name)
    for name in (
        "dirname",
        "sed",
        "tr",
        "grep",
        "cut",
        "head",
        "env",
        "mkdir",
        "getconf",
        "printf",
    ):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    for name, body in FAKES.items():
        fake = tmp_path / "bin" / name
        fake.write_text(f'#!/bin/sh\necho "${{0##*/}} $*" >>"{tmp_path}/calls"\n{body}\n')
        fake.chmod(0o755)

    def call(os_release, *arguments, status=0, **variables):
        (tmp_path / "os-release").write_text(os_release)
        variables |= {"PATH": tmp_path / "bin", "SCHEDREC_OS_RELEASE": tmp_path / "os-release"}
        said = run(tmp_path / "bootstrap", *arguments, env=variables, status=status).stderr
        return [line.split() for line in (tmp_path / "calls").read_text().splitlines()], said

    return call


def words_of(calls, *start):
    (words,) = (call for call in calls if call[: len(start)] == list(start))
    return set(words[len(start) :])


@pytest.mark.parametrize(
    ("os_release", "manager", "wanted", "unwanted"),
    [
        ("ID=debian\n", "apt-get", "bpftool linux-perf python3-zstandard", "linux-tools-generic"),
        (UBUNTU.format("noble"), "apt-get", "linux-tools-generic pkgconf", "bpftool linux-perf"),
        (UBUNTU.format("jammy"), "apt-get", "pkg-config", "bpftool pkgconf python3-zstandard"),
        (FEDORA, "dnf", "binutils-devel libbpf-devel python3-pytest", "libbpf-dev"),
        (RHEL, "dnf", "libbpf-devel libunwind-devel", "python3-hypothesis"),
    ],
    ids=["Debian", "Ubuntu 24.04", "Ubuntu 22.04", "Fedora", "RHEL 9"],
)
def test_only_missing_packages_are_installed(bootstrap, os_release, manager, wanted, unwanted):
    calls, _ = bootstrap(os_release, "test")
    installed = words_of(calls, manager, "install")
    assert {"gcc", "clang", *wanted.split()} <= installed
    assert installed.isdisjoint({"make", *unwanted.split()})
    assert any(call[0] == "sudo" and "install" in call for call in calls)
    assert words_of(calls, "configure") == {"--quiet"}


@pytest.mark.parametrize(("os_release", "repository"), [(RHEL, BUILDER), (ROCKY, "crb")])
def test_rhels_builder_repository_is_used_for_this_install(bootstrap, os_release, repository):
    listed = f"baseos {BUILDER.replace('-rpms', '-debug-rpms')} crb-source {repository}"
    calls, _ = bootstrap(os_release, "build", REPOSITORIES=listed)
    assert f"--enablerepo={repository}" in words_of(calls, "dnf", "install")


def test_a_failed_install_on_rhel_names_epel_and_builds_nothing(bootstrap):
    calls, said = bootstrap(ROCKY, "build", DNF_STATUS="1", status=1)
    assert "epel-release" in said
    assert calls[-1][0] != "make"
    assert "configure" not in [call[0] for call in calls]


def test_homebrew_is_run_without_sudo(bootstrap):
    calls, _ = bootstrap("", "build", SYSTEM="Darwin")
    expected = {"--quiet", "autoconf", "automake", "pkgconf", "zstd"}
    assert words_of(calls, "brew", "install") == expected
    assert "sudo" not in [call[0] for call in calls]


def test_an_old_libbpf_gives_rep_alone_and_says_why(bootstrap):
    calls, said = bootstrap(UBUNTU.format("jammy"), "build", OLD_LIBBPF="0.5.0")
    assert "--disable-rec" in words_of(calls, "configure")
    assert "this system has 0.5.0" in said
    assert "## A rec for any host" in (SOURCE / "docs/building.md").read_text()


def test_an_unknown_system_is_built_on_as_it_is(bootstrap):
    calls, said = bootstrap("ID=arch\n", "build")
    assert "nothing is installed" in said
    assert [call for call in calls if "install" in call] == []
    assert calls[-1][0] == "make"
