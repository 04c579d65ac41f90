"""Restores and plays corrupted states whose checksums are valid: `python -m tests.reliability.fuzz`.

Each must be rejected with ValueError or give a valid run. On the native engine, the next reset must also equal that of
envs without the reset cache. With NUMBA_BOUNDSCHECK=1, an out-of-bounds index aborts.
"""

import argparse
import collections
import contextlib
import random
import struct

import numpy as np

import vecatari
from tests.support.state_editor import StateEditor
from tests.support.trajectories import make_random_actions, play_trajectory
from vecatari.engines.ale.snapshot import FALSE, TRUE
from vecatari.engines.native.engine import get_reset_cache
from vecatari.hardware.constants import RAM_SIZE
from vecatari.jit.pointers import are_guards_intact
from vecatari.snapshots.format_1 import LAYOUTS

# Paddles, PAL, partial frames, a menu, and every cartridge type.
GAMES = ["breakout", "air_raid", "qbert", "berzerk", "asteroids", "crossbow", "elevator_action", "klax"]
GAMES += ["montezuma_revenge", "robotank", "pitfall2"]
STATE_FORMATS = {
    "format 1": {"noop_max": 0},
    "sections": {"noop_max": 6, "seed_method": "mt19937", "max_episode_steps": 1000},
    "compact": {"noop_max": 6, "obs_type": "ram", "max_episode_steps": 1000},
}
"""The options of envs whose states have each format."""
_BOUNDARY_VALUES = [0, 1, -1, 2, 7, 8, 127, 159, 160, 228, 255, 256, TRUE, FALSE]
_BOUNDARY_VALUES += [2**15, 2**16, 2**29 - 1, 2**31 - 1, -(2**31)]
_TRIALS_PER_RESET = 8


def _splice_random_bytes(rng, data):
    start = rng.randrange(len(data))
    data[start : start + rng.choice([0, 1, 1, 8, len(data)])] = rng.randbytes(rng.choice([0, 1, 1, 8]))


def _mutate_field(rng, editor, field):
    values = editor.fields[field.path].reshape(-1)
    if field.bounds:
        low, high = field.bounds
        nearby_value = min(high, max(low, values[0].item() + rng.randint(-300, 300)))
        values[rng.randrange(len(values))] = rng.choice([low, high, nearby_value, rng.uniform(low, high)])
    else:
        values[:] = np.frombuffer(rng.choice([rng.randbytes(field.size), bytes(field.size)]), values.dtype)


