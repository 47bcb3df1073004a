"""Fetches and unpacks Debian packages of any suite and architecture, and installs none.

All of it lands in one cache, SCHEDREC_GUEST_CACHE, which checkouts can share.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class UnavailableError(Exception):
    """Something that a guest needs cannot be had on this machine."""


def cache_folder():
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("SCHEDREC_GUEST_CACHE") or home / "schedrec").resolve()


def cached(name, fill):
    """The cache's folder of this name. If there is none, fill(folder) makes it, whole or not."""
    folder = cache_folder() / name
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                partial = Path(scratch, "partial")
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder


def require(program, package):
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not path:
        raise UnavailableError(f"{program} is missing: install {package}")
    return path


def _output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise UnavailableError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def conda_prefix(package):
    """A folder with conda-forge's newest build of a package. Its files name that folder, so it
    is made in place, and a second folder marks it whole."""
    prefix = cache_folder() / f"conda-{package}"

    def install(_):
        shutil.rmtree(prefix, ignore_errors=True)
        micromamba = require("micromamba", "micromamba")
        _output(micromamba, "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", package)

    cached(f"conda-{package}-installed", install)
    return prefix


def mirror():
    """The Debian archive that this machine's apt uses."""
    require("apt-get", "apt")
    listing = _output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not listing.split():
        raise UnavailableError("apt knows no Debian mirror: run apt-get update")
    return listing.split()[0]


class Archive:
    """One suite and architecture, with apt's state kept apart from the machine's."""

    def __init__(self, state, suites, architecture, kind):
        self.debs = state / "cache" / "archives"
        for folder in (state / "lists" / "partial", self.debs / "partial", state / "none"):
            folder.mkdir(parents=True)
        (state / "status").touch()
        address = mirror()
        (state / "sources.list").write_text(
            "".join(f"{kind} [signed-by={KEYRING}] {address} {suite} main\n" for suite in suites)
        )
        settings = {
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state / "cache",
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "none",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
        }
        self.options = [f"-o{key}={value}" for key, value in settings.items()]
        _output("apt-get", *self.options, "update", "--error-on=any")

    def names(self, prefix):
        return _output("apt-cache", *self.options, "pkgnames", prefix).split()

    def unpack(self, names, folder, dependencies=False):
        if dependencies:
            _output("apt-get", *self.options, "install", "--yes", "--download-only", *names)
        else:
            _output("apt-get", *self.options, "download", *names, cwd=self.debs)
        _merge_usr(folder)
        for deb in sorted(self.debs.glob("*.deb")):
            command = ["dpkg-deb", "--fsys-tarfile", deb]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as contents:
                _output("tar", "-x", "--keep-directory-symlink", cwd=folder, stdin=contents.stdout)
            deb.unlink()

    def unpack_source(self, name, folder):
        """As its authors released it."""
        _output("apt-get", *self.options, "source", "--download-only", name, cwd=self.debs)
        (tarball,) = self.debs.glob("*.orig.tar.?z")
        _output("tar", "-xf", tarball, "--strip-components=1", cwd=folder)


@contextmanager
def open_archive(suites, architecture, kind="deb"):
    with tempfile.TemporaryDirectory(dir=cache_folder()) as state:
        yield Archive(Path(state), suites, architecture, kind)


def version_order(name):
    return [int(number) for number in re.findall(r"\d+", name)]


def _merge_usr(root):
    for name in ("bin", "sbin", "lib", "lib64"):
        if not (root / name).is_symlink():
            (root / "usr" / name).mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(f"usr/{name}")


def _keep_links_inside(root):
    """An absolute link would lead a cross compiler to the host's own libraries."""
    for folder, _, files in os.walk(root / "usr"):
        for link in (Path(folder, name) for name in files):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), folder))


def _compile_python(root):
    """As installing would have. Under emulation it takes a guest 20 s at every boot."""
    if folders := list(root.glob("usr/lib/python3*")):
        subprocess.run([sys.executable, "-m", "compileall", "-qq", *folders], check=False)


def system_root(name, architecture, packages, suite="bookworm"):
    """A folder with these packages and all that they depend on."""

    def fill(folder):
        with open_archive([suite], architecture) as archive:
            archive.unpack(packages, folder, dependencies=True)
        _keep_links_inside(folder)
        _compile_python(folder)

    return cached(name, fill)
