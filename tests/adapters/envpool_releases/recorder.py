"""Records digests of the results of EnvPool or of its adapter.

As a script, it runs in the interpreter of a real EnvPool, without vecatari. It takes a JSON list of cases on stdin, and
prints a line of JSON for each. With `--version`, it prints the version of that EnvPool.
"""

import importlib
import importlib.metadata
import json
import sys
import types
import zlib
from collections import Counter

import numpy as np


def flatten_tree(tree, path=""):
    """Yields the path and the value of each leaf of nested dicts and tuples."""
    if isinstance(tree, tuple):
        tree = dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if type(tree).__name__ == "TreeValue":  # The dm_env observation of EnvPool 0.6.
        tree = dict(tree.items())
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from flatten_tree(value, f"{path}/{key}")
    else:
        yield path, tree


def describe_envs(envs):
    """Returns the options in their order, and the specs."""
    spec = envs.spec
    array_specs = {**spec.state_array_spec, **spec.action_array_spec}
    return {
        "config": repr([item for item in envs.config.items() if item[0] != "base_path"]),
        "array_specs": repr(
            sorted((name, str(np.dtype(item.dtype)), item.shape) for name, item in array_specs.items())
        ),
        "action_spec": repr(spec.action_spec()),
        "observation_fields": repr(spec.observation_spec()._fields),
        "action_space": repr(spec.action_space),
    }


def draw_actions(rng, envs):
    """A continuous action may lie outside the action space."""
    if envs.config.get("continuous"):
        return rng.uniform([-0.2, -7, -0.2], [1.3, 7, 1.2], (len(envs), 3))
    return rng.randint(envs.spec.action_space.n, size=len(envs))


def read_flags(result, env_type):
    """Returns the observations, the reward, whether each episode ended or was truncated, and ALE's game-over flag."""
    if env_type == "dm":
        has_ended = result.step_type == 2
        game_over = getattr(result.observation, "terminated", has_ended)
        return result.observation.obs, result.reward, has_ended, has_ended & (result.discount > 0), game_over != 0
    info = result[-1]
    truncated = info["TimeLimit.truncated"] if len(result) == 4 else result[3]
    has_ended = result[2] | truncated
    return result[0], result[1], has_ended, truncated, info.get("terminated", has_ended) != 0


def record_case(make, case):
    """Returns a dict of digests for each call, and the counts of events.

    A case has the arguments of `make` in "options", and plays "steps" steps. It stops 20 steps after "games" games have
    ended, and calls `reset` on the last env every "reset_interval" steps. With "hides_last_frame", it excludes the
    newest frame of a game's last observation.
    """
    envs, rng, events = make(num_threads=1, **case["options"]), np.random.RandomState(0), Counter()
    rows, step_limit = [describe_envs(envs)], case["steps"]

    def record_result(result):
        leaves = flatten_tree(result)
        rows.append({path: f"{item.dtype}{item.shape}{zlib.crc32(item.tobytes())}" for path, item in leaves})

    record_result(envs.reset())
    while events["steps"] < step_limit:
        result = envs.step(draw_actions(rng, envs))
        observations, reward, has_ended, truncated, game_over = read_flags(result, case["options"]["env_type"])
        if case["hides_last_frame"]:
            observations[game_over, -1 if envs.config["gray_scale"] else -3 :] = 0
        record_result(result)
        events.update(steps=1, rewards=int(np.count_nonzero(reward)), episodes=int(has_ended.sum()))
        events.update(truncations=int(truncated.sum()), games=int(game_over.sum()))
        if "games" in case and events["games"] >= case["games"]:
            step_limit = min(step_limit, events["steps"] + 20)
        if "reset_interval" in case and events["steps"] % case["reset_interval"] == 0:
            record_result(envs.reset(np.array([len(envs) - 1], np.int32)))
    if "render_mode" in case["options"]:
        record_result(envs.render())
    return {"rows": rows, "events": dict(events)}


def main():
    if "--version" in sys.argv:
        print(importlib.metadata.version("envpool"))
        return
    sys.modules["envpool.entry"] = types.ModuleType("entry")  # It registers every task, and needs all their assets.
    envpool = importlib.import_module("envpool")
    importlib.import_module("envpool.atari.registration")
    for case in json.load(sys.stdin):
        print(json.dumps(record_case(envpool.make, case)), flush=True)


if __name__ == "__main__":
    main()
