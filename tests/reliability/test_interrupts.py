"""Tests that Ctrl-C in any public method costs no game, no seed and no pending result."""

import pickle
import signal
import time

import numpy as np
import pytest

import vecatari
from tests.support.interrupts import count_checkpoints, interrupt_after, interrupt_at
from tests.support.signals import interrupt_when
from tests.support.trajectories import continue_trajectory, make_random_actions, play_trajectory, split_rows
from vecatari.adapters import ale_py, envpool
from vecatari.wrappers import Preprocess

ACTIONS = np.array([2, 3, 1])
MASK = np.array([True, False, True])
SHORT_GAMES = {"max_num_frames_per_episode": 60}


def list_vector_calls(envs, states):
    actions = ACTIONS[: envs.batch_size]
    return [
        *[lambda: envs.step(actions)] * 3,
        lambda: envs.step(actions.tolist()),
        lambda: envs.send(actions),
        lambda: envs.reset(seed=5),
        lambda: envs.reset(seed=[2**70, None, 3], options={"reset_mask": MASK}),
        envs.reset,
        lambda: envs.restore_state(states),
        lambda: envs.restore_state(states[0], [2]),
        lambda: envs.set_ram(None, [49, 54], 100),
        envs.clone_state,
        envs.get_ram,
        envs.get_screens,
        envs.render,
        lambda: pickle.dumps(envs),
    ]


def create_vector_env(engine, factory=vecatari.make, **options):
    envs = factory("Pong", 3, engine=engine, render_mode="rgb_array", **SHORT_GAMES, **options)
    envs.reset(seed=0)
    return envs, list_vector_calls(envs, envs.clone_state()), envs.recv


def create_torch_env(engine):
    return create_vector_env(engine, pytest.importorskip("vecatari.adapters.torch").make, autoreset_mode="SameStep")


def create_envpool(engine):
    envs = envpool.make_gymnasium("Pong-v5", num_envs=3, seed=1, max_episode_steps=9, engine=engine)
    calls = [lambda: envs.step(ACTIONS[:1], [1]), lambda: envs.reset([2]), lambda: envs.step(ACTIONS), envs.reset]
    return envs, [*calls, envs.async_reset, lambda: envs.send(ACTIONS)], envs.recv


def create_ale_py(engine):
    envs = ale_py.AtariVectorEnv("pong", 3, engine=engine, **SHORT_GAMES)
    envs.reset(seed=0)
    resets = [lambda: envs.reset(seed=4), lambda: envs.reset(seed=4, options={"reset_mask": MASK})]
    return envs, [lambda: envs.step(ACTIONS), lambda: envs.send(ACTIONS), *resets], envs.recv


def create_dm_env(engine):
    envs = pytest.importorskip("vecatari.adapters.dm_env").make("Pong", 3, seed=1, engine=engine, **SHORT_GAMES)
    return envs, [lambda: envs.step(ACTIONS), envs.reset], None


def create_sb3(engine):
    envs = pytest.importorskip("vecatari.adapters.sb3").make_vec_env("Pong", 3, 1, engine=engine, **SHORT_GAMES)
    envs.reset()
    return envs, [lambda: envs.step(ACTIONS), lambda: envs.seed(7), envs.reset, envs.get_images], None


def create_tianshou(engine):
    envs = pytest.importorskip("vecatari.adapters.tianshou").make_vector_env("Pong", 3, 1, engine=engine)
    envs.reset()
    steps = [lambda: envs.step(ACTIONS), lambda: envs.step(ACTIONS[:2], [2, 0])]
    return envs, [*steps, lambda: envs.seed(7), envs.reset, lambda: envs.reset([1])], None


def create_torchrl(engine):
    envs = pytest.importorskip("vecatari.adapters.torchrl").make_env("Pong", 3, 1, engine=engine)
    tensordict = envs.reset()
    tensordict["action"] = envs.action_spec.zero() + 2
    return envs, [lambda: envs.step(tensordict.clone()), lambda: envs.set_seed(7), envs.reset], None


INTERFACES = {
    "vector": create_vector_env,
    "same_step": lambda engine: create_vector_env(engine, preset="sb3", autoreset_mode="SameStep", copy=False),
    "batch_size": lambda engine: create_vector_env(engine, batch_size=2, num_threads=1, preset="envpool"),
    "torch": create_torch_env,
    "envpool": create_envpool,
    "ale_py": create_ale_py,
    "dm_env": create_dm_env,
    "sb3": create_sb3,
    "tianshou": create_tianshou,
    "torchrl": create_torchrl,
}


def read_progress(envs):
    progress = envs._batch.export_progress()
    return progress["states"], progress["seeds"], progress["sent"], progress["current"]


def run_call(call):
    """Returns the observations of a call, if it has any, or the type of its error."""
    try:
        result = call()
    except RuntimeError as error:
        assert "in flight" in str(error)
        return RuntimeError
    return np.asarray(result[0]).tobytes() if isinstance(result, tuple) and len(result) > 3 else None


def interrupt_at_random_checkpoint(call, expected_call, rng):
    """Counts the checkpoints of the same call on an equal env, so that call runs in any case."""
    interrupt_at(lambda: run_call(call), rng.integers(count_checkpoints(lambda: run_call(expected_call))))


