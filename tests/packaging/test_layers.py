"""The source keeps to the layers of docs/architecture.md."""

import re
from collections import defaultdict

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


def layers_of_rep():
    """From the bottom up."""
    table = (SOURCE / "docs/architecture.md").read_text().split("| Folder in `report/` |")[1]
    return re.findall(r"(?m)^\| `(\w+)/` \|", table.split("\n\n")[0])


def test_top_folders_use_only_what_they_should():
    assert [(a, b) for a, b in includes(*USES) if b[0] not in USES[a[0]] | {a[0]}] == []


def test_the_manual_lists_every_folder_of_rep():
    folders = {name.split("/")[1] for name in sources("report") if name.count("/") > 1}
    assert sorted(layers_of_rep()) == sorted(folders)


def test_no_folder_of_rep_includes_a_higher_one():
    layers = layers_of_rep()

    def height(parts):
        return layers.index(parts[1]) if len(parts) > 2 else len(layers)

    inner = [(a, b) for a, b in includes("report") if b[0] == "report"]
    assert inner
    assert [(a, b) for a, b in inner if height(b) > height(a)] == []


def test_the_output_of_rec_is_in_layers_below_its_session():
    layers = ["host", "output", "flight"]
    inner = [(a, b) for a, b in includes("record") if b[0] == "record"]
    lower = [(a, b) for a, b in inner if a[1] in layers]
    assert lower
    assert [(a, b) for a, b in lower if b[1] not in layers[: layers.index(a[1]) + 1]] == []
    assert [(a, b) for a, b in inner if len(a) > 2 and len(b) == 2] == []


def test_no_tag_means_two_things_in_rep():
    places = defaultdict(list)
    for name, text in sources("base", "format", "sites", "symbols", "report").items():
        for tag in re.findall(r"\b(?:struct|enum|union) (sr_\w+) \{", text):
            places[tag].append(name)
    assert places["sr_event"] == ["format/event.h"]
    assert {tag: names for tag, names in places.items() if len(names) > 1} == {}
