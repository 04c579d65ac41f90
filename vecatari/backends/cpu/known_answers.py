"""Short runs whose results on real ALE are stored in `known_answers.json`, as digests.

`python -m tests.backends.known_answers` regenerates that file with Gymnasium's wrappers.
"""

import hashlib
import importlib.resources
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

SEED = 0
REFERENCE_GAME = "pong"
"""The game that checks the code which all games share."""
PIPELINES: dict[str, dict[str, Any]] = {
    "gray": {},
    "rgb": {"obs_type": "rgb", "scale": "unit"},
    "bilinear": {"interpolation": "bilinear", "gray_method": "luma", "gray_after_resize": True},
}
"""Options on top of the `gymnasium` preset. Only `REFERENCE_GAME` has answers for all of them."""
GAME_PIPELINE = "gray"
ANSWERS_FILE = importlib.resources.files(__package__).joinpath("known_answers.json")
# Read at import, so that a later upgrade on disk cannot pair this code with another version's answers.
ANSWERS: dict[str, dict[str, str]] = json.loads(ANSWERS_FILE.read_text())

_STEP_COUNT = 120
_STEPS_PER_ACTION = 3
_IMAGE_INTERVAL = 4  # An observation stacks four steps.


class Sample(NamedTuple):
    """The results of one step."""

    ram: np.ndarray
    reward: float
    screen: np.ndarray
    observation: np.ndarray


def get_case_name(game_name: str, pipeline: str) -> str:
    return f"{game_name}-{pipeline}"


def generate_actions(action_count: int) -> list[int]:
    """Indices into the full action set. 7 is coprime to the size of each game's set, so all actions occur."""
    return [(1 + 7 * (step // _STEPS_PER_ACTION)) % action_count for step in range(_STEP_COUNT)]


def compute_digests(samples: Iterable[Sample]) -> dict[str, str]:
    """`samples` stop before the step that ends the episode, whose observation differs from Gymnasium's by design."""
    hashes = {name: hashlib.sha256() for name in ("RAM", "rewards", "screens", "observations")}
    for step, sample in enumerate(samples):
        hashes["RAM"].update(sample.ram.tobytes())
        hashes["rewards"].update(b"%d " % sample.reward)
        if step % _IMAGE_INTERVAL == 0:
            hashes["screens"].update(sample.screen.tobytes())
            hashes["observations"].update(sample.observation.tobytes())
    return {name: value.hexdigest()[:12] for name, value in hashes.items()}
