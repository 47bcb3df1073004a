"""Other projects' programs, which read what rep exports. A test skips if its reader is absent."""

import ast
import re
import shutil
from pathlib import Path

import pytest

from support.programs import run

HERE = Path(__file__).parent


def need(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def pprof(profile, *options):
    return run(need("go"), "tool", "pprof", *options, profile).stdout


def pprof_rows(profile, *options):
    """For each function, its own and its cumulative nanoseconds."""
    output = pprof(profile, "-top", "-unit=ns", "-nodefraction=0", "-nodecount=100000", *options)
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)$", output, re.M)
    return {name: (int(own), int(cumulative)) for own, cumulative, name in rows}


class Message(dict):
    """Each field's values, as a list. An attribute is a field's only value, or None."""

    def __missing__(self, key):
        return []

    def __getattr__(self, key):
        assert len(self[key]) <= 1, key
        return self[key][0] if self[key] else None


def perfetto_packets(path):
    """Decodes with protoc, and fails on any field that the schema lacks."""
    with Path(path).open("rb") as file:
        decoded = run(need("protoc"), "--decode=Trace", f"-I{HERE}", "perfetto.proto", stdin=file)
    assert decoded.stderr == ""
    open_messages = [Message()]
    for line in map(str.strip, decoded.stdout.splitlines()):
        assert not line[0].isdigit(), f"an unknown field: {line}"
        key, _, text = line.partition(": ")
        if line == "}":
            open_messages.pop()
        elif not text:
            open_messages.append(Message())
            open_messages[-2].setdefault(key.removesuffix(" {"), []).append(open_messages[-1])
        elif text.startswith('"'):
            raw = ast.literal_eval("b" + text)
            open_messages[-1].setdefault(key, []).append(raw.decode(errors="surrogateescape"))
        else:
            open_messages[-1].setdefault(key, []).append(text == "true" or int(text))
    return open_messages[0]["packet"]
