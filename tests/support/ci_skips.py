"""A pytest plugin that turns skips into failures when the environment variable `CI` is set.

CI installs every extra and can create a network namespace, so a skip there means that the run lost coverage.
"""

import os
import re

import pytest

# CI does not have the play-through recordings, and does not pass `--longer`.
_ALLOWED_SKIP_REASONS = re.compile("recordings|--longer")


def _fail_if_skipped(report):
    if not (os.environ.get("CI") and report.skipped) or hasattr(report, "wasxfail"):
        return
    _, _, reason = report.longrepr
    if not _ALLOWED_SKIP_REASONS.search(reason):
        report.outcome, report.longrepr = "failed", f"this skip is not allowed when CI is set: {reason}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    """Exempts `skipif` marks, which state platform requirements."""
    report = yield
    if not (report.when == "setup" and item.get_closest_marker("skipif")):
        _fail_if_skipped(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _fail_if_skipped(report)
    return report