def interrupt_at_random_time(call, expected_call, rng):
    start_time = time.perf_counter()
    run_call(expected_call)
    interrupt_after(lambda: run_call(call), rng.random() * (time.perf_counter() - start_time))


needs_timer = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")


@pytest.mark.parametrize(
    ("engine", "name"), [*(("native", name) for name in INTERFACES), ("ale", "vector"), ("ale", "envpool")]
)
@pytest.mark.parametrize(
    "interrupt", [interrupt_at_random_checkpoint, pytest.param(interrupt_at_random_time, marks=needs_timer)]
)
def test_an_interrupted_call_either_completes_or_changes_nothing(closing, engine, name, interrupt, longer):
    (envs, calls, receive), (expected_envs, expected_calls, expected_receive) = (
        INTERFACES[name](engine) for _ in range(2)
    )
    closing(envs), closing(expected_envs)
    rng, completed_count = np.random.default_rng(0), 0
    round_count = longer * (len(calls) if engine == "ale" else max(40, 4 * len(calls)))
    for call_index in np.arange(round_count) % len(calls):
        before = read_progress(envs)
        interrupt(calls[call_index], expected_calls[call_index], rng)
        if read_progress(envs) == before != read_progress(expected_envs):
            run_call(calls[call_index])
        else:
            completed_count += 1
        assert read_progress(envs) == read_progress(expected_envs), f"call {call_index}"
        if expected_envs._batch.pending_count == 3:
            interrupt(receive, expected_receive, rng)
            if envs._batch.pending_count == 3:
                receive()
        if expected_envs._batch.started.all():
            step_index = 2 if name == "envpool" else 0
            assert run_call(calls[step_index]) == run_call(expected_calls[step_index])
    assert completed_count


def test_an_interrupted_preprocess_continues_its_games(make):
    inner_envs = make("Pong", 2, preset="raw", autoreset_mode="Disabled", frameskip=1, max_num_frames_per_episode=10)
    envs, rng = Preprocess(inner_envs, autoreset_mode="NextStep"), np.random.default_rng(0)
    envs.reset(seed=0)
    checkpoint_count, frame_numbers = count_checkpoints(lambda: envs.step([0, 0])), np.zeros(2)
    for _ in range(40):
        interrupt_at(lambda: envs.step([0, 0]), rng.integers(checkpoint_count))
        info = envs.step([0, 0])[-1]
        assert (info["frame_number"] >= frame_numbers).all()
        frame_numbers = info["frame_number"]
    assert frame_numbers.min() > 100


@pytest.mark.parametrize("thread_count", [1, 2])
def test_ctrl_c_stops_a_long_step_between_envs(make, engine, thread_count):
    env_count = 24 if engine == "ale" else 600  # A step of several seconds.
    envs = make("Pong", env_count, frameskip=1000, num_threads=thread_count, obs_type="ram")
    single_env = make("Pong", frameskip=1000, obs_type="ram")
    single_env.reset(seed=0)
    [before], _, [after] = single_env.clone_state(), single_env.step([0]), single_env.clone_state()
    envs.restore_state(before)
    frame_numbers = envs._batch.engine.abis["frame_number"]
    initial_frame_numbers = frame_numbers.copy()
    interrupt_when(lambda: (frame_numbers > initial_frame_numbers).any())
    with pytest.raises(KeyboardInterrupt):
        envs.step(np.zeros(env_count, int))
    assert set(envs.clone_state()) == {before, after}


def test_an_interrupted_reset_keeps_the_seeds_of_the_remaining_envs(closing):
    envs, expected_envs = (closing(vecatari.make("Pong", 12, engine="ale", num_threads=1)) for _ in range(2))
    interrupt_when(lambda: envs._batch.started.any())
    with pytest.raises(KeyboardInterrupt):
        envs.reset(seed=0)
    is_remaining = ~envs._batch.started
    assert is_remaining.any()
    with pickle.loads(pickle.dumps(envs)) as loaded:
        actual = split_rows(loaded.reset(options={"reset_mask": is_remaining}), ())
    assert actual == split_rows(expected_envs.reset(seed=0), ())


def test_ctrl_c_during_recv_keeps_the_pending_results(make, engine):
    env_count = 4 if engine == "ale" else 100
    envs = make("Pong", env_count, frameskip=1000, num_threads=1)
    envs.reset(seed=0)
    frame_numbers = envs._batch.engine.abis["episode_frame_number"]
    expected = frame_numbers + 1000
    with pytest.raises(KeyboardInterrupt):
        envs.send(np.zeros(env_count, int))
        interrupt_when(lambda: frame_numbers[0] == expected[0])
        envs.recv()
    assert np.array_equal(envs.recv()[-1]["episode_frame_number"], expected)


def test_a_rom_that_fails_to_load_costs_neither_the_game_nor_the_seed(closing, monkeypatch):
    envs = closing(vecatari.make("Pong", 2, engine="ale"))
    expected, actions = play_trajectory(envs, 3, seed=1)[0], make_random_actions(envs, 3)
    ram = envs.get_ram()
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("vecatari.engines.ale.engine.get_rom_path", None)
        envs.reset(seed=1)
    assert np.array_equal(envs.get_ram(), ram) and continue_trajectory(envs, actions)
    assert split_rows(envs.reset()) == expected
