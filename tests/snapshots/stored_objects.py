"""Generates the files in release_0_1/ and release_0_2/, one for each kind of object that users can store.

With that release as the importable `vecatari`, `python -c "from tests.snapshots.stored_objects import main; main()"`
adds the missing files. If a test of these files fails, fix the reader; do not regenerate them. Each file is a
gzip-compressed pickle, in which a `State` or an `ALEState` is in its byte format.
"""

import functools
import gzip
import hashlib
import importlib
import json
import pickle
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np

import vecatari

RELEASES = ("0_1", "0_2")
ENV_COUNT, STEP_COUNT = 2, 45
_SMALL = {"img_height": 21, "img_width": 20}
_SHORT = {"max_episode_steps": 30, **_SMALL}
_CAPPED = {"max_num_frames_per_episode": 150, **_SMALL}  # Version 0.1 has no `max_episode_steps`.
_RAM = {"obs_type": "ram", "repeat_action_probability": 0}


class Case(NamedTuple):
    create: Callable
    """Returns the object to store."""
    generate_results: Callable
    """Takes that object or its copy, and yields the arrays that it must reproduce."""
    library: str = "vecatari"
    releases: tuple[str, ...] = ("0_2",)
    """The releases whose pickle is stored."""
    serialize: Callable = functools.partial(pickle.dumps, protocol=4)


def _import_adapter(name):
    return importlib.import_module(f"vecatari.adapters.{name}")


