"""Fixtures and settings that all tests share."""

import contextlib
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import vecatari
from tests.support.guarded_outputs import guard_outputs
from vecatari.engines.registry import get_ale_unavailable_reason
from vecatari.jit.pointers import are_guards_intact

pytest_plugins = ["pytester", "tests.support.ci_skips", "tests.support.grayscale_skips", "tests.support.opencv_skips"]
pytest.register_assert_rewrite("tests.support.partial_batches", "tests.support.signals")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--longer", type=int, default=1, metavar="N", help="run the sweeps against ALE N times as long")
    parser.addoption("--write-states", type=Path, metavar="DIRECTORY", help="save states for another platform")
    parser.addoption("--read-states", type=Path, metavar="DIRECTORY", help="load the states of another platform")


def pytest_configure():
    # A shell's background job ignores SIGINT, and the processes that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setenv("VECATARI_TRANSLATE", "0")


@pytest.fixture
def translated(monkeypatch):
    monkeypatch.setenv("VECATARI_TRANSLATE", "1")


@pytest.fixture(params=["interpreted", "translated"])
def cpu(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def longer(request):
    return request.config.getoption("--longer")


_ALE_UNAVAILABLE_REASON = get_ale_unavailable_reason()
_requires_ale = pytest.mark.skipif(_ALE_UNAVAILABLE_REASON is not None, reason=str(_ALE_UNAVAILABLE_REASON))


@pytest.fixture(params=[pytest.param("ale", marks=_requires_ale), "native"])
def engine(request):
    return request.param


@pytest.fixture
def closing():
    """A function that returns its argument, and closes it at the end of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda envs: stack.enter_context(contextlib.closing(envs))


@pytest.fixture
def make(engine, closing):
    """`vecatari.make` on each engine. The envs are closed at the end of the test."""
    return lambda *arguments, **options: closing(vecatari.make(*arguments, engine=engine, **options))


@pytest.fixture(autouse=True, scope="session")
def _guarded_outputs():
    with pytest.MonkeyPatch.context() as monkeypatch:
        guard_outputs(monkeypatch)
        yield


@pytest.fixture(autouse=True)
def _guard_bytes():
    yield
    assert are_guards_intact(), "a kernel wrote outside its buffer"


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.set_num_threads(1)
    module.manual_seed(0)
    return module


@pytest.fixture
def replace_failed_jax_token():
    """Runs a program after the test, since JAX raises the error of a thread's last program again at exit."""
    jax = pytest.importorskip("jax")
    yield
    jax.jit(lambda: jax.debug.callback(lambda: None))()
