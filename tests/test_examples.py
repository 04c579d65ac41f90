"""Runs the programs in examples/ briefly, and checks PPO's advantage estimates."""

import dataclasses
import importlib
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.support.torch_devices import DEVICES


@pytest.fixture
def import_example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    return importlib.import_module


@pytest.fixture
def ppo(import_example, torch):
    return import_example("ppo")


@pytest.mark.parametrize("observation", ["ram", "pixels"])
def test_ppo_writes_its_results_and_rejects_an_existing_output_directory(ppo, tmp_path, capsys, observation):
    output_directory = tmp_path / "a run é"
    arguments = [
        "Breakout",
        "--obs",
        observation,
        "--envs",
        "4",
        "--rollout",
        "32",
        "--steps",
        "1200",
        "--out",
        output_directory,
    ]
    ppo.main(list(map(str, arguments)))
    assert "after 1,280 steps" in capsys.readouterr().out
    assert (output_directory / "curve.png").read_bytes().startswith(b"\x89PNG")
    games = (output_directory / "games.csv").read_text()
    assert re.fullmatch(r"step,score\n(\d+,\d+\n)+", games)
    with pytest.raises(SystemExit):
        ppo.main(list(map(str, arguments)))
    assert "File exists" in capsys.readouterr().err


@pytest.mark.parametrize("device", DEVICES)
def test_ppo_trains_the_standard_configuration(ppo, torch, tmp_path, monkeypatch, device):
    monkeypatch.setattr(ppo, "CALIBRATION_STEPS", 4)
    arguments = f"pong --device {device} --envs 4 --rollout 4 --minibatch 6 --epochs 2 --threads 1".split()
    ppo.main([*arguments, "--steps", "48", "--out", str(tmp_path / "run")])
    initial_weights = torch.load(tmp_path / "run/agent.pt")
    ppo.main([*arguments, "--steps", "96", "--out", str(tmp_path / "run"), "--resume"])
    for name, weights in torch.load(tmp_path / "run/agent.pt").items():
        assert weights.isfinite().all()
        assert torch.equal(weights, initial_weights[name]) == (name in ("mean", "spread"))


def test_ppo_resumes_an_interrupted_run_exactly(ppo, torch, tmp_path, monkeypatch, capsys):
    def interrupt_late_iteration(trainer):
        run_iteration(trainer)
        if trainer.step_count > 1200:
            raise KeyboardInterrupt

    arguments = shlex.split("breakout --obs ram --device cpu --envs 4 --groups 2 --rollout 32 --steps 1800 --out")
    expected_directory, actual_directory, run_iteration = tmp_path / "a", tmp_path / "b", ppo.Trainer.run_iteration
    ppo.main([*arguments, str(expected_directory)])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ppo, "CHECKPOINT_SECONDS", 0)
        patch.setattr(ppo.Trainer, "run_iteration", interrupt_late_iteration)
        ppo.main([*arguments, str(actual_directory)])
    with pytest.raises(SystemExit):
        ppo.main([*arguments, str(actual_directory), "--resume", "--envs", "2"])
    assert "is of another run" in capsys.readouterr().err
    ppo.main([*arguments, str(actual_directory), "--resume"])
    assert (actual_directory / "games.csv").read_text() == (expected_directory / "games.csv").read_text()
    actual, expected = (torch.load(directory / "agent.pt") for directory in (actual_directory, expected_directory))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_ppo_first_layer_equals_the_8x8_convolution_of_the_nature_cnn(ppo, torch):
    observations = torch.randint(256, (2, 4, 84, 84), dtype=torch.uint8)
    agent = ppo.Agent(observations, 6, ppo.Config())
    layer = agent.convolutions[0]
    weights = layer.weight.unflatten(1, (4, 4, 4)).permute(0, 1, 4, 2, 5, 3).reshape(32, 4, 8, 8)
    expected = torch.nn.functional.conv2d(observations / 255, weights, layer.bias, stride=4)
    torch.testing.assert_close(layer(agent.fold_blocks(observations / 255).movedim(-1, 1)), expected)
    assert agent.dense[0].weight.shape == (512, 64 * 7 * 7)


