"""Runs the tests that can start Ray in a second pytest process without network access."""

import importlib.util
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.offline_runner import run_offline


def assert_all_tests_ran(junit_report, files):
    """pytest also exits with 0 when tests are skipped, or when one of `files` has none."""
    cases = list(ElementTree.parse(junit_report).iter("testcase"))
    skipped = [case.get("name") for case in cases if case.find("skipped") is not None]
    assert not skipped, f"skipped: {skipped}"
    modules = {case.get("classname").rpartition(".")[2] for case in cases}
    assert modules == {file.stem for file in files}, f"only these modules ran tests: {modules}"


def test_shards_and_rllib_on_a_cluster_of_two_nodes(tmp_path, longer):
    if longer == 1:
        pytest.skip("runs with --longer")
    has_rllib = all(map(importlib.util.find_spec, ["torch", "tree"]))
    files = sorted(Path(__file__).with_name("cluster").glob("check_*.py"))
    files = [file for file in files if has_rllib or file.stem != "check_rllib"]
    report = tmp_path / "report.xml"
    run_offline(["-m", "pytest", "-v", "-rs", "--durations=8", "-p", "no:cacheprovider", "--junitxml", report, *files])
    assert_all_tests_ran(report, files)
    if not has_rllib:
        pytest.skip("ran all but check_rllib.py, which needs the extra 'rllib'")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import pytest\ndef test_skipped(): pytest.skip()", "skipped"),
        ("import pytest\npytest.skip(allow_module_level=True)", "skipped"),
        ("", "only these modules"),
    ],
    ids=["skipped test", "skipped module", "no tests"],
)
def test_an_inner_run_that_omits_tests_is_a_failure(pytester, source, message):
    complete_file = pytester.makepyfile(check_complete="def test_passes(): pass")
    files = [complete_file, pytester.makepyfile(check_incomplete=source)]
    assert pytester.runpytest_inprocess("--junitxml=report.xml", *files).ret == 0
    with pytest.raises(AssertionError, match=message):
        assert_all_tests_ran("report.xml", files)
