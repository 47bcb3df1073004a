"""Each way of getting the programs gives ones that work away from the checkout."""

import os
import re
import shutil
import tarfile

import pytest

from guest.packages import require
from support.live import PLANTED, why_not_traceable
from support.programs import BUILD, SOURCE, run

pytestmark = pytest.mark.slow

JOBS = f"-j{os.cpu_count()}"


def build(*command, **options):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    return run(*command, env=environment, timeout=1800, **options)


def assert_main_job_works(recorder, reader, folder):
    """Returns what the two printed."""
    if reason := why_not_traceable():
        pytest.skip(reason)
    recorded = run(recorder, "--", PLANTED, "chain", cwd=folder)
    assert "compact_index" in run(reader, "why", "--name", "frontend", cwd=folder).stdout
    return recorded.stderr, run(reader, cwd=folder).stdout


def install_and_try(source, folder):
    build("./configure", f"--prefix={folder / 'prefix'}", cwd=source)
    build("make", JOBS, "install", cwd=source)
    shutil.rmtree(source)
    assert_main_job_works(folder / "prefix/bin/rec", folder / "prefix/bin/rep", folder)


@pytest.fixture
def checkout():
    if not (SOURCE / ".git").exists():
        pytest.skip("not a git checkout")
    return SOURCE


@pytest.fixture(scope="module")
def tarball():
    build("make", "-C", BUILD, "dist")
    return max(BUILD.glob("schedrec-*.tar.gz"), key=os.path.getmtime)


def test_distcheck():
    build("make", "-C", BUILD, JOBS, "distcheck")


def test_tarball_has_every_tracked_file(checkout, tarball):
    with tarfile.open(tarball) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    tracked = run("git", "ls-files", cwd=checkout).stdout.splitlines()
    assert {name for name in tracked if not name.startswith(".")} - packed == set()


def test_install_from_the_tarball(tarball, tmp_path):
    run("tar", "-xf", tarball, cwd=tmp_path)
    install_and_try(next(tmp_path.iterdir()), tmp_path)


def test_install_from_a_git_url(checkout, tmp_path):
    run("git", "clone", checkout.as_uri(), tmp_path / "clone")
    build("autoreconf", "-i", cwd=tmp_path / "clone")
    install_and_try(tmp_path / "clone", tmp_path)


def test_a_build_in_the_checkout_leaves_git_clean(checkout, tmp_path):
    run("git", "clone", checkout.as_uri(), tmp_path)
    # At once, `programs` and `check` would each build the test programs.
    script = f"autoreconf -i; ./configure; make {JOBS} programs; make {JOBS} check dist"
    build("sh", "-ec", script, cwd=tmp_path)
    assert run("git", "status", "--porcelain", cwd=tmp_path).stdout == ""
    assert run("git", "ls-files", "-ci", "--exclude-standard", cwd=tmp_path).stdout == ""


def test_debian_package(tmp_path):
    require("dh", "debhelper")
    build("make", "-C", BUILD, "deb")
    run("dpkg-deb", "-x", next(BUILD.glob("deb/schedrec_*.deb")), tmp_path)
    paths = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("schedrec", "schedrep"):
        assert {
            f"usr/bin/{name}",
            f"usr/share/man/man1/{name}.1.gz",
            f"usr/share/bash-completion/completions/{name}",
            f"usr/share/zsh/vendor-completions/_{name}",
        } <= paths
    assert "usr/share/doc/schedrec/CHANGELOG.md" in paths
    assert {path for path in paths if "schedre" not in path} == set()
    assert "/usr/bin/schedrec " in (tmp_path / "lib/systemd/system/schedrec.service").read_text()

    programs = tmp_path / "usr" / "bin"
    for printed in assert_main_job_works(programs / "schedrec", programs / "schedrep", tmp_path):
        assert set(re.findall(r"(?:\$|Next:) (\S+)", printed)) == {"schedrep"}
