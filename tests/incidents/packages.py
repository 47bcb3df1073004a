"""Installs the programs that incidents need."""

import os
import shutil
import subprocess
from glob import glob

PYMYSQL = "/usr/lib/python3/dist-packages/pymysql"

# Debian's package for each program or path, where the names differ.
PACKAGES = {
    "apache2": "apache2-bin",
    "go": "golang-go",
    "initdb": "postgresql",
    "ip": "iproute2",
    "javac": "default-jdk-headless",
    "mariadbd": "mariadb-server-core",
    "mosquitto_sub": "mosquitto-clients",
    "nginx": "nginx-light",
    "node": "nodejs",
    "php-fpm8.2": "php8.2-fpm",
    PYMYSQL: "python3-pymysql",
}


def find(program):
    """Debian keeps PostgreSQL's programs off the PATH, behind wrappers."""
    folders = [*sorted(glob("/usr/lib/postgresql/*/bin")), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(program, path=os.pathsep.join(folders))


def is_installed(need):
    return os.path.exists(need) if os.path.isabs(need) else find(need)


def install(needs):
    missing = sorted({PACKAGES.get(each, each) for each in needs if not is_installed(each)})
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