def _mutate_ale_integer(rng, ale_state):
    """Overwrites one 32-bit field of `ale_state`, outside the text that serializes the random generators."""
    sections = [(0, 24), (ale_state.index(b"M6502Low") + 8, 56), (ale_state.index(b"M6532") + 5, 544)]
    sections += [(ale_state.index(b"TIA") + 3, 216)] * 3 + [(ale_state.index(b"System") + 6, 4)]
    name_offset = ale_state.index(b"Cartridge")
    start = name_offset + ale_state[name_offset - 4]
    start, size = rng.choice([*sections, (start, ale_state.rindex(b"\0", 0, -8) - 3 - start)])
    byte_offset = start + 4 * rng.randrange(size // 4)
    nearby_value = np.int64(struct.unpack_from("<i", ale_state, byte_offset)[0] + rng.randint(-300, 300)).astype(
        np.int32
    )
    struct.pack_into(
        "<i", ale_state, byte_offset, rng.choice([rng.choice(_BOUNDARY_VALUES), rng.randrange(256), nearby_value])
    )


def corrupt_state(rng, state):
    """Returns the bytes of `state` with a random mutation and a valid checksum."""
    editor = StateEditor.from_state(state)
    fields = [field for field in LAYOUTS[state.engine].fields if field.path in editor.fields.dtype.names]
    mutation_type = rng.randrange(10)
    if mutation_type < 3:
        sections = [editor.metadata, editor.images, editor.engine_state, editor.extension]
        _splice_random_bytes(rng, rng.choice([section for section in sections if section]))
    elif mutation_type == 3 and editor.extension and rng.randrange(2):
        editor.extension[rng.randrange(min(28, len(editor.extension)))] = rng.choice([0, 1, 4, 7, 63, 255])
    elif mutation_type == 3:
        field_bytes = editor.fields.view(np.uint8)[:700]  # The rest is the words of the random generators.
        field_bytes[rng.randrange(len(field_bytes))] = rng.randrange(256)
    elif editor.engine_state and mutation_type > 4:
        for _ in range(rng.choice([1, 2, 6])):
            _mutate_ale_integer(rng, editor.engine_state)
    else:
        for field in rng.sample(fields, rng.choice([1, 4, 16])):
            _mutate_field(rng, editor, field)
    return editor.to_bytes()


def _assert_resets_equal(rng, envs, uncached_envs):
    """Writes random bytes to the RAM of `envs`, and compares its next reset with an emulated one."""
    addresses = rng.sample(range(RAM_SIZE), rng.choice([0, 0, 8, RAM_SIZE]))
    envs.set_ram(0, addresses, list(rng.randbytes(len(addresses))))
    uncached_envs.restore_state(envs.clone_state())
    np.testing.assert_equal(envs.reset(), uncached_envs.reset())
    assert envs.clone_state() == uncached_envs.clone_state(), "the reset cache changed a reset"


def _play_single_env(env, data):
    env.restore_state(vecatari.ALEState(b"\1" + data))
    assert env.step(1)[0] in env.observation_space
    env.restore_state(env.clone_state())


def fuzz_game(game, engine, trial_count, seed=0, state_format="format 1"):
    """Returns the counts of corrupted states that were "rejected" and that "ran", from an empty reset cache."""
    rng, outcomes = random.Random(f"{game} {seed}"), collections.Counter()
    is_compact, is_native = state_format == "compact", engine == "native"
    with contextlib.ExitStack() as stack:
        get_reset_cache.cache_clear()
        stack.callback(get_reset_cache.cache_clear)
        envs, uncached_envs = (
            stack.enter_context(vecatari.make(game, engine=engine, **STATE_FORMATS[state_format])) for _ in range(2)
        )
        uncached_envs._batch.engine.disable_reset_cache()
        single_env = None if is_compact else stack.enter_context(vecatari.AtariEnv(game, engine=engine))
        envs.reset(seed=0)
        states, expected = envs.clone_state(compact=is_compact), play_trajectory(envs, 30)
        states += envs.clone_state(compact=is_compact)
        for trial in range(trial_count):
            try:
                data = corrupt_state(rng, rng.choice(states))
                envs.restore_state(vecatari.State.from_bytes(data), include_rng=not is_compact)
            except ValueError:
                outcomes["rejected"] += 1
                continue
            outcomes["ran"] += 1
            for action in make_random_actions(envs, 2, trial):
                observation, reward, *_ = envs.step(action)
                assert observation in envs.observation_space and np.isfinite(reward)
            envs.clone_state(compact=is_compact)
            if outcomes["ran"] % _TRIALS_PER_RESET:
                continue
            if is_native:
                _assert_resets_equal(rng, envs, uncached_envs)
            else:
                envs.reset()
            if single_env is not None:
                _play_single_env(single_env, data)
        assert are_guards_intact(), "a kernel wrote outside its buffer"
        assert play_trajectory(envs, 30) == expected, "the corruption persisted after a seeded reset"
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=GAMES)
    parser.add_argument("--engine", choices=["native", "ale"], default="native")
    parser.add_argument("--trials", type=int, default=1000, help="the number of trials for each game and format")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for game in options.games:
        for state_format in STATE_FORMATS:
            outcomes = fuzz_game(game, options.engine, options.trials, options.seed, state_format)
            print(f"{game}, {state_format}: {dict(outcomes)}", flush=True)


if __name__ == "__main__":
    main()
