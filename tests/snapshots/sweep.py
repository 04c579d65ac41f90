"""Checks that restored states of every game continue identically: `python -m tests.snapshots.sweep`.

Each state is restored into a new env and into a used one. VECATARI_TRANSLATE=0 avoids compiling each game.
"""

import argparse
import contextlib
import sys

import vecatari
from tests.support.trajectories import compute_digest, continue_trajectory, make_random_actions, split_rows
from vecatari.engines.registry import ENGINES
from vecatari.games import GAMES

# Full-size screens without max pooling, which could hide a wrong pixel. The odd frame skip reads both frame buffers.
# Without no-ops, the first state is cloned directly after the console's reset, which can end in a partial frame.
OPTIONS = {"img_height": None, "img_width": None, "stack_num": 2, "maxpool": False, "frameskip": 3, "noop_max": 0}


def _summarize_result(envs, result):
    row = split_rows(result)[0]
    return {"observation": row.obs, "info": row.info, "RAM": compute_digest(envs.get_ram()), "outcome": row[1:4]}


def find_divergence(game, engine, clone_steps, step_count):
    """Clones a state at each of `clone_steps`, restores it, and compares the next `step_count` steps with the source.

    Returns a description of the first difference, or None. The used env starts with another seed, mode and difficulty,
    and is reused for all states.
    """
    game_spec = GAMES[game]
    other_settings = {"mode": game_spec.modes[-1], "difficulty": game_spec.difficulties[-1] or None}
    with contextlib.ExitStack() as exit_stack:

        def make_envs(**settings):
            envs = vecatari.make(game, engine=engine, **OPTIONS, **settings)
            return exit_stack.enter_context(contextlib.closing(envs))

        source, used_envs = make_envs(), make_envs(**other_settings)
        actions = make_random_actions(source, max(clone_steps) + step_count).repeat(2, axis=0)
        used_envs.reset(seed=1)
        continue_trajectory(used_envs, actions[::-1][:step_count])
        history, states = [_summarize_result(source, source.reset(seed=0))], {}
        for step_index in range(max(clone_steps) + step_count):
            if step_index in clone_steps:
                states[step_index] = vecatari.State.from_bytes(source.clone_state()[0].to_bytes())
            history.append(_summarize_result(source, source.step(actions[step_index])))

        for start, state in reversed(states.items()):
            for label, envs in {"used": used_envs, "new": make_envs()}.items():
                # A restore returns no reward and no flags.
                replay = [_summarize_result(envs, envs.restore_state(state)) | {"outcome": history[start]["outcome"]}]
                replay += [_summarize_result(envs, envs.step(action)) for action in actions[start : start + step_count]]
                for step_index, (actual, expected) in enumerate(zip(replay, history[start:], strict=False)):
                    if differing_keys := ", ".join(key for key in actual if actual[key] != expected[key]):
                        return f"from step {start}, a {label} env differs {step_index} steps later in {differing_keys}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--engine", choices=list(ENGINES), default="native")
    parser.add_argument("--clone-steps", type=int, nargs="+", default=[0, 41, 150, 301], help="when states are cloned")
    parser.add_argument("--steps", type=int, default=50, help="the number of steps compared after each restore")
    arguments = parser.parse_args()
    game_count, failure_count = len(arguments.games), 0
    for game in arguments.games:
        divergence = find_divergence(game, arguments.engine, arguments.clone_steps, arguments.steps)
        failure_count += divergence is not None
        print(f"{game}: {divergence or 'identical'}", flush=True)
    print(f"{game_count - failure_count} of {game_count} games continue identically")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
