"""The manual's commands and links are true."""

import re
import shlex

import pytest

from support.programs import SOURCE, rep

PAGES = [
    SOURCE / "README.md",
    *sorted(SOURCE.glob("docs/*.md")),
    *sorted(SOURCE.glob("spec/**/*.md")),
]


def commands_in(page):
    """The arguments of each rep command that starts a line."""
    lines = re.findall(r"(?m)^ *(?:\$ )?rep (.*)", "".join(page.read_text().split("```")[1::2]))
    return [shlex.split(re.split(r" [>|]", line)[0], comments=True) for line in lines]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_shows_what_rep_prints():
    command, output = re.search(
        r"(?s)```console\n\$ rep (.*?)\n(.*?)```", PAGES[0].read_text()
    ).groups()
    assert rep(*command.split(), cwd=SOURCE).stdout.split() == output.split()


def test_every_command_parses_and_those_on_the_sample_run():
    commands = [words for page in PAGES for words in commands_in(page)]
    assert len(commands) > 20
    for words in commands:
        # Options are checked up to --help, which then stops the command.
        stop = [] if "samples/chain.sched" in words else ["--help"]
        assert rep(*words, *stop, cwd=SOURCE).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(SOURCE)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), anchor
