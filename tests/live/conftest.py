"""Tests here record the real kernel, and skip where that is not allowed."""

import pytest

from support.live import why_not_traceable


@pytest.fixture(scope="session", autouse=True)
def right_to_trace():
    if reason := why_not_traceable():
        pytest.skip(reason)


@pytest.fixture
def path(tmp_path):
    """Where a test's recording goes."""
    return tmp_path / "trace.sched"
