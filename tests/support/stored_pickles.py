"""Generates and checks the pickles in tests/snapshots/pickle_1/.

The generating command is `python -m vecatari.adapters.offline python THIS_FILE OUTPUT_DIRECTORY`.
The files were written with commit f80625e on PYTHONPATH. If a test fails, fix the reader; do not regenerate them.
"""

import hashlib
import json
import pickle
import sys
from pathlib import Path

import gymnasium
import numpy as np

import vecatari
from tests.support.numpy_pickles import load_or_skip
from vecatari.adapters import offline

DIRECTORY = Path(__file__).parents[1] / "snapshots" / "pickle_1"
PLACEMENT = {"num_shards": 2, "actor_options": {"num_cpus": 0.25}, "start_timeout": 300}
_KEYS_SINCE_RELEASE = {"unclipped_reward", "_unclipped_reward"}
_SMALL_IMAGES = {"img_height": 21, "img_width": 20}
_SHORT_EPISODES = {"max_num_frames_per_episode": 400, **_SMALL_IMAGES}


def _make_registered(game, num_envs, **options):
    return gymnasium.make_vec(f"vecatari:vecatari/{game}-v5", num_envs, **_SHORT_EPISODES, **options)


def _make_runner_env():
    from vecatari.adapters.rllib import ENV_ID

    return gymnasium.make_vec(ENV_ID, 2, "vector_entry_point", game="pong", **_SHORT_EPISODES)


def _make_sharded():
    from vecatari.adapters import ray as sharding

    options = {"full_action_space": True, "autoreset_mode": "SameStep", **_SHORT_EPISODES}
    return sharding.make(["breakout", "pong"], 3, **PLACEMENT, **options)


FACTORIES = {
    "make_vec": lambda: _make_registered("Pong", 2),
    "make_vec_ale": lambda: _make_registered("Pong", 1, engine="ale"),
    "make_vec_cleanrl": lambda: _make_registered("Breakout", 2, preset="cleanrl"),
    "rllib": _make_runner_env,
    "sharded": _make_sharded,
    "unfinished_games": lambda: vecatari.make(["skiing", "entombed"], 2, full_action_space=True, **_SMALL_IMAGES),
}


def _update_digest(digest, value):
    if isinstance(value, dict):
        value = tuple(sorted(item for item in value.items() if item[0] not in _KEYS_SINCE_RELEASE))
    if isinstance(value, tuple):
        for item in value:
            _update_digest(digest, item)
    elif isinstance(value, str):
        digest.update(value.encode())
    else:
        digest.update(f"{value.dtype.name}{value.shape}".encode() + value.tobytes())


def record_continuation(name, envs):
    """Hashes everything that `envs` return from here on, with the release's info keys, and counts ended episodes.

    The actions come from `action_space`, whose random state is part of a pickle.
    """
    digest, episode_count = hashlib.sha256(), 0
    if name == "sharded":
        _update_digest(digest, envs.recv())
    for _ in range(100):
        result = envs.step(envs.action_space.sample())
        _update_digest(digest, (result, envs.get_ram(), envs.get_screens()))
        episode_count += int(np.sum(result[2] | result[3]))
    if name != "unfinished_games":  # Only the games in progress are fixed there: a new one may start at another score.
        _update_digest(digest, (envs.reset(), envs.reset(seed=2)))
    return {"sha256": digest.hexdigest()[:32], "episode_count": episode_count}


def describe_envs(envs):
    """Returns the attributes that a pickle must preserve, as JSON values."""
    spec = envs.spec and {name: getattr(envs.spec, name) for name in ("id", "vector_entry_point", "kwargs")}
    return {"type": type(envs).__name__, "games": list(envs.games), "engine": envs.engine, "spec": spec}


def assert_continues_as_stored(name, envs):
    expected = json.loads((DIRECTORY / "manifest.json").read_text())[name]
    actual = describe_envs(envs) | record_continuation(name, envs)
    assert actual == expected, f"{name}.pickle: expected {expected}, found {actual}"


def load_pickle(name):
    return load_or_skip((DIRECTORY / f"{name}.pickle").read_bytes())


def main(output_directory):
    output_directory.mkdir()
    manifest = {}
    with offline.cluster(nodes=1):
        for name, make_envs in FACTORIES.items():
            with make_envs() as envs:
                envs.reset(seed=1)
                envs.action_space.seed(1)
                for _ in range(40):
                    envs.step(envs.action_space.sample())
                if name == "sharded":
                    envs.send([3, 2], [2, 0])
                (output_directory / f"{name}.pickle").write_bytes(pickle.dumps(envs, protocol=4))
                manifest[name] = describe_envs(envs) | record_continuation(name, envs)
    (output_directory / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
