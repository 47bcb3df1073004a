"""The sleeps that the replay gives an object, by way of tests/tools/intervals."""

from collections import namedtuple

from support.programs import BUILD, run
from support.spec_reader import OBJECT_FLAGS

Sleep = namedtuple("Sleep", "start_ns end_ns tid holder released_ns released kind flags words")


def _sleep(line):
    *numbers, kind, bits, words = line.split(" ", 9)[1:]
    flags = {name for bit, name in enumerate(OBJECT_FLAGS.split()) if int(bits) >> bit & 1}
    return Sleep(*map(int, numbers), kind, flags, words)


def sleeps(path, from_ns=0):
    lines = run(BUILD / "tests/tools/intervals", path, from_ns).stdout.split("\n")
    return sorted(_sleep(line) for line in lines if line.startswith("object "))
