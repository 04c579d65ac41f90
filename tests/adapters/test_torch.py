"""Compares the tensor env with the NumPy env, on the CPU device and on CUDA."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("torch")

import torch

import vecatari
from tests.support.torch_devices import DEVICES
from tests.support.trajectories import AUTORESET_MODES
from vecatari.adapters.torch import make as make_tensor_envs
from vecatari.adapters.torch.frame_rings import DeviceFrameRings
from vecatari.config.presets import PRESETS
from vecatari.preprocessing.structs import StackPadding

pytestmark = [pytest.mark.usefixtures("torch"), pytest.mark.parametrize("device", DEVICES)]

PADDING_MODES = [padding.name.lower() for padding in StackPadding]
SHORT_GAMES = {"max_num_frames_per_episode": 26, "noop_max": 12, "num_threads": 1}
OPTIONS = st.fixed_dictionaries(
    {
        "obs_type": st.sampled_from(["grayscale", "rgb", "ram"]),
        "img_height": st.sampled_from([13, 20]),
        "img_width": st.sampled_from([11, 18]),
        "layout": st.sampled_from(["stack", "chw", "hwc"]),
        "scale": st.sampled_from([None, "unit", "centered"]),
        "stack_num": st.integers(1, 6),
        "stack_padding": st.sampled_from(PADDING_MODES),
        "autoreset_mode": st.sampled_from(AUTORESET_MODES),
        "frameskip": st.sampled_from([4, (1, 9)]),
        "copy": st.booleans(),
        "record_episode_statistics": st.booleans(),
    }
)


def to_numpy(value):
    if isinstance(value, dict):
        return {key: to_numpy(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(to_numpy, value))
    return value.numpy(force=True)


def assert_equal_values(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected.keys() - {"t"}:  # An episode's duration in seconds.
            assert_equal_values(actual[key], expected[key])
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_equal_results(actual, expected, device):
    *tensors, info = actual
    assert {tensor.device.type for tensor in [*tensors, info.get("final_obs", tensors[0])]} == {device}
    actual, expected_info = to_numpy(actual), dict(expected[-1])
    if "final_obs" in expected_info:  # With copy=False, the other rows of NumPy's array are unspecified.
        expected_info["final_obs"] = expected_info["final_obs"].copy()
        expected_info["final_obs"][~expected_info["_final_obs"]] = 0
    for actual_value, expected_value in zip(actual, (*expected[:-1], expected_info), strict=True):
        assert_equal_values(actual_value, expected_value)


class EnvPair:
    """A tensor env and a NumPy env, whose results are compared after every call."""

    def __init__(self, device, game="breakout", num_envs=3, **options):
        self.device, self.rng = device, np.random.default_rng(0)
        self.actual = make_tensor_envs(game, num_envs, device=device, **options)
        self.expected = vecatari.make(game, num_envs, **options)
        assert self.actual.observation_space == self.expected.observation_space
        assert self.actual.options == self.expected.options
        self.compare(self.actual.reset(seed=1), self.expected.reset(seed=1))

    def compare(self, actual, expected):
        assert_equal_results(actual, expected, self.device)

    def sample_actions(self, count):
        actions = self.rng.integers(4, size=count)
        return torch.tensor(actions, device=self.device), actions

    def step(self, step_count=1):
        """Returns the number of episodes that ended."""
        ended_count = 0
        for _ in range(step_count):
            tensor, array = self.sample_actions(self.expected.num_envs)
            self.compare(self.actual.step(tensor), result := self.expected.step(array))
            ended_count += self.reset_ended(result, np.arange(self.expected.num_envs))
        return ended_count

    def reset_ended(self, result, env_indices):
        ended_indices = env_indices[result[2] | result[3]]
        if len(ended_indices) and self.expected.options.autoreset_mode == "Disabled":
            self.reset_subset(np.isin(np.arange(self.expected.num_envs), ended_indices))
        return len(ended_indices)

    def reset_subset(self, mask):
        actual = self.actual.reset(options={"reset_mask": torch.tensor(mask, device=self.device)})
        self.compare(actual, self.expected.reset(options={"reset_mask": mask}))

    def step_subset(self, *, pickled):
        env_indices = self.rng.permutation(self.expected.num_envs)[:2]
        tensor, array = self.sample_actions(2)
        self.actual.send(tensor, torch.tensor(env_indices, device=self.device))
        self.expected.send(array, env_indices)
        if pickled:
            self.replace_by_pickle()
        self.compare(self.actual.recv(), result := self.expected.recv())
        self.reset_ended(result, env_indices)

    def replace_by_pickle(self):
        with self.actual as original:
            self.actual = pickle.loads(pickle.dumps(original))
        assert self.actual.options.copy == original.options.copy

    def exchange_states(self):
        """Each env restores a state that the other one cloned."""
        actual_state, expected_state = self.actual.clone_state(0), self.expected.clone_state(0)
        self.compare(self.actual.restore_state(expected_state, 2), self.expected.restore_state(actual_state, 2))

    def close(self):
        self.actual.close()
        self.expected.close()


OPERATIONS = {
    "step": lambda pair: pair.step(3),
    "masked reset": lambda pair: pair.reset_subset(pair.rng.random(3) < 0.5),
    "subset": lambda pair: pair.step_subset(pickled=False),
    "subset with a pickle in flight": lambda pair: pair.step_subset(pickled=True),
    "pickle": EnvPair.replace_by_pickle,
    "restore": EnvPair.exchange_states,
}


@settings(max_examples=40)
@given(options=OPTIONS, operations=st.lists(st.sampled_from(list(OPERATIONS)), min_size=4, max_size=8))
def test_any_sequence_of_calls_equals_numpy(device, options, operations):
    pair = EnvPair(device, **SHORT_GAMES, **options)
    for operation in operations:
        OPERATIONS[operation](pair)
        pair.step()
    assert pair.step(12) > 0
    pair.close()


@pytest.mark.parametrize("autoreset_mode", AUTORESET_MODES)
@pytest.mark.parametrize("preset", PRESETS)
def test_presets_equal_numpy_across_lost_lives(device, closing, preset, autoreset_mode):
    options = {"episodic_life": True, "autoreset_mode": autoreset_mode, "img_height": 21, "img_width": 16}
    pair = closing(EnvPair(device, num_envs=2, preset=preset, num_threads=1, **options))
    while not pair.step(10):
        pass
    pair.step(5)


def test_pickle_keeps_the_final_observation_of_a_step_in_flight(device, closing):
    pair = closing(EnvPair(device, autoreset_mode="SameStep", obs_type="ram", **SHORT_GAMES))
    for _ in range(12):
        pair.step_subset(pickled=True)


def test_every_byte_scales_as_in_numpy(device, closing):
    pair = closing(EnvPair(device, num_envs=2, obs_type="ram", scale="unit"))
    plan = pair.actual._batch.stacked_plan
    rings = DeviceFrameRings(plan, 2, pair.actual.device)
    [rows] = rings.upload_rows(np.arange(2))
    rings.store(rows, torch.arange(256, dtype=torch.uint8).view(2, 128))
    actual = rings.assemble(rows, torch.empty(256, device=device))
    assert_equal_values(to_numpy(actual), np.arange(256, dtype=np.float32) / np.float32(255))


@pytest.mark.parametrize("autoreset_mode", ["NextStep", "SameStep"])
def test_batch_size_returns_the_trajectory_of_each_env(device, closing, autoreset_mode):
    options = SHORT_GAMES | {"obs_type": "ram", "autoreset_mode": autoreset_mode}
    reference = closing(vecatari.make("breakout", 5, **options))
    reference.reset(seed=0)
    reference.step(np.ones(5, int))
    states = reference.clone_state()
    expected = [reference.restore_state(states), *(reference.step(np.ones(5, int)) for _ in range(30))]
    envs = closing(make_tensor_envs("breakout", 5, device=device, batch_size=2, **options))
    result, call_counts = envs.restore_state(states), np.zeros(5, int)
    for _ in range(30):
        observations, *_, info = to_numpy(result)
        for row, env_index in enumerate(info["env_id"]):
            expected_observations, *_, expected_info = expected[call_counts[env_index]]
            assert_equal_values(observations[row], expected_observations[env_index])
            if "final_obs" in info and info["_final_obs"][row]:
                assert_equal_values(info["final_obs"][row], expected_info["final_obs"][env_index])
        call_counts[info["env_id"]] += 1
        result = envs.step(torch.ones(2, dtype=torch.int32))
    assert call_counts.min() > 0


def test_results_are_never_overwritten(device, closing):
    options = SHORT_GAMES | {"autoreset_mode": "SameStep"}
    pair = closing(EnvPair(device, **options))
    actions = np.ones(3, int)  # Host actions, so that no call waits for the device.
    if device == "cuda":
        torch.cuda._sleep(10**9)  # Delays the uploads by this many cycles, which exposes reuse of their host memory.
    actual = [pair.actual.step(actions) for _ in range(20)]
    for result in actual:
        pair.compare(result, pair.expected.step(actions))


def test_copy_false_reuses_one_tensor(device, closing):
    envs = closing(make_tensor_envs("breakout", 2, device=device, copy=False))
    results = [envs.reset(seed=0), envs.step([0, 1]), envs.step([0, 1])]
    assert len({result[0].data_ptr() for result in results}) == 1


@pytest.mark.parametrize("options", [{}, {"layout": "hwc", "scale": "centered"}])
def test_out_receives_the_observations(device, closing, options):
    pair = closing(EnvPair(device, **options))
    expected = [copy.deepcopy(pair.expected.step([1, 2, 3])) for _ in range(2)]
    rollout = torch.ones(2, *expected[0][0].shape, dtype=torch.from_numpy(expected[0][0]).dtype, device=device)
    assert pair.actual.step([1, 2, 3], out=(out := rollout[0]))[0] is out
    pair.actual.send([1, 2, 3])
    assert pair.actual.recv(out=(out := rollout[1]))[0] is out
    assert_equal_values(to_numpy(rollout), np.stack([result[0] for result in expected]))


def test_a_step_uploads_one_frame_for_each_env(device, closing, monkeypatch):
    envs = closing(make_tensor_envs("breakout", 3, device=device, scale="unit"))
    envs.reset(seed=0)
    uploads, upload = [], envs._rings.upload
    monkeypatch.setattr(envs._rings, "upload", lambda tensor: uploads.append(tensor) or upload(tensor))
    envs.step([0, 1, 2])
    assert 3 * 84 * 84 < sum(tensor.nbytes for tensor in uploads) < 3 * (84 * 84 + 64)
    assert max(uploads, key=torch.numel).is_pinned() == (device == "cuda")


def test_invalid_calls_change_nothing(device, closing):
    pair = closing(EnvPair(device))
    valid_out = torch.empty(3, 4, 84, 84, dtype=torch.uint8, device=device)
    for actions, out, error_type, message in [
        (torch.tensor([0, 4, 0]), None, ValueError, "action 4 for env 1 is out of range"),
        (torch.zeros(3), None, TypeError, "actions must be integers"),
        (torch.zeros(3, 1, dtype=torch.int64), None, ValueError, "actions must have shape"),
        ([0, 0, 0], np.empty((3, 4, 84, 84), np.uint8), TypeError, "out must be a tensor"),
        ([0, 0, 0], valid_out[:2], ValueError, r"got shape \(2, 4, 84, 84\)"),
        ([0, 0, 0], valid_out.float(), ValueError, "dtype torch.float32"),
        ([0, 0, 0], valid_out.to("meta"), ValueError, "device meta"),
        ([0, 0, 0], valid_out.transpose(2, 3), ValueError, "contiguous"),
    ]:
        with pytest.raises(error_type, match=message):
            pair.actual.step(actions, out=out)
        pair.step()
    with pytest.raises(RuntimeError, match="nothing to return"):
        pair.actual.recv(out=valid_out)
    with pytest.raises(ValueError, match="device='cuda:99' is not available"):
        make_tensor_envs("breakout", device="cuda:99")
    with pytest.raises(ResetNeeded):
        closing(make_tensor_envs("breakout", device=device)).step([0])
    pair.actual.close()
    with pytest.raises(RuntimeError, match="closed"):
        pair.actual.step([0, 0, 0])


def test_an_interrupt_before_the_upload_loses_no_frame(device, closing, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    pair = closing(EnvPair(device, obs_type="ram"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pair.actual._rings, "store", interrupt)
        pair.actual.step([1, 1, 1])
    pair.expected.step([1, 1, 1])
    pair.step(4)


def test_continuous_actions_may_require_a_gradient(device, closing, engine):
    pair = closing(EnvPair(device, num_envs=1, continuous=True, obs_type="ram", engine=engine))
    actions = torch.tensor([[0.75, 0.5, 1]], dtype=torch.bfloat16, device=device, requires_grad=True)
    for _ in range(5):
        pair.compare(pair.actual.step(actions), pair.expected.step(np.array([[0.75, 0.5, 1]])))
