"""The cases on which the adapter is compared with a release of EnvPool, in the form that `recorder` takes."""

import functools
import hashlib
import json
from pathlib import Path

from packaging.version import Version

from tests.adapters.envpool_releases.recorder import record_case
from vecatari.adapters import envpool as adapter
from vecatari.adapters.envpool.factories import TASK_IDS
from vecatari.games import GAMES

DIGESTS_PATH = Path(__file__).with_name("digests.json")
TALL_GAMES = [name for name, game in GAMES.items() if game.hardware.height > 210]
SWEEP_GAMES = [*TALL_GAMES, "breakout", "pong", "space_invaders", "seaquest", "ms_pacman", "qbert"]
VARIANTS = {
    "defaults": {},
    "lives": {"episodic_life": True, "reward_clip": True, "repeat_action_probability": 0.25, "seed": 7},
}


def create_case(version, game, step_count, env_type="gymnasium", play=None, **options):
    """Before 0.7, EnvPool has no Gymnasium interface, so its environment must have a `gym` before 0.26."""
    if env_type == "gymnasium" and Version(version) < Version("0.7"):
        env_type, options = "gym", options | {"gym_reset_return_info": False}
    if Version(version) < Version("1.1"):
        options.setdefault("gym_reset_return_info", Version(version) >= Version("0.7"))
    case = {"steps": step_count, "hides_last_frame": Version(version) < Version("1.3"), **(play or {})}
    return case | {"options": {"task_id": TASK_IDS[game], "env_type": env_type, **options}}


def list_quick_cases(version):
    """Returns short cases by name. They reach what differs between the releases."""
    create = functools.partial(create_case, version)
    lives = {"episodic_life": True, "num_envs": 2}
    cases = {
        "game_ends": create("breakout", 400, num_envs=2, repeat_action_probability=0.25),
        "tall_screen": create("air_raid", 30, gray_scale=False, use_inter_area_resize=False, img_height=100),
        "cap_after_lost_life": create("breakout", 300, max_episode_steps=70, **lives),
        "cap_in_first_life": create("breakout", 200, max_episode_steps=23, **lives),
        "reset_during_life": create("breakout", 200, play={"reset_interval": 37}, **lives),
        "game_over_in_noops": create("space_invaders", 180, noop_max=3000, seed=0, episodic_life=True),
        "dm": create("breakout", 300, "dm", zero_discount_on_life_loss=True, max_episode_steps=140, num_envs=2),
        "long_skip": create("frogger", 300, "dm", reward_clip=True, frame_skip=7),
    }
    if Version(version) >= Version("0.8"):
        cases["all_actions"] = create("pong", 50, full_action_space=True, use_fire_reset=False, stack_num=2)
    if Version(version) >= Version("1.1.1"):
        cases["render"] = create("pacman", 20, render_mode="rgb_array", mode=1, frame_skip=1, seed=[5])
    if Version(version) >= Version("1.3"):
        cases["no_noops"] = create("breakout", 200, noop_max=0, **lives)
        cases["no_noops_or_fire"] = create("breakout", 200, noop_max=0, use_fire_reset=False, **lives)
        cases["continuous_paddle"] = create("breakout", 300, continuous=True, num_envs=2)
        cases["continuous_joystick"] = create("seaquest", 100, "dm", continuous=True, continuous_action_threshold=0.25)
    return cases


def list_whole_game_cases(version, games, variants, step_limit):
    """Returns a case for each game and each key of `VARIANTS`. A cap truncates the games that last too long."""
    return {
        f"{game}, {variant}": create_case(
            version, game, step_limit, play={"games": 1}, max_episode_steps=step_limit - 20, **VARIANTS[variant]
        )
        for game in games
        for variant in variants
    }


def record_adapter(version, case):
    return record_case(functools.partial(adapter.make, envpool_version=version), case)


def compute_digest(recording):
    return hashlib.sha256(json.dumps(recording["rows"], sort_keys=True).encode()).hexdigest()[:16]
