"""Fixtures that every test folder shares."""

import pytest

from support.trace import Trace

pytest_plugins = ["guest.marks"]


@pytest.fixture
def trace(tmp_path):
    """An empty synthetic trace, to fill and then write()."""
    return Trace(tmp_path / "trace.sched")
