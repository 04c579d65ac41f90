"""Tests the adapters' shared validation, the RLlib runner env and the offline wrapper. None of them starts Ray."""

import os
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import vecatari
from vecatari.adapters import offline, rllib


def test_importing_vecatari_imports_no_rl_library():
    libraries = {"torch", "ray", "stable_baselines3", "torchrl", "tianshou"}
    program = f"import sys, vecatari, vecatari.adapters.rllib; sys.exit(sorted({libraries} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"autoreset_mode": "SameStep"}, "RLlib needs autoreset_mode='NextStep'"),
        ({"copy": False}, "copy=False would corrupt"),
        ({"batch_size": 1}, "batch_size cannot be smaller"),
    ],
)
def test_options_that_would_corrupt_training_data_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        gymnasium.make_vec(rllib.ENV_ID, 2, game="pong", **options)


def test_runners_with_consecutive_seeds_share_no_trajectory(closing):
    def collect_trajectories(envs, seed):
        envs.reset(seed=seed)
        actions = np.random.default_rng(0).integers(6, size=(80, 1)).repeat(3, axis=1)
        observations = np.stack([envs.step(action)[0] for action in actions], axis=1)
        return {trajectory.tobytes() for trajectory in observations}

    plain_envs = closing(vecatari.make("pong", 3, obs_type="ram"))
    assert len(collect_trajectories(plain_envs, 1) | collect_trajectories(plain_envs, 2)) == 4
    runner = closing(gymnasium.make_vec(rllib.ENV_ID, 3, game="pong", obs_type="ram"))
    assert len(collect_trajectories(runner, 1) | collect_trajectories(runner, 2)) == 6
    assert collect_trajectories(runner, 1) == collect_trajectories(runner, 1)


def test_a_runner_does_not_reuse_a_buffer_that_has_a_view(closing):
    runner = closing(gymnasium.make_vec(rllib.ENV_ID, 2, game="pong"))
    runner.reset(seed=0)
    retained_views, addresses = [], set()
    for step in range(30):
        observations = runner.step([2, 3])[0]
        addresses.add(observations.ctypes.data)
        if step % 3 == 0:
            retained_views.append((observations[1, 20:], observations[1, 20:].copy()))
    assert all(np.array_equal(view, copy) for view, copy in retained_views)
    assert len(addresses) <= len(retained_views) + 2


def test_require_isolation_raises_without_the_environment_variables(monkeypatch):
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED", raising=False)
    with pytest.raises(RuntimeError, match=r"python -m vecatari\.adapters\.offline"):
        offline.require_isolation()


@pytest.fixture
def start_offline(tmp_path):
    """Starts a Python program under the wrapper, with `tmp_path` as the home directory."""
    if reason := offline.get_unavailable_reason():
        pytest.skip(reason)

    def start_program(program, **variables):
        command = [sys.executable, "-m", offline.__name__, sys.executable, "-c", program]
        environment = os.environ | {"HOME": str(tmp_path)} | variables
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True)

    return start_program


def test_an_offline_command_has_only_loopback_and_the_users_home_directory(start_offline, tmp_path):
    (tmp_path / "config.txt").write_text("input")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("IS_USERS = True")
    program = """
import os, pathlib, sitecustomize, socket
from vecatari.adapters import offline
offline.require_isolation()
home = pathlib.Path.home()
(home / "ray_results").mkdir()
(home / "ray_results" / "result.txt").write_text((home / "config.txt").read_text())
print(socket.if_nameindex(), home, sitecustomize.IS_USERS)
print(open(os.path.expanduser("~/ray_bootstrap_config.yaml")).read())  # The expression that Ray evaluates.
exit(7)
"""
    process = start_offline(program, PYTHONPATH=os.pathsep.join([str(tmp_path / "site"), *filter(None, sys.path)]))
    assert process.communicate(timeout=120)[0] == f"[(1, 'lo')] {tmp_path} True\n{{}}\n\n"
    assert process.returncode == 7
    assert (tmp_path / "ray_results" / "result.txt").read_text() == "input"
    assert not (tmp_path / "ray_bootstrap_config.yaml").exists()


def test_an_offline_command_can_save_its_results_after_ctrl_c(start_offline, tmp_path):
    program = """
import os, pathlib, time
try:
    print(os.environ["RAY_TMPDIR"], flush=True)
    time.sleep(120)
except KeyboardInterrupt:
    time.sleep(0.5)  # Longer than `subprocess` waits before it kills an interrupted child.
    for directory in (pathlib.Path.home(), os.environ["RAY_TMPDIR"]):
        pathlib.Path(directory, "checkpoint").touch()
"""
    with start_offline(program, TMPDIR=str(tmp_path)) as process:
        ray_directory = process.stdout.readline().strip()
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=120)
    assert (tmp_path / "checkpoint").exists()
    assert os.path.exists(f"{ray_directory}/checkpoint")
