"""Tests the plugin that divides the suite between CI's two environments."""

import pytest

PLUGIN_OPTIONS = ("-p", "tests.support.ci_skips", "-p", "no:cacheprovider")


@pytest.mark.parametrize("forbids_skips", [False, True])
@pytest.mark.parametrize(
    ("source", "strict_outcome"),
    [
        ("def test_case(): pytest.importorskip('missing_extra')", "failed"),
        ("pytest.importorskip('missing_extra')", "errors"),
        ("@pytest.fixture\ndef namespace(): pytest.skip('no unshare')\ndef test_case(namespace): pass", "errors"),
        ("def test_case(): pytest.skip('the recordings are absent')", "skipped"),
        ("@pytest.mark.skipif(True, reason='needs macOS')\ndef test_case(): pass", "skipped"),
    ],
    ids=["test", "module", "fixture", "allowed reason", "platform"],
)
def test_a_missing_dependency_fails_only_with_forbid_skips(pytester, source, strict_outcome, forbids_skips):
    pytester.makepyfile(f"import pytest\n{source}")
    result = pytester.runpytest_inprocess(*PLUGIN_OPTIONS, *["--forbid-skips"] * forbids_skips)
    result.assert_outcomes(**{strict_outcome if forbids_skips else "skipped": 1})


def test_the_second_run_has_the_tests_that_need_the_extra(pytester):
    pytester.makepyfile(
        test_module="import pytest\npytest.importorskip('extra')\ndef test_in_skipped_module(): pass",
        test_cases="""
            import pytest
            def test_plain(): pass
            def test_skipped(): pytest.importorskip("extra")
            @pytest.mark.extended_by_extras
            def test_extended(): pass
        """,
    )
    pytester.runpytest_inprocess(*PLUGIN_OPTIONS, "--record-passed=passed").assert_outcomes(passed=2, skipped=2)
    pytester.makepyfile(extra="")
    result = pytester.runpytest_inprocess(*PLUGIN_OPTIONS, "--deselect-passed=passed", "--forbid-skips")
    result.assert_outcomes(passed=3, deselected=1)
