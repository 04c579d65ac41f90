"""Tests the CPUs of worker threads in processes whose main thread an OpenMP runtime has pinned."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CPUS = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs affinity masks and two CPUs")

# Loading torch's OpenMP runtime pins the thread as `import torch` does, in a fraction of the time.
SCRIPT = """
import ctypes, json, os, sys, threading
runtime_path, (mask_before_loading, mask_after_loading) = sys.argv[1], json.loads(sys.argv[2])
os.sched_setaffinity(0, mask_before_loading)
ctypes.CDLL(runtime_path)
if mask_after_loading:
    os.sched_setaffinity(0, mask_after_loading)
import vecatari
from vecatari.backends.cpu.resource_limits import get_cpu_count
with vecatari.make("Pong", 4, num_threads=2) as envs:
    envs.reset(seed=0)
    masks = [sorted(os.sched_getaffinity(thread.native_id)) for thread in threading.enumerate()]
    print(json.dumps([masks[0], masks[-1], get_cpu_count()]))
"""


@pytest.fixture
def runtime_path():
    spec = importlib.util.find_spec("torch") or pytest.skip("needs torch")
    return next(Path(spec.origin).parent.parent.glob("torch*/**/libgomp*"))


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        pytest.param([CPUS[:2], None], [CPUS[:1], CPUS[:2], 2], id="pinned by OpenMP"),
        pytest.param([CPUS[:1], None], [CPUS[:1], CPUS[:1], 1], id="restricted before loading"),
        pytest.param([CPUS[:2], CPUS[1:2]], [CPUS[1:2], CPUS[1:2], 1], id="restricted after loading"),
    ],
)
def test_workers_use_the_cpus_that_the_process_may_use(runtime_path, masks, expected):
    variables = os.environ | {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, runtime_path, json.dumps(masks)], env=variables)
    assert json.loads(output) == expected
