"""A trace's findings, as `rep summary --json` gives them."""

from support.programs import rep_json


def findings(path, *options):
    return rep_json("summary", path, *options)["findings"]


def only(path, kind, *options):
    found = findings(path, *options)
    assert [finding["kind"] for finding in found] == [kind], [f["text"] for f in found]
    return found[0]


def who(finding):
    culprit = finding["culprit"]
    return culprit and culprit["name"], [(v["name"], v["threads"]) for v in finding["victims"]]
