"""Generates the files in format_1/: `python -m tests.snapshots.stored_states`.

Users keep states for years. If a test of these files fails, fix the reader; do not regenerate them.
"""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np

import vecatari
from vecatari.games import GAMES
from vecatari.games.bytecode import get_outcome_formulas, walk_nodes
from vecatari.games.expressions import Op

DIRECTORY = Path(__file__).with_name("format_1")
_SMALL_IMAGES = {"img_height": 21, "img_width": 20}
CASES = {
    "native-breakout": {"mode": 8, "difficulty": 1, "continuous": True, "episodic_life": True},
    "native-air_raid": {
        "preset": "a3c",
        "obs_type": "rgb",
        "crop": np.s_[10:, ::2],
        "frameskip": (2, 5),
        **_SMALL_IMAGES,
    },
    "native-pitfall2": {"obs_type": "ram"},
    "native-montezuma_revenge": _SMALL_IMAGES,
    "native-elevator_action": _SMALL_IMAGES,
    "native-qbert": {"noop_max": 0, **_SMALL_IMAGES},  # Cloned directly after its reset, in a partial frame.
    "ale-pong": _SMALL_IMAGES,
}


def make_envs(name):
    engine, game = name.split("-")
    return vecatari.make(game, engine=engine, max_num_frames_per_episode=400, **CASES[name])


def make_played_envs(name):
    envs = make_envs(name)
    envs.reset(seed=1)
    hash_trajectory(envs, 0 if name == "native-qbert" else 60)
    return envs


def hash_trajectory(envs, step_count=100):
    """Steps `envs` with fixed actions, and returns a hash of all results. 100 steps include the end of an episode."""
    digest = hashlib.sha256()
    for step_index in range(step_count):
        if envs.options.continuous:
            action = [step_index % 5 / 4, step_index % 7 - 3, step_index % 2]
        else:
            action = step_index // 3 % envs.single_action_space.n
        *arrays, info = envs.step([action] * envs.num_envs)
        for array in (*arrays, info["lives"], info["score"], info["frame_number"], envs.get_ram(), *envs.get_screens()):
            digest.update(array.tobytes())
    return digest.hexdigest()[:32]


def list_memory_names():
    """Returns the sorted names of each game's rule memories, whose order determines their slots."""
    nodes_by_game = {name: walk_nodes(list(get_outcome_formulas(game).values())) for name, game in GAMES.items()}
    return {
        name: " ".join(sorted({node.operands[0].name for node in nodes if node.op == Op.RECALL}))
        for name, nodes in nodes_by_game.items()
    }


def main():
    DIRECTORY.mkdir()
    states = {}
    for name in CASES:
        envs = make_played_envs(name)
        [state] = envs.clone_state()
        (DIRECTORY / f"{name}.state").write_bytes(state.to_bytes())
        states[name] = {"key": state.key.hex(), "future": hash_trajectory(envs)}

    options = {
        "full_action_space": True,
        "autoreset_mode": "SameStep",
        "max_num_frames_per_episode": 400,
        **_SMALL_IMAGES,
    }
    envs = vecatari.make(["breakout", "pong"], 2, engine="native", **options)
    envs.reset(seed=1)
    hash_trajectory(envs, 60)
    envs.send([3], [1])
    (DIRECTORY / "batch.pickle").write_bytes(pickle.dumps(envs, protocol=4))
    envs.recv()
    manifest = {"states": states, "batch": hash_trajectory(envs), "memories": list_memory_names()}
    (DIRECTORY / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    main()
