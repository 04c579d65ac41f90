"""Tests the plugin that forbids skips in CI."""

import pytest


@pytest.mark.parametrize("is_ci", [False, True])
@pytest.mark.parametrize(
    ("source", "ci_outcome"),
    [
        ("def test_case(): pytest.importorskip('missing_extra')", "failed"),
        ("pytest.importorskip('missing_extra')", "errors"),
        ("@pytest.fixture\ndef namespace(): pytest.skip('no unshare')\ndef test_case(namespace): pass", "errors"),
        ("def test_case(): pytest.skip('the recordings are absent')", "skipped"),
        ("@pytest.mark.skipif(True, reason='needs macOS')\ndef test_case(): pass", "skipped"),
    ],
    ids=["test", "module", "fixture", "allowed reason", "platform"],
)
def test_a_missing_dependency_fails_only_in_ci(pytester, monkeypatch, source, ci_outcome, is_ci):
    monkeypatch.setenv("CI", "true" if is_ci else "")
    pytester.makepyfile(f"import pytest\n{source}")
    result = pytester.runpytest_inprocess("-p", "tests.support.ci_skips", "-p", "no:cacheprovider")
    result.assert_outcomes(**{ci_outcome if is_ci else "skipped": 1})
