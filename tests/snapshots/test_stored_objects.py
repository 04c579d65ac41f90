"""Tests that the objects in release_0_1/ and release_0_2/ load, and continue as their originals did."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vecatari
from tests.snapshots.stored_objects import CASES, compute_results_digest, read_manifest, read_pickle
from tests.support.numpy_pickles import load_or_skip
from vecatari.pickling import migration

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize("name, release", [(name, release) for name in CASES for release in CASES[name].releases])
def test_a_stored_object_continues_identically(name, release):
    pytest.importorskip(CASES[name].library)
    serialized, expected = read_pickle(name, release), read_manifest(release)[name]
    loaded = load_or_skip(serialized)
    for actual in loaded, pickle.loads(pickle.dumps(loaded)):  # Also in the current format.
        assert {"type": type(actual).__name__, "sha256": compute_results_digest(name, actual)} == expected


@pytest.mark.parametrize("name", ["vector_env", "single_env", "ale_py", "envpool", "preprocess"])
def test_a_new_pickle_holds_no_numpy_generator(name):
    assert b"__generator_ctor" not in pickle.dumps(CASES[name].create())


def test_one_changed_ram_byte_changes_the_digest():
    env = load_or_skip(read_pickle("single_env"))
    env.ale.setRAM(57, 1)  # The lives.
    assert compute_results_digest("single_env", env) != read_manifest("0_2")["single_env"]["sha256"]


def test_a_removed_module_loads_in_a_fresh_process_without_optional_libraries():
    program = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__, *sys.modules)"
    stored = read_pickle("cropped_options", "0_1")
    output = subprocess.run([sys.executable, "-c", program], input=stored, capture_output=True, check=True).stdout
    type_name, *module_names = output.decode().split()
    assert type_name == "Options"
    assert not {"torch", "jax", "stable_baselines3", "dm_env", "ray", "tianshou"}.intersection(module_names)


def test_only_the_migration_module_knows_old_names():
    old_names = [*migration._REMOVED_MODULES, *migration._REPLACEMENTS, "ColumnVectorEnv", "PendingSeeds"]
    old_names += ["_refuse_single_env", "_pending_seeds", "_unused_seeds", "_latest_info"]
    pattern = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in old_names))
    paths = Path(vecatari.__file__).parent.rglob("*.py")
    assert [path for path in paths if pattern.search(path.read_text("utf-8"))] == [Path(migration.__file__)]
