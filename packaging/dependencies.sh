# shellcheck shell=sh disable=SC2034
# For bootstrap and CI: what each system calls the packages that we need, and how it installs them.

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

# The values of these keys in os-release, between spaces.
os_release() {
    file=${SCHEDREC_OS_RELEASE:-/etc/os-release}
    [ ! -r "$file" ] || printf ' %s ' "$(sed -En "s/^($1)=//p" "$file" | tr "\"'\n" '   ')"
}

# Sets manager, which is empty on an unknown system, and for_rep, for_rec and for_tests.
choose_packages() {
    manager=
    pkgconf=pkgconf bpftool=bpftool perf=linux-perf zstandard=python3-zstandard
    case $(os_release UBUNTU_CODENAME) in
    # 22.04's pkgconf would replace pkg-config, and it has no package of Python's zstandard.
    *" jammy "*) pkgconf=pkg-config bpftool=linux-tools-generic perf=$bpftool zstandard= ;;
    *" noble "*) bpftool=linux-tools-generic perf=$bpftool ;;
    esac
    for_rep="gcc libc6-dev make autoconf automake $pkgconf libzstd-dev zlib1g-dev"
    for_rec="clang $bpftool libbpf-dev libelf-dev liblzma-dev libiberty-dev libunwind-dev"
    for_tests="libcunit1-dev python3-pytest python3-hypothesis $zstandard zstd g++ lld $perf
        strace"

    case "$(uname -s)$(os_release 'ID|ID_LIKE')" in
    Darwin*)
        manager=brew
        for_rep="autoconf automake pkgconf zstd" for_rec='' for_tests=cunit
        ;;
    *" debian "* | *" ubuntu "*) manager=apt-get ;;
    *" fedora "* | *" rhel "*)
        manager=dnf
        for_rep="gcc make autoconf automake gawk diffutils pkgconf-pkg-config libzstd-devel
            zlib-devel"
        for_rec="clang bpftool libbpf-devel elfutils-libelf-devel xz-devel binutils-devel
            libunwind-devel"
        for_tests="CUnit-devel zstd gcc-c++ lld perf strace"
        # RHEL 9's own Python is too old for the tests.
        is_rhel || for_tests="$for_tests python3-pytest python3-hypothesis python3-zstandard"
        ;;
    esac
}

is_rhel() {
    os_release 'ID|ID_LIKE|PLATFORM_ID' | grep -Eq ' (rhel|platform:el[0-9]+) '
}

is_installed() {
    case $manager in
    apt-get) dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed' ;;
    # Fedora's zlib-devel, for one, is a name that another package provides.
    dnf) rpm -q --whatprovides "$1" >/dev/null 2>&1 ;;
    brew) brew list --versions "$1" >/dev/null 2>&1 ;;
    esac
}

install_with_apt() {
    # One unreachable repository must not stop an install from the others.
    $as_root apt-get update -qq || true
    $as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

install_with_dnf() {
    # RHEL and its rebuilds keep libbpf's headers in a repository that is off, under several names.
    builder=$($as_root dnf -q repolist --all | cut -d ' ' -f 1 |
        grep -Ex 'crb|ol[0-9]+_codeready_builder|codeready-builder-for-rhel-.*-rpms' |
        grep -Ev -e '-(debug|source|eus)-' | head -n 1)
    $as_root dnf install -y -q ${builder:+"--enablerepo=$builder"} "$@" >/dev/null && return
    if is_rhel; then
        say "rec needs libbpf-devel from the CodeReady Builder repository, and libunwind-devel" \
            "from EPEL. Add those (on a rebuild of RHEL: dnf install epel-release)," \
            "or pass --disable-rec"
    fi
    return 1
}

# Sets missing to those that it installed.
install_packages() {
    missing=
    if [ -z "$manager" ] || ! command -v "$manager" >/dev/null; then
        say "nothing is installed without ${manager:-apt-get, dnf or brew}. What is needed:" "$@"
        return
    fi
    for package; do
        is_installed "$package" || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0

    as_root=
    [ "$manager" = brew ] || [ "$(id -u)" -eq 0 ] || as_root=sudo
    if [ -n "$as_root" ] && ! command -v sudo >/dev/null; then
        say "packages are missing. As root, run: $manager install$missing"
        exit 1
    fi
    say "installing$missing"
    # shellcheck disable=SC2086
    case $manager in
    apt-get) install_with_apt $missing ;;
    dnf) install_with_dnf $missing ;;
    brew) brew install --quiet $missing ;;
    esac
}
