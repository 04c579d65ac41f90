"""Compares the single env and `make_atari_env` with the libraries that they replace, on the 57 standard games.

Run it as `python -m tests.env.sweep_drop_ins [GAME ...]`.
"""

import argparse

from tests.support.drop_in_comparisons import compare_atari_envs, compare_envs, create_env_pair
from vecatari.games import STANDARD_57, get_title

NO_FRAMESKIP_V4 = {"frameskip": 1, "repeat_action_probability": 0.0}  # ale-py has no such id for Surround.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=STANDARD_57, help="ROM ids")
    parser.add_argument("--steps", type=int, default=1000, help="steps of each env")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for title in map(get_title, arguments.games):
        single_events = compare_envs(*create_env_pair(f"{title}-v5"), arguments.steps, arguments.seed)
        sb3_events = compare_atari_envs(
            f"ALE/{title}-v5", arguments.steps, 1, arguments.seed, env_kwargs=NO_FRAMESKIP_V4
        )
        print(f"{title}: identical. Single env: {dict(+single_events)}. SB3: {dict(+sb3_events)}", flush=True)


if __name__ == "__main__":
    main()
