"""configure finds what other systems keep elsewhere, and refuses what make could not build with."""

import os
import re

import pytest

from support.programs import REC, SOURCE, run

pytestmark = [
    pytest.mark.skipif(not REC.exists(), reason="rec was not built"),
    pytest.mark.skipif("SCHEDREC_SANITIZED" in os.environ, reason="no sanitizer is at work here"),
]


def failing_program(folder, name):
    """As Ubuntu's bpftool is without the running kernel's tools, or a clang without BPF."""
    (folder / name).write_text("#!/bin/sh\nexit 2\n")
    (folder / name).chmod(0o755)
    return folder / name


def configure(folder, *arguments, status=0):
    if (SOURCE / "config.status").exists():
        pytest.skip("the sources are configured in place, which rules out a second build")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    options = {"cwd": folder, "env": inherited | {"PATH": f"{folder}:{os.environ['PATH']}"}}
    quick = ("--quiet", "--disable-dependency-tracking", "PYTHON=python3")
    result = run(SOURCE / "configure", *quick, *arguments, status=status, **options)
    return result, options


def test_broken_tools_are_passed_over_and_fedoras_header_is_found(tmp_path):
    for name in ("clang", "bpftool"):
        failing_program(tmp_path, name)
    as_on_fedora = ("ac_cv_header_libiberty_demangle_h=no", "CPPFLAGS=-I/usr/include/libiberty")
    _, options = configure(tmp_path, *as_on_fedora)
    assert "#define HAVE_DEMANGLE_H 1" in (tmp_path / "config.h").read_text()
    run("make", "symbols/libsymbols_a-demangle.o", **options)
    chosen = re.findall(r"(?m)^(?:CLANG|BPFTOOL) = (.*)", (tmp_path / "Makefile").read_text())
    assert [run(program, "--version").returncode for program in chosen] == [0, 0]


@pytest.mark.parametrize("name", ["clang", "bpftool"])
def test_a_broken_tool_that_is_asked_for_is_refused(name, tmp_path):
    result, _ = configure(tmp_path, f"{name.upper()}={failing_program(tmp_path, name)}", status=1)
    assert re.search(f"rec needs (a )?{name}.*--disable-rec", result.stderr)
