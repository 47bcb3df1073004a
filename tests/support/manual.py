"""The commands that the manual shows, and a shell to run them in."""

import os
import re

from support.programs import BUILD, SOURCE, run

PAGES = [
    SOURCE / "README.md",
    *sorted(SOURCE.glob("docs/*.md")),
    *sorted(SOURCE.glob("spec/**/*.md")),
]


def commands_in(page, program):
    """The lines of its code blocks that start with the program, or pipe echo's text into it."""
    code = "".join(page.read_text().split("```")[1::2])
    return re.findall(rf"(?m)^ *(?:\$ )?((?:sudo |echo .*\| )?{program}(?: .*)?)$", code)


def run_line(line, replacements, folder):
    """`replacements` turns what belongs to the manual's story into what the test has."""
    for told, here in replacements.items():
        line = re.sub(told, str(here), line)
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    return run("bash", "-o", "pipefail", "-c", line, cwd=folder, env=environment)
