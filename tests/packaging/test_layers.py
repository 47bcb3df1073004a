"""The source keeps to the layers of docs/architecture.md."""

import re
from collections import defaultdict

import pytest

from support.programs import SOURCE

# What each top folder may include, besides itself.
USES = {
    "base": set(),
    "format": {"base"},
    "sites": {"base", "format"},
    "symbols": {"base", "format"},
    "report": {"base", "format", "sites", "symbols"},
    "record": {"base", "format", "sites", "symbols", "bpf"},
}


def sources(*tops):
    paths = (path for top in tops for path in (SOURCE / top).rglob("*.[ch]"))
    return {path.relative_to(SOURCE).as_posix(): path.read_text() for path in paths}


def includes(*tops):
    """Pairs of the including and the included file, each split into its parts."""
    return [
        (name.split("/"), included.split("/"))
        for name, text in sources(*tops).items()
        for included in re.findall(r'(?m)^#include "(.+/.+)"', text)
    ]


def layers_of(top):
    """The height of each folder. Those in one row of the table may use each other."""
    table = (SOURCE / "docs/architecture.md").read_text().split(f"| Folder in `{top}/` |")[1]
    rows = re.findall(r"(?m)^\| (`.*?) \|", table.split("\n\n")[0])
    return {name: i for i, row in enumerate(rows) for name in re.findall(r"`(\w+)/`", row)}


def test_top_folders_use_only_what_they_should():
    assert [(a, b) for a, b in includes(*USES) if b[0] not in USES[a[0]] | {a[0]}] == []


@pytest.mark.parametrize("top", ["record", "report"])
def test_the_manual_lists_every_folder(top):
    folders = {name.split("/")[1] for name in sources(top) if name.count("/") > 1}
    assert set(layers_of(top)) == folders


@pytest.mark.parametrize("top", ["record", "report"])
def test_no_folder_includes_a_higher_one(top):
    layers = layers_of(top)

    def height(parts):
        return layers[parts[1]] if len(parts) > 2 else len(layers)

    inner = [(a, b) for a, b in includes(top) if b[0] == top]
    assert inner
    assert [(a, b) for a, b in inner if height(b) > height(a)] == []


def test_no_tag_means_two_things():
    places = defaultdict(list)
    for name, text in sources("bpf", *USES).items():
        for tag in re.findall(r"\b(?:struct|enum|union) (sr_\w+) \{", text):
            places[tag].append(name)
    assert places["sr_event"] == ["format/event.h"]
    assert {tag: names for tag, names in places.items() if len(names) > 1} == {}
