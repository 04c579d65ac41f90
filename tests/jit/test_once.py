"""Tests that lazy values are built once, and that no thread, signal or fork deadlocks on their lock."""

import multiprocessing
import pickle
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import vecatari
from vecatari.jit.fingerprint import compute_fingerprint
from vecatari.jit.once import BUILD_LOCK, build_once, lazy_attribute

TIMEOUT_SECONDS = 30
THREAD_COUNT = 8


class Value:
    pass


@build_once
def get_value(key):
    return Value()


def run_in_threads(function):
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return [future.result() for future in [pool.submit(function) for _ in range(THREAD_COUNT)]]


def test_concurrent_threads_share_one_build():
    keys = []

    @build_once
    def build_slowly(key):
        keys.append(key)
        time.sleep(0.05)
        return Value()

    assert len(set(run_in_threads(lambda: build_slowly("a")))) == 1
    assert build_slowly("b") is not build_slowly("a") and keys == ["a", "b"]


def test_concurrent_threads_share_one_attribute():
    barrier = threading.Barrier(THREAD_COUNT, timeout=TIMEOUT_SECONDS)

    class Owner:
        @lazy_attribute
        def value(self):
            barrier.wait()
            return Value()

    owner = Owner()
    assert set(run_in_threads(lambda: owner.value)) == {owner.value}


def test_a_built_value_needs_no_lock():
    expected = get_value("built")
    with ThreadPoolExecutor(1) as pool, BUILD_LOCK:
        assert pool.submit(get_value, "built").result(TIMEOUT_SECONDS) is expected


def test_another_thread_can_repeat_an_interrupted_build():
    @build_once
    def build_unless_main_thread():
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        return Value()

    with pytest.raises(KeyboardInterrupt):
        build_unless_main_thread()
    assert set(run_in_threads(build_unless_main_thread)) == {build_unless_main_thread()}


def test_a_nested_call_yields_one_value_and_frees_neither_result():
    references, nested_values = [], []

    @build_once
    def build_reentrantly():
        references.append(weakref.ref(value := Value()))
        if len(references) == 1:
            nested_values.append(build_reentrantly())
        return value

    assert [build_reentrantly()] == nested_values
    assert len(references) == 2 and all(reference() for reference in references)


def build_in_child():
    get_value("forked")
    llvm.parse_assembly("")


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_child_can_build_after_a_fork_during_a_build():
    started, forked = threading.Event(), threading.Event()

    @build_once
    def call_llvm_until_forked():
        started.set()
        with llvm.ffi.lib._lock:
            time.sleep(0.2)
        assert forked.wait(TIMEOUT_SECONDS)

    child = multiprocessing.get_context("fork").Process(target=build_in_child)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call_llvm_until_forked)
        assert started.wait(TIMEOUT_SECONDS)
        child.start()
        forked.set()
        future.result()
    child.join(TIMEOUT_SECONDS)
    child.kill()
    assert child.exitcode == 0


def test_keyword_arguments_are_rejected():
    with pytest.raises(TypeError, match=r"get_value takes only positional arguments, found \['key'\]"):
        get_value(key=1)


def test_a_decorated_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(get_value)) is get_value


@pytest.mark.parametrize("decorate", [build_once, lazy_attribute])
def test_the_fingerprint_depends_on_the_function(decorate):
    first, same, different = (compute_fingerprint(decorate(item)) for item in (lambda: 1, lambda: 1, lambda: 2))
    assert first == same != different


def test_the_fingerprint_excludes_the_results():
    expected = compute_fingerprint(get_value)
    get_value("fingerprinted")
    assert compute_fingerprint(get_value) == expected


@pytest.mark.parametrize("package", ["jit", "engines", "games", "hardware", "backends", "env"])
def test_no_loader_uses_a_cache_that_threads_can_race_on(package):
    paths = (Path(vecatari.__file__).parent / package).rglob("*.py")
    assert [path for path in paths if "@functools.cache" in path.read_text(encoding="utf-8")] == []
