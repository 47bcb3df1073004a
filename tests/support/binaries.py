"""Builds small programs whose call chains are known, and reads their stacks from a trace."""

import shutil

import pytest

from support.programs import rep_lines, run

CHAIN = ["inner", "middle", "outer", "main"]

# Sleeps for argv[1] microseconds, or else until its input ends. -DP=x puts x before each name.
CHAIN_SOURCE = r"""
#include <stdlib.h>
#include <unistd.h>
#ifndef P
#define P
#endif
#ifndef MIDDLE
#define MIDDLE
#endif
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define FRAME(name) __attribute__((noinline)) void JOIN(P, name)(int us)
#define CALL(name) JOIN(P, name)(us); __asm__ volatile("" ::: "memory")
FRAME(inner) { char byte; us = us ? usleep(us) : read(0, &byte, 1); __asm__ volatile(""::"r"(us)); }
MIDDLE FRAME(middle) { CALL(inner); }
FRAME(outer) { CALL(middle); }
#ifdef LIBRARY_US
void enter(void) { int us = LIBRARY_US; CALL(outer); }
#else
int main(int argc, char **argv) { int us = argc > 1 ? atoi(argv[1]) : 0; CALL(outer); return 0; }
#endif
"""


def tool(name, *arguments, **options):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return run(name, *arguments, **options)


def build(path, *flags, source=CHAIN_SOURCE, language="c"):
    compiler = {"c": "cc", "c++": "c++"}[language]
    flags = ["-O2", "-fomit-frame-pointer", "-Wl,--build-id", *flags]
    tool(compiler, "-x", language, "-", "-o", path, *flags, input=source)
    return path


def strip(path):
    """Strips a binary, and returns its debug file."""
    debug = path.with_name(f"{path.name}.debug")
    tool("objcopy", "--only-keep-debug", path, debug)
    tool("strip", path)
    return debug


def make_command(folder, count):
    """A build that starts five processes for each of `count` programs."""
    (folder / "a.c").write_text("#include <stdio.h>\nint main(void) { return puts(__FILE__); }\n")
    (folder / "Makefile").write_text("%.out: a.c\n\t@cc -O2 a.c -o $@\n")
    tool("cc", "--version")
    tool("make", "--version")
    return ["make", "-sC", folder, "-j4", *(f"{i}.out" for i in range(count))]


def prefixed(prefix, names=CHAIN):
    return [name if name == "main" else prefix + name for name in names]


def contains(stack, chain):
    return any(stack[at : at + len(chain)] == chain for at in range(len(stack)))


def events_of(path, types, name):
    return rep_lines("dump", path, "--stacks", "--type", types, "--name", name)


def sleeps_of(path, name, kernel_function="do_nanosleep"):
    """The switch-outs of the threads of this name, in order, as they go to sleep in a function."""
    return [
        event
        for event in events_of(path, "switch", name)
        if event["prev_name"] == name
        and event["state"] == "S"
        and "preempt" not in event["flags"]
        and kernel_function in (event["kernel_stack"] or [])
    ]
