"""Compares the Stable-Baselines3 adapter with `make_atari_env`, and trains with it."""

import numpy as np
import pytest

pytest.importorskip("stable_baselines3")

from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage, VecVideoRecorder

import vecatari
from vecatari.adapters.sb3 import make_vec_env

pytestmark = pytest.mark.usefixtures("torch")
RAM_OPTIONS = {"obs_type": "ram", "stack_num": 1}


def make_reference_env(title, n_envs, seed):
    return VecTransposeImage(VecFrameStack(make_atari_env(f"ale_py:{title}NoFrameskip-v4", n_envs, seed), 4))


class RandomPolicy:
    def __init__(self, action_count):
        self.action_count, self.rng = action_count, np.random.default_rng(0)

    def predict(self, observations, **_):
        return self.rng.integers(self.action_count, size=len(observations)), None


def test_ppo_collects_the_same_first_rollout_as_with_make_atari_env(closing):
    def collect_first_rollout(env):
        model = PPO("CnnPolicy", closing(env), n_steps=250, batch_size=100, seed=3)
        # SB3's stack is a transposed view, and torch rounds a convolution differently for each memory layout.
        model.policy.features_extractor.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
        _, callback = model._setup_learn(500)
        model.collect_rollouts(model.env, callback, model.rollout_buffer, 250)
        return model.rollout_buffer, [(game["r"], game["l"]) for game in model.ep_info_buffer]

    (actual, actual_games), (expected, expected_games) = map(
        collect_first_rollout, (make_vec_env("Breakout", n_envs=2, seed=3), make_reference_env("Breakout", 2, 3))
    )
    for name in ("observations", "actions", "rewards", "episode_starts", "values", "log_probs", "advantages"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)
    assert actual_games == expected_games
    assert 0 < len(actual_games) < actual.episode_starts[1:].sum()


def test_evaluation_returns_the_same_unclipped_scores_as_with_make_atari_env(closing):
    actual, expected = (
        evaluate_policy(RandomPolicy(6), closing(env), n_eval_episodes=2, return_episode_rewards=True)
        for env in (make_vec_env("SpaceInvaders", seed=1), make_reference_env("SpaceInvaders", 1, 1))
    )
    assert actual == expected
    assert min(actual[0]) > 36  # More than the clipped rewards of a whole wave.


@pytest.mark.parametrize(("title", "frame_cap"), [("Skiing", 108_000), ("Entombed", 200), ("Berzerk", 200)])
def test_episode_statistics_equal_those_of_monitor(closing, engine, title, frame_cap):
    """Skiing and Entombed give rewards during the no-ops. ALE's frame count includes Berzerk's mode selection."""

    def play_first_game(env):
        closing(env).reset()
        infos = (env.step(np.zeros(1, int))[3][0] for _ in range(frame_cap))
        info = next((info for info in infos if "episode" in info), None)
        assert info is not None, f"no game ended in {frame_cap} steps"
        return [(key, type(value), key == "t" or value) for key, value in info["episode"].items()]

    options = {"max_num_frames_per_episode": frame_cap}
    no_frameskip = {"frameskip": 1, "repeat_action_probability": 0}  # Entombed has no NoFrameskip-v4 id.
    expected = play_first_game(make_atari_env(f"ale_py:ALE/{title}-v5", 1, 0, env_kwargs=options | no_frameskip))
    assert play_first_game(make_vec_env(title, seed=0, engine=engine, **options)) == expected


def test_statistics_are_recorded_under_any_preset_unless_disabled(closing, tmp_path):
    for options, is_monitored in (({"preset": "gymnasium"}, True), ({"record_episode_statistics": False}, False)):
        env = closing(make_vec_env("pong", noop_max=0, frameskip=4, max_num_frames_per_episode=12, **options))
        env.reset()
        assert any("episode" in env.step(np.zeros(1, int))[3][0] for _ in range(3)) == is_monitored
        assert env.env_is_wrapped(Monitor) == [is_monitored]
    with pytest.raises(ValueError, match="monitor_dir requires record_episode_statistics"):
        make_vec_env("pong", monitor_dir=tmp_path, record_episode_statistics=False)


