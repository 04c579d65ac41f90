"""Defines short runs that must have equal results on every platform, and hashes those results.

`python -m tests.platforms.cases` regenerates digests.json. Run it on Linux x86-64, where other tests compare with ALE.
"""

import hashlib
import json
from pathlib import Path

import numpy as np

import vecatari
from vecatari.config.presets import PRESETS

DIGESTS_PATH = Path(__file__).with_name("digests.json")
CARTRIDGE_GAMES = ("breakout", "ms_pacman", "crossbow", "elevator_action", "klax", "tutankham", "robotank", "pitfall2")
"""One game for each cartridge type."""
CASES = {
    **{game: {"game": game} for game in CARTRIDGE_GAMES},
    **{f"preset-{preset}": {"game": "breakout", "preset": preset} for preset in PRESETS},
    "continuous": {"game": "pong", "continuous": True},
}
"""The arguments of `vecatari.make` for each case."""

_ENV_COUNT = 2
_STEP_COUNT = 30
_EPISODE_STEP_COUNT = 45  # An episode ends during the second call of `hash_steps`.


def make_envs(name, engine):
    return vecatari.make(
        **CASES[name],
        num_envs=_ENV_COUNT,
        num_threads=2,
        engine=engine,
        max_episode_steps=_EPISODE_STEP_COUNT,
        autoreset_mode="NextStep",  # The default depends on Gymnasium's version.
    )


def _update_digest(digest, value):
    """Hashes the dtypes and shapes of the arrays in `value` too. An episode's duration, "t", is omitted."""
    if isinstance(value, dict):
        value = [item for item in sorted(value.items()) if item[0] != "t"]
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest.update(f"{value.dtype.name}{value.shape}".encode() + value.tobytes())
    elif isinstance(value, tuple | list | np.ndarray):
        for item in value:
            _update_digest(digest, item)
    else:
        digest.update(value if isinstance(value, bytes) else str(value).encode())


def hash_value(value):
    digest = hashlib.sha256()
    _update_digest(digest, value)
    return digest.hexdigest()[:16]


def _get_action(envs, action_index):
    if envs.options.continuous:
        return [action_index % 5 / 4, action_index % 7 - 3, action_index % 2]
    return action_index % envs.single_action_space.n


def hash_steps(envs):
    """Steps `envs` with fixed actions, and hashes the results, the RAM and the screens."""
    step_digests = []
    for step_index in range(_STEP_COUNT):
        actions = [_get_action(envs, 1 + step_index // (2 + env_index)) for env_index in range(_ENV_COUNT)]
        step_digests.append(hash_value([envs.step(actions), envs.get_ram(), envs.get_screens()]))
    return hash_value(step_digests)


def hash_start(envs):
    """Resets and steps `envs`, which leaves them in the state from which the "continuation" digest starts."""
    return hash_value([envs.reset(seed=1), hash_steps(envs)])


def compute_digests(name, engine):
    """Returns the digests of a case. ALE's state bytes depend on its C++ library, so only their keys are hashed."""
    with make_envs(name, engine) as envs:
        start_digest, states = hash_start(envs), envs.clone_state()
        state_digest = hash_value([state.to_bytes() if engine == "native" else state.key for state in states])
        return {"start": start_digest, f"{engine}_states": state_digest, "continuation": hash_steps(envs)}


def load_digests(name):
    return json.loads(DIGESTS_PATH.read_text())[name]


def main():
    digests = {name: compute_digests(name, "native") | compute_digests(name, "ale") for name in CASES}
    lines = [f" {json.dumps(name)}: {json.dumps(case_digests)}" for name, case_digests in digests.items()]
    DIGESTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
