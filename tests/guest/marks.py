"""A pytest plugin that gives the marks about guests their meaning."""

import os
from pathlib import Path

import pytest

from guest.packages import UnavailableError

INSIDE_GUEST = os.environ.get("SCHEDREC_GUEST") == "1"
HAS_STEADY_CLOCK = not INSIDE_GUEST or os.environ.get("SCHEDREC_COUNTED_CLOCK") == "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker("guest")
        if INSIDE_GUEST and (item.get_closest_marker("native") or item.get_closest_marker("guest")):
            item.add_marker(pytest.mark.skip("needs a real machine, not an emulated one"))
        if not HAS_STEADY_CLOCK and item.get_closest_marker("timed"):
            item.add_marker(pytest.mark.skip("needs a guest whose clock counts instructions"))
        if not INSIDE_GUEST and item.get_closest_marker("inside_guest"):
            item.add_marker(pytest.mark.skip("changes the whole machine: see make check-guests"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A guest that cannot be had skips its test, with the reason."""
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(UnavailableError):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
