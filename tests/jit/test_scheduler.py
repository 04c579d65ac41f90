"""Tests parallel builds with real child processes and a fake compiler."""

import contextlib
import io
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
import psutil
import pytest

from tests.support import fake_builds
from tests.support.ctrl_c import POPEN_OPTIONS, send_ctrl_c
from tests.support.fake_builds import create_job, list_builds, wait_until
from vecatari.backends.cpu import builds
from vecatari.batch import bindings
from vecatari.jit import cache, compiler_process, scheduler

UNGUARDED_SCRIPT = """
import sys
from tests.support.fake_builds import create_job
from vecatari.jit import scheduler
print("started", flush=True)
scheduler.run_jobs([create_job(sys.argv[1], name, required_build_count=3) for name in "ab"], lambda: 2)
"""


@pytest.fixture
def log_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("VECATARI_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "log").mkdir()
    return tmp_path / "log"


def run_jobs(jobs, process_limit=2):
    scheduler.run_jobs(jobs, lambda: process_limit)
    return [job.artifact.object_file for job in jobs]


def list_builder_pids(log_directory):
    return {pid for _, pid in list_builds(log_directory)}


def test_children_of_a_daemonic_process_build_concurrently_and_exit(log_directory, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('no newline', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    threads = set(threading.enumerate())
    jobs = [create_job(log_directory, name, required_build_count=2) for name in "abc"]
    assert run_jobs(jobs) == [job.entry.read() for job in jobs] == [b"a1", b"b1", b"c1"]
    pids = list_builder_pids(log_directory)
    assert len(pids) == 2 and not any(map(psutil.pid_exists, pids))
    assert set(threading.enumerate()) <= threads
    assert len(os.listdir(cache.get_cache_directory())) == 3


def test_children_receive_dependencies_and_return_results_without_a_writable_cache(log_directory, caplog):
    cache.get_cache_directory().touch()  # A file, since permissions would not stop root.
    assert run_jobs([create_job(log_directory, "game", dependency_name="console")]) == [b"console1game1"]
    assert [name for name, _ in list_builds(log_directory)] == ["console", "game"]
    assert os.getpid() not in list_builder_pids(log_directory)
    assert "cannot cache game" in caplog.text


def test_a_child_with_different_code_builds_nothing(log_directory, monkeypatch):
    monkeypatch.setattr(fake_builds, "SOURCE_VERSION", 2)
    assert run_jobs([create_job(log_directory, "game", dependency_name="console")]) == [b"console2game2"]
    assert list_builder_pids(log_directory) == {os.getpid()}


def test_the_parent_builds_the_job_of_a_child_that_terminates(log_directory):
    jobs = [create_job(log_directory, name, exits_unless_pid=os.getpid()) for name in "abc"]
    assert run_jobs(jobs) == [b"a1", b"b1", b"c1"]


@pytest.mark.parametrize("executable", ["", "missing", "exits", "hangs", "frozen"])
def test_the_parent_builds_if_children_cannot_start(log_directory, monkeypatch, tmp_path, executable):
    for name, command in {"exits": "exit 1", "hangs": "exec sleep 600"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / name).chmod(0o755)
    if executable == "frozen":
        monkeypatch.setattr(sys, "frozen", True, raising=False)
    else:
        monkeypatch.setattr(sys, "executable", executable and str(tmp_path / executable))
        monkeypatch.setattr(compiler_process, "_STARTUP_TIMEOUT_SECONDS", 0.1)
    assert run_jobs([create_job(log_directory, name) for name in "abc"]) == [b"a1", b"b1", b"c1"]
    assert list_builder_pids(log_directory) == {os.getpid()}


def test_ctrl_c_stops_the_children_of_a_script_without_a_main_guard(log_directory, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, tmp_path / "script.py", log_directory]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes, **POPEN_OPTIONS) as process:
        try:
            wait_until(lambda: len(list_builds(log_directory)) == 2)
            send_ctrl_c(process)
            stdout_output, stderr_output = process.communicate(timeout=30)
        finally:
            process.kill()
    assert stdout_output == "started\n" and stderr_output.endswith("KeyboardInterrupt\n")
    assert not any(map(psutil.pid_exists, list_builder_pids(log_directory)))
    assert os.listdir(cache.get_cache_directory()) == []


def build_three_entries(log_directory, required_build_count):
    jobs = [create_job(log_directory, name, required_build_count=required_build_count) for name in "abc"]
    return run_jobs(jobs, process_limit=1)


def test_concurrent_processes_divide_the_entries(log_directory):
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(build_three_entries, [log_directory] * 3, [3] * 3)) == [[b"a1", b"b1", b"c1"]] * 3
    assert [name for name, _ in list_builds(log_directory)] == ["a", "b", "c"]


def test_concurrent_threads_build_each_entry_once(log_directory):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(build_three_entries, [log_directory] * 8, [0] * 8)) == [[b"a1", b"b1", b"c1"]] * 8
    assert [name for name, _ in list_builds(log_directory)] == ["a", "b", "c"]


def test_a_lock_that_is_never_released_times_out(log_directory, monkeypatch):
    job = create_job(log_directory, "a")
    lock = cache.EntryLock(job.entry)
    assert lock.try_acquire() and not cache.EntryLock(job.entry).try_acquire()
    monkeypatch.setattr(scheduler, "_LOCK_TIMEOUT_SECONDS", 0.2)
    assert run_jobs([job]) == [b"a1"]
    lock.release()


def test_a_terminal_shows_a_progress_bar(log_directory, monkeypatch):
    terminal, threads = io.StringIO(), set(threading.enumerate())
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    run_jobs([create_job(log_directory, name) for name in ("console", "pong")], process_limit=1)
    assert any("compiling 1/2" in line and "pong" in line for line in terminal.getvalue().split("\r"))
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(("cpu_count", "memory_gib", "expected"), [(8, 64, 8), (128, 4, 5), (8, 0.5, 0)])
def test_the_process_limit_depends_on_cpus_and_memory(monkeypatch, cpu_count, memory_gib, expected):
    monkeypatch.setattr(builds, "get_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(builds, "get_available_memory", lambda: int(memory_gib * 2**30))
    assert builds._get_process_limit() == expected


def test_a_child_generates_the_same_machine_code_as_the_parent():
    def get_machine_code(object_file):
        sections = llvm.ObjectFileRef.from_data(object_file).sections()
        return [section.data() for section in sections if section.is_text()]

    job = bindings.LIBRARY.build_job
    with contextlib.closing(compiler_process.CompilerProcess()) as process:
        actual = get_machine_code(process.build(job))
    assert any(actual) and actual == get_machine_code(job.build())
