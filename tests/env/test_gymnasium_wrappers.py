"""Tests Gymnasium's vector wrappers with games of different heights, and with a `batch_size` below `num_envs`."""

import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import vector as wrappers

import vecatari
from vecatari.watching import tile

pytestmark = pytest.mark.filterwarnings("ignore:.*Overwriting existing videos", "ignore:.*precision lowered")

RAW_IMAGE_OPTIONS = {"preset": "raw"}
CONTINUOUS_OPTIONS = {"continuous": True}
OBSERVATION_CASES = {
    "FlattenObservation": ({}, (), lambda rows: rows.reshape(len(rows), -1)),
    "ReshapeObservation": ({}, [(4, 84 * 84)], lambda rows: rows.reshape(len(rows), 4, -1)),
    "DtypeObservation": ({}, [np.int16], lambda rows: rows),
    "RescaleObservation": ({"scale": "unit"}, [0.0, 2.0], lambda rows: 2 * rows),
    "TransformObservation": ({}, [np.invert], np.invert),
    "ResizeObservation": (RAW_IMAGE_OPTIONS, [(210, 160)], lambda rows: rows),
    "GrayscaleObservation": (
        RAW_IMAGE_OPTIONS,
        (),
        lambda rows: (rows * [0.2125, 0.7154, 0.0721]).sum(-1).astype(np.uint8),
    ),
}


def make_partial_batch(**options):
    """Gymnasium's wrappers take `num_envs` for the number of rows."""
    envs = vecatari.make("Pong", 4, batch_size=2, noop_max=0, **options)
    envs.num_envs = envs.batch_size
    return envs


class StepRecorder(wrappers.TransformReward):
    """Keeps the arguments and results of the envs' latest step."""

    def __init__(self, envs):
        super().__init__(envs, lambda rewards: rewards)

    def step(self, actions):
        result = super().step(actions)
        self.actions, self.observations, self.info = np.array(actions), result[0].copy(), result[-1]
        return result


def run_steps(envs):
    envs.reset(seed=0)
    for _ in range(3):
        result = envs.step(envs.action_space.sample())
    envs.close()
    return result


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", OBSERVATION_CASES)
def test_observation_wrappers_transform_the_rows_of_a_partial_batch(name):
    options, arguments, transform = OBSERVATION_CASES[name]
    inner_envs = StepRecorder(make_partial_batch(**options))
    envs = getattr(wrappers, name)(inner_envs, *arguments)
    observations = run_steps(envs)[0]
    assert observations.shape == envs.observation_space.shape
    np.testing.assert_allclose(observations, transform(inner_envs.observations), atol=1e-6)


def test_action_wrappers_transform_the_rows_of_a_partial_batch():
    inner_envs = StepRecorder(make_partial_batch(**CONTINUOUS_OPTIONS))
    low, high = inner_envs.single_action_space.low, inner_envs.single_action_space.high
    clipped, rescaled = wrappers.ClipAction(inner_envs), wrappers.RescaleAction(inner_envs, -1.0, 1.0)
    for envs, magnitude in ((clipped, 9), (rescaled, 1)):
        assert isinstance(envs.action_space, Box) and envs.action_space.shape == (2, 3)
        envs.reset(seed=0)
        envs.step(np.array([[-magnitude] * 3, [magnitude] * 3], np.float32))
        np.testing.assert_allclose(inner_envs.actions, [low, high], atol=1e-6)
    inner_envs = StepRecorder(make_partial_batch())
    run_steps(wrappers.TransformAction(inner_envs, lambda actions: actions + 2, single_action_space=Discrete(1)))
    assert inner_envs.actions.tolist() == [2, 2]


def test_info_reward_and_normalization_wrappers_accept_a_partial_batch():
    inner_envs = StepRecorder(make_partial_batch(scale="unit"))
    envs = wrappers.DictInfoToList(wrappers.ClipReward(wrappers.NormalizeObservation(inner_envs), 1, 2))
    observations, rewards, _, _, infos = run_steps(envs)
    assert len(observations) == 2 and rewards.tolist() == [1, 1]
    assert [info["env_id"] for info in infos] == inner_envs.info["env_id"].tolist()


@pytest.mark.parametrize("wrapper_type", [wrappers.RecordEpisodeStatistics, wrappers.NormalizeReward])
@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_wrappers_with_state_for_each_env_fail_on_a_partial_batch(wrapper_type, batch_size, mode):
    for wrap in (lambda envs: envs, StepRecorder):
        envs = wrapper_type(wrap(vecatari.make("Pong", 4, batch_size=batch_size, autoreset_mode=mode)))
        envs.reset(seed=0)
        with pytest.raises((ValueError, IndexError), match=r"broadcast|boolean index|batch_size=1"):
            envs.step([0] * batch_size)
        assert envs.num_envs == 4
    assert len(run_steps(wrapper_type(vecatari.make("Pong", 2, batch_size=2)))[0]) == 2


def test_a_single_row_works_as_an_array_but_does_not_broadcast_over_the_envs():
    with vecatari.make("Pong", 3, batch_size=1) as envs:
        _, reward, terminated, truncated, info = run_steps(envs)
    returns = np.ones(3)
    returns[info["env_id"]] += reward + 1
    assert sorted(returns) == [1, 1, 2] and type(terminated | truncated) is np.ndarray
    assert type(pickle.loads(pickle.dumps(reward))) is np.ndarray
    with pytest.raises(ValueError, match="batch_size=1"):
        returns += reward


def test_render_pads_to_one_height_and_get_screens_does_not(make):
    envs = make(["Pong", "AirRaid"], 2, render_mode="rgb_array")
    envs.reset(seed=0)
    screens, frames = envs.get_screens(), np.stack(envs.render())
    assert [len(screen) for screen in screens] == [210, 250] and not frames[0, 210:].any()
    assert np.array_equal(frames[0, :210], screens[0]) and np.array_equal(frames[1], screens[1])


@pytest.mark.parametrize("batch_size", [0, 2])
def test_record_video_shows_all_envs(tmp_path, batch_size):
    moviepy = pytest.importorskip("moviepy")
    envs = vecatari.make(["Pong", "AirRaid"], 4, batch_size=batch_size, render_mode="rgb_array")
    run_steps(wrappers.RecordVideo(envs, str(tmp_path), step_trigger=lambda step: step == 0, video_length=9))
    [path] = tmp_path.glob("*.mp4")
    with moviepy.VideoFileClip(path) as clip:
        assert clip.size[0] * clip.size[1] == 4 * 250 * 160


@pytest.mark.parametrize("batch_size", [0, 2])
def test_human_rendering_shows_all_envs(monkeypatch, batch_size):
    pygame, _ = pytest.importorskip("pygame"), pytest.importorskip("cv2")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.setenv("SDL_NO_SIGNAL_HANDLERS", "1")
    inner_envs = vecatari.make(["Pong", "AirRaid"], 4, batch_size=batch_size, render_mode="rgb_array")
    envs = wrappers.HumanRendering(inner_envs, screen_size=(320, 500))
    envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    actual, expected = pygame.surfarray.array3d(envs.window).swapaxes(0, 1), tile(inner_envs.render())
    envs.close()
    assert np.array_equal(actual, expected)