def test_ppo_bootstraps_from_the_last_observation_of_a_truncated_episode_only(ppo, torch, closing):
    options = {"obs_type": "ram", "episodic_life": True, "use_fire_reset": True, "max_num_frames_per_episode": 200}
    make_envs = importlib.import_module("vecatari.adapters.torch").make
    groups = [closing(make_envs("breakout", 2, autoreset_mode="SameStep", **options)) for _ in range(2)]
    trainer = ppo.Trainer(groups, dataclasses.replace(ppo.CONFIGS["ram"], rollout=100), seed=0)
    step_results, receive_step = [], trainer.receive_step

    def record_step(group_index):
        step_results.append(receive_step(group_index))
        return step_results[-1]

    trainer.receive_step = record_step
    trainer.collect_rollout()
    terminated_values = set()
    for result_index, (rewards, terminated, truncated, final_observations) in enumerate(step_results):
        for row in (terminated | truncated).nonzero()[:, 0].tolist():
            value = 0 if terminated[row] else trainer.agent(trainer.agent.encode(final_observations))[1][row].item()
            actual = trainer.returns[(*divmod(result_index, 2), row)].item()
            assert actual == pytest.approx(rewards[row].item() + ppo.GAMMA * value, abs=1e-5)
            terminated_values.add(bool(terminated[row]))
    assert terminated_values == {True, False}


def test_ppo_advantages_are_discounted_sums_of_td_errors_within_an_episode(ppo, torch):
    values, rewards, dones = torch.tensor([[1.0], [2], [3], [4]]), torch.ones(3, 1), torch.tensor([[0], [1], [0]]) > 0
    td_errors = [1 + ppo.GAMMA * 2 - 1, 1 - 2, 1 + ppo.GAMMA * 4 - 3]
    expected = [td_errors[0] + ppo.GAMMA * ppo.GAE_LAMBDA * td_errors[1], td_errors[1], td_errors[2]]
    np.testing.assert_allclose(ppo.estimate_advantages(rewards, dones, values)[:, 0], expected, rtol=1e-6)


def test_search_plan_is_reproducible_and_outscores_random_play(import_example, capsys):
    import_example("search").main(["boxing", "--steps", "120", "--beam", "4"])
    planned_score, steps, replay_score, random_score = map(int, re.findall(r"-?\d+", capsys.readouterr().out))
    assert (replay_score, steps) == (planned_score, 120)
    assert planned_score >= random_score + 10


@pytest.fixture
def pqn(import_example):
    pytest.importorskip("optax")
    return import_example("pqn")


def test_pqn_trains_for_the_requested_steps(pqn, capsys, monkeypatch):
    monkeypatch.setattr(pqn, "CALIBRATION_SAMPLES", 64)
    pqn.main(["Boxing", "--envs", "1", "--steps", "1900"])
    assert re.match(r"score \S+ after 1,920 steps and 1 games", capsys.readouterr().out)


def test_pqn_image_network_has_one_value_for_each_action(pqn):
    def compute_q_values(observations):
        return pqn.compute_q_values(pqn.initialize_layers(pqn.jax.random.key(0), (4, 84, 84), 6), observations, 0, 1)

    assert pqn.jax.eval_shape(compute_q_values, np.zeros((2, 4, 84, 84), np.uint8)).shape == (2, 6)


def test_pqn_lambda_returns_stop_at_the_end_of_an_episode(pqn):
    rewards, dones, values = np.array([1.0, 2, 3]), np.array([False, True, False]), np.array([10.0, 20, 30])
    expected = [1 + pqn.GAMMA * (pqn.LAMBDA * 2 + (1 - pqn.LAMBDA) * 20), 2, 3 + pqn.GAMMA * 40]
    np.testing.assert_allclose(pqn.compute_lambda_returns(rewards, dones, values, 40.0), expected, rtol=1e-6)
