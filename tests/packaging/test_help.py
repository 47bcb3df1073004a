"""Manual pages and completions are made from --help, so each must know all that it lists."""

import os
import pty
import re
import select

import pytest

from guest.packages import require
from support.live import background
from support.programs import BUILD, REC, REP, SOURCE, run

PROGRAMS = [path for path in (REC, REP) if path.exists()]
ON_PATH = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}


def options_in(text):
    return set(re.findall(r"(?m)^  (?:-\w, |    )(--[\w-]+)", text))


def completion_script(shell):
    script = (SOURCE / "packaging" / f"completion.{shell}").read_text()
    return script.replace("@PROGRAMS@", "rec rep")


def bash_completes(line):
    call = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _schedrec "$1" "${@: -1}" "${@: -2:1}"'
    script = f'{completion_script("bash")}\n{call}; echo "${{COMPREPLY[@]}}"'
    return set(run("bash", "-c", script, "bash", *line.split(" "), env=ON_PATH).stdout.split())


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_manual_page_has_every_command_and_option(program):
    groff = require("groff", "groff-base")
    page = run(groff, "-man", "-ww", "-Tascii", "-P-cbou", BUILD / f"{program.name}.1")
    assert page.stderr == ""
    overview = run(program, "--help").stdout
    commands = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", overview)
    assert ("why" in commands) == (program == REP)
    for command in commands:
        assert f"rep {command} " in page.stdout
    helps = [overview, *(run(program, command, "--help").stdout for command in commands)]
    assert set() < options_in("".join(helps)) <= set(re.findall(r"--[\w-]+", page.stdout))


@pytest.mark.parametrize("awk", ["mawk", "original-awk"])
def test_other_awks_make_the_same_page(awk, tmp_path):
    """macOS's awk is the one that Debian calls original-awk."""
    (tmp_path / "awk").symlink_to(require(awk, awk))
    make_page = ("sh", SOURCE / "packaging/man.sh", REP, "say why a thread was late", "rec")
    page = run(*make_page, env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert (page.stdout, page.stderr) == ((BUILD / "rep.1").read_text(), "")


def test_bash_completes_commands_options_and_choices():
    assert bash_completes("rep l") == {"latency", "locks"}
    assert bash_completes("rep why a.sched --") == options_in(run(REP, "why", "--help").stdout)
    assert bash_completes("rep export --format p") == {"perfetto", "pprof"}
    assert bash_completes("rep latency --from ") == set()
    if REC in PROGRAMS:
        assert bash_completes("rec --no-s") == {"--no-stacks"}


def test_zsh_completes_commands_options_and_choices(tmp_path):
    (tmp_path / "_rep").write_text(completion_script("zsh"))
    typed = f"fpath=({tmp_path} $fpath); autoload compinit; compinit -u -D\n"
    # Control-A, then "echo", shows the completed line in place of running it.
    typed += "bindkey -e\nrep expo\t--form\tperf\t\x01echo got \nexit\n"
    terminal, inside = pty.openpty()
    streams = {"stdin": inside, "stdout": inside, "stderr": inside}
    with background(require("zsh", "zsh"), "-f", env=ON_PATH, start_new_session=True, **streams):
        os.write(terminal, typed.encode())
        shown = b""
        while not re.search(rb"\ngot .*\n", shown) and select.select([terminal], [], [], 60)[0]:
            shown += os.read(terminal, 4096)
    os.close(terminal)
    os.close(inside)
    assert b"\ngot rep export --format perfetto\r\n" in shown
