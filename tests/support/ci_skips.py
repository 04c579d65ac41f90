"""A pytest plugin that divides the suite between two environments, and fails on any skip that remains.

CI runs the suite in the README's environment with `--record-passed`. It then installs every extra, and runs the
remaining tests with `--deselect-passed` and `--forbid-skips`.
"""

import re
from pathlib import Path

import pytest

# CI does not have the play-through recordings, and does not pass `--longer`.
_ALLOWED_SKIP_REASONS = re.compile("recordings|--longer")


def pytest_addoption(parser):
    parser.addoption("--record-passed", type=Path, metavar="FILE", help="write the ids of the tests that pass")
    parser.addoption("--deselect-passed", type=Path, metavar="FILE", help="deselect the ids of --record-passed")
    parser.addoption("--forbid-skips", action="store_true", help="fail a test that skips for a missing dependency")


def pytest_configure(config):
    config.addinivalue_line("markers", "extended_by_extras: checks more with extras, so --deselect-passed keeps it")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--record-passed"):
        node_ids = [report.nodeid for report in terminalreporter.stats.get("passed", [])]
        path.write_text("\n".join(node_ids), encoding="utf-8")


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("--deselect-passed"):
        passed_ids = set(path.read_text(encoding="utf-8").splitlines())
        deselected = {item for item in items if item.nodeid in passed_ids and "extended_by_extras" not in item.keywords}
        config.hook.pytest_deselected(items=list(deselected))
        items[:] = [item for item in items if item not in deselected]


def _fail_if_skipped(report, config):
    if not (config.getoption("--forbid-skips") and report.skipped) or hasattr(report, "wasxfail"):
        return
    _, _, reason = report.longrepr
    if not _ALLOWED_SKIP_REASONS.search(reason):
        report.outcome, report.longrepr = "failed", f"--forbid-skips does not allow this skip: {reason}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    """Exempts `skipif` marks, which state platform requirements."""
    report = yield
    if not (report.when == "setup" and item.get_closest_marker("skipif")):
        _fail_if_skipped(report, item.config)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    _fail_if_skipped(report, collector.config)
    return report
