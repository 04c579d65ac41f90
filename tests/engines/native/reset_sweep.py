"""Compares the cached resets of every game with ALE's: `python -m tests.engines.native.reset_sweep`.

VECATARI_TRANSLATE=0 avoids compiling each game.
"""

import argparse
import contextlib
import sys

import numpy as np

import vecatari
from tests.support.trajectories import compute_digest, continue_trajectory, make_random_actions, split_rows
from vecatari.games import GAMES
from vecatari.hardware.constants import RAM_SIZE

# The envs draw equal timer counts, so the first records a reset, and the others can hit it from different RAM.
ENV_COUNT = 3
# Full-size screens without max pooling, which could hide a wrong pixel.
OPTIONS = {"img_height": None, "img_width": None, "stack_num": 1, "maxpool": False, "frameskip": 3, "num_threads": 1}
_POKE_COUNTS = (0, 8, RAM_SIZE)


def get_engine(envs):
    return envs._batch.engine


def generate_results(envs, round_count):
    """Yields a label and the results of each call, with resets after random play, RAM writes, restores and seeds."""
    rng = np.random.default_rng(0)
    yield "the first reset", split_rows(envs.reset(seed=0))
    for round_index in range(round_count):
        actions = make_random_actions(envs, int(rng.integers(1, 12)), round_index).repeat(2, axis=0)
        yield f"play in round {round_index}", continue_trajectory(envs, actions)
        if round_index % 4 == 1:
            states = envs.clone_state()
        elif round_index % 4 == 2:
            yield f"the restore in round {round_index}", split_rows(envs.restore_state(states[::-1]))
        for env_index in range(envs.num_envs):
            for address in rng.permutation(RAM_SIZE)[: _POKE_COUNTS[(round_index + env_index) % 3]].tolist():
                envs.set_ram(env_index, address, int(rng.integers(256)))
        seed = round_index if round_index % 8 == 3 else None
        yield f"the reset in round {round_index}", split_rows(envs.reset(seed=seed))
    yield "the last play", continue_trajectory(envs, make_random_actions(envs, 4))


def compare_resets(game, round_count, *, with_ale=True, after_call=lambda envs: None, **options):
    """Asserts that a batch with the reset cache equals one on ALE, and in its state bytes one without the cache.

    Returns the number of hits. `after_call` receives the batch with the cache after each comparison.
    """
    with contextlib.ExitStack() as stack:
        cached, uncached, *ale_batches = batches = [
            stack.enter_context(vecatari.make(game, ENV_COUNT, engine=engine, **OPTIONS | options))
            for engine in ["native", "native", "ale"][: 2 + with_ale]
        ]
        get_engine(uncached).disable_reset_cache()
        for (label, actual), (_, uncached_results), *ale_calls in zip(
            *(generate_results(envs, round_count) for envs in batches), strict=True
        ):
            for ale, (_, expected) in zip(ale_batches, ale_calls, strict=True):
                assert compute_digest(cached.get_ram()) == compute_digest(ale.get_ram()), f"ALE's RAM differs: {label}"
                assert actual == expected, f"ALE's results differ: {label}"
            assert actual == uncached_results, f"the uncached results differ: {label}"
            for state, uncached_state in zip(cached.clone_state(), uncached.clone_state(), strict=True):
                is_equal = state.to_bytes() == uncached_state.to_bytes()
                assert is_equal, f"the uncached state bytes differ: {label}"
            after_call(cached)
        assert not get_engine(uncached).consoles["reset_hit_count"].any()
        return int(get_engine(cached).consoles["reset_hit_count"].sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--rounds", type=int, default=11, help="the number of resets of each env after its first")
    arguments = parser.parse_args()
    game_count, failure_count = len(arguments.games), 0
    for game in arguments.games:
        try:
            print(f"{game}: equal, with {compare_resets(game, arguments.rounds)} hits", flush=True)
        except AssertionError as error:
            failure_count += 1
            print(f"{game}: {error}", flush=True)
    print(f"{game_count - failure_count} of {game_count} games reset as ALE does")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
