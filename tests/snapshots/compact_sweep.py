"""Checks the compact states of every game against full ones: `python -m tests.snapshots.compact_sweep`.

VECATARI_TRANSLATE=0 avoids compiling each game.
"""

import argparse
import sys

import numpy as np

import vecatari
from tests.support.trajectories import make_random_actions
from vecatari.engines.registry import ENGINES
from vecatari.games import GAMES

MAX_COMPACT_SIZE = 1000
# The step cap adds the optional section that a compact state can have.
OPTIONS = {"obs_type": "ram", "stack_num": 1, "repeat_action_probability": 0, "max_episode_steps": 27_000}


def check_compact_states(game, engine, round_count, step_count):
    """Asserts that compact states continue as full ones do until the game ends. Returns their largest size in bytes.

    Each round restores the source's state into an env with another history, and then steps both.
    """
    with (
        vecatari.make(game, engine=engine, **OPTIONS) as source,
        vecatari.make(game, engine=engine, **OPTIONS) as target,
    ):
        observations, sizes = source.reset(seed=0)[0], []
        for round_index in range(round_count):
            [full_state], [compact_state] = source.clone_state(), source.clone_state(compact=True)
            assert compact_state.key == full_state.key
            sizes.append(len(data := compact_state.to_bytes()))
            np.testing.assert_array_equal(target.restore_state(vecatari.State.from_bytes(data))[0], observations)
            source.restore_state(full_state)
            for action in make_random_actions(source, step_count, seed=round_index):
                expected, actual = source.step(action), target.step(action)
                np.testing.assert_equal(actual, expected)
                observations = expected[0]
                if expected[4]["game_over"][0]:
                    observations = source.reset()[0]
                    break
            target.reset(seed=round_index + 1)
    assert max(sizes) <= MAX_COMPACT_SIZE
    return max(sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--engine", choices=list(ENGINES), default="native")
    parser.add_argument("--rounds", type=int, default=4, help="the number of states of each game")
    parser.add_argument("--steps", type=int, default=100, help="the number of steps compared after each restore")
    arguments, sizes = parser.parse_args(), []
    for game in arguments.games:
        try:
            sizes.append(check_compact_states(game, arguments.engine, arguments.rounds, arguments.steps))
        except AssertionError as error:
            print(f"{game}: {error!r}", flush=True)
    print(f"{len(sizes)} of {len(arguments.games)} games pass, with states of at most {max(sizes, default=0)} bytes")
    return int(len(sizes) < len(arguments.games))


if __name__ == "__main__":
    sys.exit(main())
