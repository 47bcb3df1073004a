"""A pytest plugin. With --strict-skips, as in CI, a test that skips fails, unless its reason is one
that installing a program or running as root would not remove."""

import re

import pytest

EXCUSES = re.compile(
    "|".join(
        (
            r"this (kernel|file system) ",
            r"sanitizer",
            r"needs the fuzz targets",  # The sanitized run has them.
            r"changes the whole machine",
            r"x86-64 assembly|its vdso has no unwind table",
        )
    )
)


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail a test that should have run")


def _judge(config, report):
    if config.getoption("strict_skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not EXCUSES.search(reason):
            report.outcome = "failed"
            report.longrepr = f"--strict-skips: this must run here. {reason}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    _judge(item.config, (yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    _judge(collector.config, (yield).get_result())
