"""Runs a program on a pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios

from support.programs import REP


def on_terminal(*arguments, width=80, status=0, program=REP, **environment):
    """What appears on the terminal, from both streams. It has no colour unless TERM is given."""
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
    kept = {k: v for k, v in os.environ.items() if k not in ("TERM", "NO_COLOR", "COLUMNS")}
    command = [str(word) for word in (program, *arguments)]
    output = b""
    with subprocess.Popen(
        command, stdin=its, stdout=its, stderr=its, env=kept | environment
    ) as job:
        os.close(its)
        with contextlib.suppress(OSError):  # Linux reports the end as EIO.
            while block := os.read(ours, 65536):
                output += block
    os.close(ours)
    assert job.returncode == status, output
    return output.decode().replace("\r\n", "\n")
