"""Fixtures that every test folder shares."""

import signal

import pytest

from support.trace import Trace

pytest_plugins = ["guest.marks", "support.disturbance", "support.page", "support.skips"]


def pytest_configure():
    """Under nohup, children would ignore SIGHUP too. A handler, unlike that, is not inherited."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture
def trace(tmp_path):
    """An empty synthetic trace, to fill and then write()."""
    return Trace(tmp_path / "trace.sched")