def _play(envs, row_count=ENV_COUNT):
    """Yields the results of fixed actions, without the info. With `row_count=None`, `envs` has no batch axis."""
    for index in range(STEP_COUNT):
        result = envs.step(index // 3 % 4 if row_count is None else np.full(row_count, index // 3 % 4))
        if hasattr(result, "step_type"):
            yield from (result.step_type, result.reward or 0) if row_count is None else result[:3]
            yield getattr(result.observation, "obs", result.observation)
        else:
            yield from result[:-1]


def _play_single_env(env):
    yield from _play(env, None)
    yield from (env.reset()[0], env.action_space.sample(), env.ale.getRAM())


def _receive_and_play(envs):
    for result in [envs.recv(), *(envs.step(np.ones(ENV_COUNT, int)) for _ in range(STEP_COUNT))]:
        yield from result[:-1]
        final_info = result[-1].get("final_info", {})
        yield from (final_info["episode"][name] for name in "rl" if "episode" in final_info)
        yield from (result[-1][name] for name in ("final_obs", "lives") if name in result[-1])


def _play_and_reset_subset(envs):
    """Tianshou's envs have no autoreset."""
    for index in range(STEP_COUNT):
        *arrays, _ = envs.step(np.full(ENV_COUNT, index % 4))
        yield from arrays
        if len(ended_indices := np.flatnonzero(arrays[2] | arrays[3])):
            yield envs.reset(ended_indices)[0]


def _start(envs, play=_play, **reset_arguments):
    envs.reset(**reset_arguments)
    list(play(envs))
    return envs


def _send_last_step(envs, **reset_arguments):
    """Leaves a step in flight that reaches the cap, so that its pending results include the end of a game."""
    envs.reset(**reset_arguments)
    for _ in range(_SHORT["max_episode_steps"] - 1):
        envs.step(np.ones(ENV_COUNT, int))
    envs.send(np.ones(ENV_COUNT, int))
    return envs


def _create_state_case(engine, is_compact, **options):
    def make_envs():
        return vecatari.make("breakout", ENV_COUNT, engine=engine, **_SMALL | options)

    def generate_results(state):
        with make_envs() as envs:
            envs.reset(seed=7)
            yield from (np.frombuffer(state.key, np.uint8), envs.restore_state(state)[0], *_play(envs))

    return Case(lambda: _start(make_envs(), seed=1).clone_state(compact=is_compact)[0], generate_results)


def _create_single_env(engine):
    env = gymnasium.make("vecatari/Breakout-v0", engine=engine, mode=4).unwrapped
    env.action_space.seed(1)
    return _start(env, _play_single_env, seed=1)


def _continue_ale_state(state):
    env = vecatari.AtariEnv("breakout", engine="native")
    env.restore_state(state)
    return _play(env, None)


def _create_pool(env_type, **options):
    return _import_adapter("envpool").make("Breakout-v5", env_type, num_envs=ENV_COUNT, **_SHORT, **options)


def _create_sb3_atari_env():
    env_kwargs = {"max_num_frames_per_episode": 150}
    return _import_adapter("sb3").make_atari_env("BreakoutNoFrameskip-v4", ENV_COUNT, 1, env_kwargs=env_kwargs)


def _create_preprocess():
    envs = vecatari.make("breakout", ENV_COUNT, preset="raw", frameskip=1, autoreset_mode="Disabled")
    return vecatari.wrappers.Preprocess(envs, frameskip=(2, 5), autoreset_mode="NextStep", **_SMALL)


def _make_with_options(options):
    with vecatari.make("breakout", ENV_COUNT, **options.to_builtin_dict()) as envs:
        yield envs.reset(seed=1)[0]


def _play_sb3(envs):
    for _ in range(STEP_COUNT):
        *arrays, infos = envs.step(np.ones(ENV_COUNT, int))
        yield from arrays
        yield from (info["episode"][name] for info in infos if "episode" in info for name in "rl")


def _reset_and_play_sb3(envs):
    yield envs.reset()
    yield from (info[name] for info in envs.reset_infos for name in ("lives", "seeds") if name in info)
    yield from _play_sb3(envs)


def _reseed_sb3(envs):
    """Leaves a deferred seed, and actions for `step_wait`."""
    _start(envs).seed(5)
    envs.action_space.seed(2)
    envs.step_async(np.full(ENV_COUNT, 3))
    return envs


def _finish_sb3_step(envs):
    yield from (*envs.step_wait()[:-1], [envs.action_space.sample() for _ in range(9)], *_play_sb3(envs))
    yield from _reset_and_play_sb3(envs)


def _create_reseeded_sb3_atari_env():
    """Without FIRE and no-op starts, a reset depends on whether the game has begun, and reports its seeds."""
    arguments = {"wrapper_kwargs": {"noop_max": 0}, "env_kwargs": {"max_num_frames_per_episode": 150}}
    envs = _start(_import_adapter("sb3").make_atari_env("MsPacmanNoFrameskip-v4", ENV_COUNT, 1, **arguments))
    envs.seed(5)
    return envs


def _create_partly_seeded_tianshou():
    envs = _start(_import_adapter("tianshou").make_vector_env("pong", ENV_COUNT, 1, **_CAPPED), _play_and_reset_subset)
    envs.seed(5)
    envs.reset([0])
    return envs


def _create_torchrl(**options):
    env = _import_adapter("torchrl").make_env("pong", ENV_COUNT, 1, **_CAPPED, **options)
    list(_play_torchrl(env))
    env.set_seed(5)
    return env


def _play_torchrl(env):
    def act(tensordict):
        return tensordict.set("action", env.action_spec.zero() + 2)

    rollout = env.rollout(STEP_COUNT, act, break_when_any_done=False)
    return [rollout["next", name] for name in ("observation", "reward", "done")]


def _create_partly_started_pool():
    pool = _create_pool("gymnasium", seed=5)
    pool.reset(np.array([1]))
    return pool


def _create_async_pool():
    pool = _create_pool("gymnasium", batch_size=1, num_threads=1)
    pool.async_reset()
    return pool


def _send_one_step(envs):
    envs.send(np.ones(1, int))
    return ()


def _play_each_env(envs):
    """Returns the first results of each env in a partial batch, which do not depend on the order of arrival."""
    histories = [[] for _ in range(ENV_COUNT)]
    while min(map(len, histories)) < STEP_COUNT:
        *arrays, info = envs.recv()
        histories[info["env_id"][0]].append(arrays)
        envs.send(np.ones(1, int), info["env_id"])
    return [array for history in histories for arrays in history[:STEP_COUNT] for array in arrays]


def _create_ale_py_with_pending_results():
    options = {"autoreset_mode": "SameStep", "max_num_frames_per_episode": 120, "grayscale": False, **_SMALL}
    return _send_last_step(_import_adapter("ale_py").AtariVectorEnv("breakout", ENV_COUNT, **options), seed=1)


def _serialize_from_signal_handler(envs):
    """Steps `envs`, and returns the pickle that a handler takes during that call."""
    pickles = []

    class SignalingActions:
        def __array__(self, dtype=None, copy=None):
            signal.raise_signal(signal.SIGINT)
            return np.ones(ENV_COUNT, int)

    previous_handler = signal.signal(signal.SIGINT, lambda *unused: pickles.append(pickle.dumps(envs, protocol=4)))
    envs.step(SignalingActions())
    signal.signal(signal.SIGINT, previous_handler)
    return pickles[-1]


def _create_rendering_preprocess():
    envs = vecatari.make("breakout", ENV_COUNT, render_mode="rgb_array", frameskip=1, autoreset_mode="Disabled", **_RAM)
    return _start(vecatari.wrappers.Preprocess(envs, "render", autoreset_mode="SameStep", **_SMALL), seed=1)


def _create_record_frames():
    with tempfile.TemporaryDirectory() as output_directory:
        envs = vecatari.wrappers.RecordFrames(vecatari.make("pong", ENV_COUNT, **_SMALL), output_directory, 1)
        envs.reset(seed=1)
    envs.folder = Path("frames")
    return envs


def _record_frame(envs):
    with tempfile.TemporaryDirectory() as output_directory:
        envs.folder = Path(output_directory)
        (envs.folder / "env-1").mkdir()
        return envs.step(np.ones(ENV_COUNT, int))[0], [int(path.stem) for path in envs.folder.glob("*/*.png")]


def _create_annotated_pool():
    pool = _create_pool("gymnasium")
    pool.run_id, pool._owner, pool.num_envs = 7, pool, 9
    pool.single_observation_space = gymnasium.spaces.Discrete(3)
    pool.metadata["render_fps"] = 11
    return pool


def _read_annotations(pool):
    return pool.run_id, pool._owner is pool, pool.num_envs, pool.single_observation_space.n, pool.metadata["render_fps"]


def _make_with_spec(spec):
    with gymnasium.make_vec(spec, ENV_COUNT, **_SMALL) as envs:
        yield from (envs.reset(seed=1)[0], callable(gymnasium.envs.registration.load_env_creator(spec.entry_point)))


def _make_with_fields(options):
    with vecatari.make("breakout", ENV_COUNT, **vars(options)) as envs:
        yield envs.reset(seed=1)[0]


_SAME_STEP = {"autoreset_mode": "SameStep", "record_episode_statistics": True, **_SHORT}
_play_unbatched = functools.partial(_play, row_count=None)

CASES = {
    "state_progress": _create_state_case("native", False, max_episode_steps=30),
    "state_noop_rng": _create_state_case("native", False, seed_method="random_state", max_num_frames_per_episode=150),
    "state_sections_ale": _create_state_case("ale", False, preset="envpool", max_episode_steps=30),
    "state_compact": _create_state_case("native", True, **_RAM),
    "state_compact_progress": _create_state_case("native", True, max_episode_steps=30, **_RAM),
    "state_compact_ale": _create_state_case("ale", True, **_RAM),
    "ale_state": Case(lambda: _create_single_env("native").clone_state(include_rng=True), _continue_ale_state),
    "single_env": Case(lambda: _create_single_env("native"), _play_single_env),
    "single_env_ale": Case(lambda: _create_single_env("ale"), _play_single_env),
    "vector_env": Case(
        lambda: _send_last_step(vecatari.make(["breakout", "pong"], ENV_COUNT, **_SAME_STEP), seed=1), _receive_and_play
    ),
    "torch": Case(
        lambda: _send_last_step(
            _import_adapter("torch").make("breakout", ENV_COUNT, device="cpu", **_SAME_STEP), seed=1
        ),
        _receive_and_play,
        "torch",
    ),
    "rllib": Case(lambda: _start(_import_adapter("rllib").make_runner_env("pong", ENV_COUNT, **_SHORT), seed=1), _play),
    "envpool": Case(lambda: _send_last_step(_create_pool("gymnasium")), _receive_and_play),
    "envpool_unstarted": Case(lambda: _create_pool("gym", gym_reset_return_info=False, seed=5), _play),
    "envpool_dm": Case(lambda: _start(_create_pool("dm")), _play, "dm_env"),
    "ale_py": Case(
        lambda: _start(_import_adapter("ale_py").AtariVectorEnv("breakout", ENV_COUNT, **_SMALL), seed=1), _play
    ),
    "dm_env": Case(
        lambda: _start(_import_adapter("dm_env").make("pong", ENV_COUNT, seed=1, **_SHORT)), _play, "dm_env"
    ),
    "dm_env_single": Case(lambda: _import_adapter("dm_env").make("pong", seed=1, **_SHORT), _play_unbatched, "dm_env"),
    "sb3": Case(
        lambda: _start(_import_adapter("sb3").make_vec_env("breakout", ENV_COUNT, 1, **_SHORT)),
        _play,
        "stable_baselines3",
    ),
    "sb3_atari_env": Case(lambda: _start(_create_sb3_atari_env()), _play, "stable_baselines3"),
    "tianshou": Case(
        lambda: _start(
            _import_adapter("tianshou").make_vector_env("pong", ENV_COUNT, 1, **_SHORT), _play_and_reset_subset
        ),
        _play_and_reset_subset,
        "tianshou",
    ),
    "preprocess": Case(lambda: _start(_create_preprocess(), seed=1), _play),
    "options": Case(lambda: vecatari.make("breakout", preset="envpool", **_SMALL).options, _make_with_options),
    "evaluation_result": Case(
        lambda: vecatari.evaluate(lambda rows: np.ones(len(rows), int), ["alien"], 2, num_envs=2, max_episode_steps=99),
        lambda result: (result.scores["Alien"], result.lengths["alien"], result.seeds, round(result.mean, 6)),
    ),
    "cropped_options": Case(
        lambda: vecatari.make("breakout", crop=np.s_[20:, ::2], **_SMALL).options, _make_with_fields, releases=RELEASES
    ),
    "spec": Case(lambda: gymnasium.spec("vecatari/Pong-v5"), _make_with_spec, releases=RELEASES),
    "batch_size": Case(
        lambda: _start(vecatari.make("pong", ENV_COUNT, batch_size=1, **_CAPPED), _send_one_step, seed=1),
        _play_each_env,
        releases=RELEASES,
    ),
    "sb3_unstarted": Case(
        lambda: _import_adapter("sb3").make_vec_env("breakout", ENV_COUNT, 2**70, **_CAPPED),
        _reset_and_play_sb3,
        "stable_baselines3",
        RELEASES,
    ),
    "sb3_reseeded": Case(
        lambda: _reseed_sb3(_import_adapter("sb3").make_vec_env("breakout", ENV_COUNT, 1, **_CAPPED)),
        _finish_sb3_step,
        "stable_baselines3",
        RELEASES,
    ),
    "sb3_atari_env_reseeded": Case(_create_reseeded_sb3_atari_env, _reset_and_play_sb3, "stable_baselines3"),
    "tianshou_partly_seeded": Case(_create_partly_seeded_tianshou, _play_and_reset_subset, "tianshou", RELEASES),
    # No file is stored for TorchRL, because its pickle holds that library's internal objects.
    "torchrl": Case(_create_torchrl, _play_torchrl, "torchrl", ()),
    "torchrl_device": Case(lambda: _create_torchrl(device="cpu"), _play_torchrl, "torchrl", ()),
    "envpool_partly_started": Case(_create_partly_started_pool, _play),
    "envpool_async": Case(_create_async_pool, _play_each_env),
    "envpool_annotated": Case(_create_annotated_pool, _read_annotations),
    "envpool_spec": Case(
        lambda: _import_adapter("envpool").make_spec("Pong-v5", **_SMALL),
        lambda spec: (spec.config.img_width, spec.action_space.n, spec.state_array_spec["obs"].shape),
    ),
    "envpool_time_step": Case(
        lambda: _create_pool("dm").reset(),
        lambda time_step: (time_step.observation.obs, time_step.observation.players.env_id),
        "dm_env",
    ),
    "ale_py_pending": Case(_create_ale_py_with_pending_results, _receive_and_play),
    "preprocess_handler": Case(
        lambda: _start(_create_preprocess(), seed=1), _play, serialize=_serialize_from_signal_handler
    ),
    "preprocess_render": Case(_create_rendering_preprocess, _play),
    "record_frames": Case(_create_record_frames, _record_frame, "PIL"),
}


def compute_results_digest(name, stored_object):
    """Hashes the values, but not the dtypes, of the results of the case `name`."""
    digest = hashlib.sha256()
    for array in CASES[name].generate_results(stored_object):
        digest.update(np.asarray(array).astype("<f8").tobytes())
    return digest.hexdigest()[:32]


def get_directory(release):
    return Path(__file__).with_name(f"release_{release}")


def read_manifest(release):
    return json.loads((get_directory(release) / "manifest.json").read_text())


def read_pickle(name, release="0_2"):
    return gzip.decompress((get_directory(release) / f"{name}.pickle.gz").read_bytes())


def main():
    release = "_".join(vecatari.__version__.split(".")[:2])
    directory, manifest = get_directory(release), read_manifest(release)
    for name, case in CASES.items():
        if release in case.releases and name not in manifest:
            original = case.create()
            (directory / f"{name}.pickle.gz").write_bytes(gzip.compress(case.serialize(original), mtime=0))
            manifest[name] = {"type": type(original).__name__, "sha256": compute_results_digest(name, original)}
    (directory / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")
