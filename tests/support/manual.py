"""The commands that the manual shows, and a shell to run them in."""

import os
import re
import shlex
import textwrap

from support.programs import BUILD, SOURCE, rep, run

PAGES = [
    SOURCE / "README.md",
    *sorted(SOURCE.glob("docs/*.md")),
    *sorted(SOURCE.glob("spec/**/*.md")),
]
# Its commands need each other and a server, so tests/live/test_tutorial.py runs them as one script.
TUTORIAL = SOURCE / "docs/tutorial.md"
REFERENCE = [page for page in PAGES if page != TUTORIAL]


def blocks_in(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands_in(page, program):
    """The lines of its code blocks that start with the program, or pipe echo's text into it."""
    code = "".join(page.read_text().split("```")[1::2])
    return re.findall(rf"(?m)^ *(?:\$ )?((?:sudo |echo .*\| )?{program}(?: .*)?)$", code)


def _wrap(line):
    """Sentences only: the columns of a table or a tree are two spaces apart. A number keeps
    its unit."""
    indent = "    " if re.match(r" ?\d+\. ", line) else ""
    if "  " in line.strip():
        return line
    line = re.sub(r"(?<=\d) (?=[num]?s\b)|(?<=pid) ", "\0", line)
    line = textwrap.fill(line, 110, subsequent_indent=indent, break_on_hyphens=False)
    return line.replace("\0", " ")


def with_todays_output(page):
    """The page's text, with what rep prints under the command of each `console` block."""

    def block(match):
        lines = rep(*shlex.split(match[1]), cwd=SOURCE).stdout.splitlines()
        return "\n".join(["```console", f"$ rep {match[1]}", *map(_wrap, lines), "```"])

    return re.sub(r"(?ms)^```console\n\$ rep (.*?)\n.*?^```", block, page.read_text())


def update_examples():
    for page in REFERENCE:
        page.write_text(with_todays_output(page))


def run_line(line, replacements, folder):
    """`replacements` turns what belongs to the manual's story into what the test has."""
    for told, here in replacements.items():
        line = re.sub(told, str(here), line)
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    return run("bash", "-o", "pipefail", "-c", line, cwd=folder, env=environment)


if __name__ == "__main__":
    update_examples()
