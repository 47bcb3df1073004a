"""Installs the programs that incidents need."""

import os
import shutil
import subprocess
from glob import glob

# Debian's package for each program, where the names differ.
PACKAGES = {
    "go": "golang-go",
    "initdb": "postgresql",
    "javac": "default-jdk-headless",
    "nginx": "nginx-light",
    "node": "nodejs",
}


def find(program):
    """Debian keeps PostgreSQL's programs off the PATH, behind wrappers."""
    folders = [*sorted(glob("/usr/lib/postgresql/*/bin")), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(program, path=os.pathsep.join(folders))


def install(programs):
    missing = sorted({PACKAGES.get(each, each) for each in programs if not find(each)})
    if not missing:
        return
    if not find("apt-get"):
        raise SystemExit(f"Install what Debian calls: {' '.join(missing)}")
    print("Installing", *missing, flush=True)
    subprocess.run(["apt-get", "update", "-qq"], check=False)
    subprocess.run(
        ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing],
        env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
