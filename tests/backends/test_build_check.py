"""Tests the known-answer check by injecting faults into a private cache. Each `run_make` starts a new process."""

import os
import subprocess
import sys

import pytest

from tests.backends.known_answers import CASES, compute_answer
from vecatari.backends.cpu import build_check
from vecatari.backends.cpu.known_answers import ANSWERS, get_case_name
from vecatari.engines.ale.engine import AleEngine
from vecatari.engines.native import exports
from vecatari.engines.native.engine import InterpretedEngine, NativeEngine
from vecatari.engines.native.tia import objects
from vecatari.games import GAMES
from vecatari.jit.scheduler import load_or_build

MAKE_PROGRAM = """
for engine in ("auto", "native"):
    try:
        print(vecatari.make("boxing", engine=engine).engine)
    except RuntimeError as error:
        print(error)
"""
DISABLE_POOLING = "vecatari.jit.simd.maximum.__code__ = (lambda left, right: left).__code__"


@pytest.fixture
def private_cache(translated, tmp_path, monkeypatch):
    """A cache directory with correct object files, and no record of a passed check."""
    cases = [(AleEngine, GAMES["pong"], ""), (NativeEngine, GAMES["boxing"], ""), (NativeEngine, GAMES["pong"], "")]
    artifacts = [artifact for case in cases for artifact in build_check._list_artifacts(case)]
    monkeypatch.setenv("VECATARI_CACHE_DIR", str(tmp_path))
    for artifact in artifacts:
        artifact.entry.write(artifact.object_file)
    return tmp_path


def run_make(setup=""):
    """Returns the engine or the error under "auto", the same under "native", and standard error."""
    command = [sys.executable, "-c", f"import vecatari\n{setup}\n{MAKE_PROGRAM}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return *result.stdout.splitlines(), result.stderr


def list_entry_names(directory):
    return {name.rpartition("-")[0] for name in os.listdir(directory)}


@pytest.mark.parametrize("case", [("pong", "rgb"), ("pong", "bilinear"), ("air_raid", "gray"), ("skiing", "gray")])
def test_stored_answers_equal_those_of_gymnasiums_wrappers(case):
    assert ANSWERS[get_case_name(*case)] == compute_answer(*case)


def test_the_native_engine_reproduces_every_stored_answer():
    actual = {
        get_case_name(name, pipeline): build_check.run_case((InterpretedEngine, GAMES[name], pipeline))
        for name, pipeline in CASES
    }
    assert actual == ANSWERS


def test_a_passed_check_is_not_repeated_until_the_console_is_rebuilt(private_cache):
    assert run_make()[:2] == ("native", "native")
    assert run_make("vecatari.backends.cpu.build_check.run_case = None")[:2] == ("native", "native")

    # A playfield table that was truncated to 32 bits.
    console, table = exports.LIBRARY.get_artifact(), objects._PLAYFIELD_CELLS
    assert table.tobytes() in console.object_file
    console.entry.write(console.object_file.replace(table.tobytes(), (table & 0xFFFFFFFF).tobytes()))
    auto_result, native_result, stderr_output = run_make()
    assert auto_result == "ale"
    assert "the native engine is wrong here: pong differs from ALE's stored results" in stderr_output
    assert native_result.startswith("the native engine gives wrong results here: pong differs")
    assert {"console", "interpreter", "episode"} & list_entry_names(private_cache) == {"interpreter", "episode"}


def test_a_wrong_translation_is_rejected_and_removed(private_cache):
    boxing, pong = (load_or_build(NativeEngine.list_build_jobs(GAMES[name])[-1]) for name in ("boxing", "pong"))
    boxing.entry.write(pong.object_file)
    auto_result, native_result, stderr_output = run_make()
    assert auto_result == "ale"
    assert "boxing differs from ALE's stored results in its RAM" in stderr_output
    assert "boxing differs" in native_result
    assert {"boxing", "console"} & list_entry_names(private_cache) == {"console"}


def test_checking_all_engines_rejects_and_removes_a_wrong_translation(private_cache):
    boxing, pong = (load_or_build(NativeEngine.list_build_jobs(GAMES[name])[-1]) for name in ("boxing", "pong"))
    boxing.entry.write(pong.object_file)
    program = "from vecatari.backends.cpu import build_check as check\n"
    program += "check.check_all_engines([check.GAMES['boxing']])"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "RuntimeError: the native engine gives wrong results here: boxing differs" in result.stderr
    assert {"boxing", "console"} & list_entry_names(private_cache) == {"console"}


def test_a_wrong_frame_kernel_is_an_error_under_auto_too(private_cache):
    entries = set(os.listdir(private_cache))
    auto_result, native_result, _ = run_make(DISABLE_POOLING)
    assert auto_result == native_result
    assert auto_result.startswith("the kernels that both engines share give wrong results")
    assert "in its observations" in auto_result
    assert set(os.listdir(private_cache)) <= entries