def test_ppo_trains_and_logs_the_games_scores(closing, tmp_path, torch):
    monitor_directory = tmp_path / "run é 1"
    env = closing(
        make_vec_env(
            "space_invaders", 2, 0, monitor_dir=monitor_directory, max_num_frames_per_episode=1200, **RAM_OPTIONS
        )
    )
    model = PPO("MlpPolicy", env, n_steps=320, n_epochs=1, seed=0)
    model.set_logger(Logger(None, []))
    initial_weights = model.policy.action_net.weight.clone()
    model.learn(640, log_interval=None)
    assert not torch.equal(initial_weights, model.policy.action_net.weight)
    scores = [game["r"] for game in model.ep_info_buffer]
    assert sum(scores) >= 5 * model.rollout_buffer.rewards.round().sum() > 0
    assert load_results(str(monitor_directory))["r"].tolist() == scores

    closing(make_vec_env("space_invaders", monitor_dir=monitor_directory, **RAM_OPTIONS))
    assert sorted(path.name for path in monitor_directory.iterdir()) == ["0.monitor.csv", "1.monitor.csv"]


def test_dqn_trains_and_stores_the_observation_that_ended_a_truncated_game(closing, torch):
    options = {"max_num_frames_per_episode": 60, "noop_max": 0, "img_height": 40, "img_width": 40}
    env = closing(make_vec_env("pong", 2, **options))
    model = DQN("CnnPolicy", env, buffer_size=100, learning_starts=16, batch_size=8, seed=0)
    initial_weights = [weight.clone() for weight in model.q_net.parameters()]
    buffer = model.learn(40).replay_buffer
    assert not all(map(torch.equal, initial_weights, model.q_net.parameters()))

    plain_envs = closing(vecatari.make("pong", 2, preset="sb3", **options))
    plain_envs.reset(seed=0)
    last_step = buffer.dones[:, 0].argmax()
    for step in range(last_step + 1):
        observations, _, _, truncated, _ = plain_envs.step(buffer.actions[step, :, 0])
        np.testing.assert_array_equal(buffer.next_observations[step], observations)
    assert truncated.all()
    assert buffer.timeouts[last_step].all()
    assert not buffer.observations[last_step + 1, :, :3].any()


def test_the_video_recorder_accepts_screens_of_different_heights(closing, tmp_path):
    moviepy = pytest.importorskip("moviepy")
    env = make_vec_env(["pong", "air_raid"], 2, 0)
    recorder = closing(VecVideoRecorder(env, str(tmp_path), lambda step: step == 0, video_length=5))
    recorder.reset()
    for _ in range(5):
        recorder.step(np.array([2, 2]))
    [path] = tmp_path.glob("*.mp4")
    clip = closing(moviepy.VideoFileClip(path))
    assert (clip.size, clip.fps) == ([160, 500], 15)
    assert np.abs(clip.get_frame(4 / 15)[:210] - env.get_images()[0][:210].astype(int)).mean() < 5


def test_a_seed_applies_to_the_next_reset_only_and_every_reset_starts_a_game(closing):
    env = closing(make_vec_env("breakout", 4, seed=0, **RAM_OPTIONS))
    first_observations = env.reset()
    lives = (info["lives"] for _ in range(500) for info in env.step(np.ones(4, int))[3])
    assert any(count < 5 for count in lives), "no env lost a life in 500 steps"
    assert not np.array_equal(env.reset(), first_observations)
    assert [info["lives"] for info in env.reset_infos] == [5] * 4
    assert env.seed(0) == [0, 1, 2, 3]
    np.testing.assert_array_equal(env.reset(), first_observations)


def test_get_attr_and_env_method_return_one_result_for_each_env(closing):
    env = closing(make_vec_env("breakout", 3, seed=0, obs_type="rgb"))
    env.reset()
    assert env.get_attr("observation_space", 1)[0].shape == (12, 84, 84)
    assert env.get_attr("render_mode") == ["rgb_array"] * 3
    assert not env.has_attr("action_masks")
    assert env.env_method("get_action_meanings", indices=[2]) == [["NOOP", "FIRE", "RIGHT", "LEFT"]]
    np.testing.assert_array_equal(env.env_method("get_ram", indices=[2, 0]), env.batch.get_ram()[[2, 0]])
    with pytest.raises(AttributeError, match=r"call 'reset' on env\.batch"):
        env.env_method("reset", indices=0)
    with pytest.raises(AttributeError, match="cannot set 'frameskip'"):
        env.set_attr("frameskip", 2)
    with pytest.raises(ValueError, match="no options at a reset"):
        env.set_options({"mode": 1})
    with pytest.raises(RuntimeError, match="step_async"):
        env.step_wait()
    with pytest.raises(ValueError, match="action 4 for env 1"):
        env.step(np.array([0, 4, 0]))
