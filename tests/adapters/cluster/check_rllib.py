"""Tests the RLlib adapter, including training on a cluster of two nodes."""

import numpy as np
import pytest
import ray
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.models.utils import get_filter_config

from vecatari.adapters.rllib import configure, make_runner_env


def test_ppo_trains_on_two_nodes_whose_envs_all_play_different_games(cluster, torch):
    config = PPOConfig().debugging(seed=0).env_runners(num_env_runners=2, num_envs_per_env_runner=3)
    config.training(train_batch_size_per_learner=180, minibatch_size=90, num_epochs=1)
    # RLlib's default filters for 42 x 42 end in an 11 x 11 convolution, whose gradient takes seconds.
    config.rl_module(model_config={"conv_filters": [[8, 4, 4], [16, 4, 4]]})
    options = {"img_height": 42, "img_width": 42, "max_num_frames_per_episode": 100, "record_episode_statistics": True}
    algorithm = configure(config, "pong", **options).build_algo()

    def sample_frame_numbers(runner):
        """Returns the node id, each env's frame numbers, and the last frame number of each truncated episode.

        An env's frame numbers depend on its no-op counts, and so only on its seed.
        """
        episodes = runner.sample(num_timesteps=90)
        runner.env.reset(seed=runner._seed)
        frames = [[info["episode_frame_number"] for info in runner.env.step(np.zeros(3, int))[4]] for _ in range(100)]
        last_frame_numbers = [
            episode.get_infos(-1)["episode_frame_number"] for episode in episodes if episode.is_truncated
        ]
        return ray.get_runtime_context().get_node_id(), list(zip(*frames, strict=True)), last_frame_numbers

    try:
        initial_weights = algorithm.get_module().get_state()["pi.net.mlp.0.weight"].copy()
        result = algorithm.train()
        trained_weights = algorithm.get_module().get_state()["pi.net.mlp.0.weight"]
        runner_results = algorithm.env_runner_group.foreach_env_runner(sample_frame_numbers, local_env_runner=False)
        assert get_filter_config(algorithm.get_module().observation_space.shape)  # The default model fits it too.
    finally:
        algorithm.stop()
    assert result["env_runners"]["num_env_steps_sampled_lifetime"] >= 180
    assert 100 / 4 - 30 / 4 <= result["env_runners"]["episode_len_mean"] <= 100 / 4
    assert not np.array_equal(initial_weights, trained_weights)
    nodes, games, last_frames = zip(*runner_results, strict=True)
    assert len(set(nodes)) == 2
    assert len({*games[0], *games[1]}) == 6
    assert set(last_frames[0]) == {100}  # Each episode ends on its own last step, not on the next one's first.


def test_only_the_env_whose_game_ended_has_statistics(closing):
    options = {"preset": "cleanrl", "max_num_frames_per_episode": 80}
    envs = DictInfoToList(closing(make_runner_env("pong", 3, **options)))  # As RLlib's runners do.
    envs.reset(seed=0)
    steps = [envs.step(np.zeros(3, int)) for _ in range(20)]
    assert any(0 < truncated.sum() < 3 for *_, truncated, _ in steps)
    for *_, truncated, infos in steps:
        assert [info["episode"]["l"] if "episode" in info else None for info in infos] == [
            80 if ended else None for ended in truncated
        ]


def test_invalid_options_raise_in_the_caller():
    with pytest.raises(TypeError, match="did you mean 'frameskip'"):
        configure(PPOConfig(), "pong", frame_skip=2)
