"""Translates the episode options into the fields of the BATCH and ENV structs."""

from collections.abc import Sequence
from typing import Any

from vecatari.config.options import Options
from vecatari.episode.structs import Autoreset, FireReset, LifeLossReset, SeedMethod
from vecatari.hardware.actions import Action


def write_settings(batch: Any, options: Options) -> None:
    """Sets the option fields of `batch`, an array of one zeroed BATCH struct."""
    for name in (
        "episodic_life",
        "life_loss_info",
        "count_last_life",
        "reward_clipping",
        "stop_skip_at_end",
        "maxpool",
    ):
        batch[name] = getattr(options, name)
    batch["autoreset"], batch["observes_ram"] = Autoreset[options.autoreset_mode], options.obs_type == "ram"
    batch["skip_low"], batch["skip_high"] = options.skip_range
    batch["noop_low"], batch["noop_high"] = options.noop_range
    batch["seed_method"], batch["noops_are_steps"] = SeedMethod[options.seed_method], options.noop_unit == "steps"
    batch["max_steps"], batch["max_step_frames"] = options.max_episode_steps, options.step_frame_cap
    batch["termination_hides_truncation"] = options.end_priority == "terminated"
    batch["truncation_hides_termination"] = options.end_priority == "truncated"
    if options.episodic_life:
        batch["life_loss_reset"] = LifeLossReset[options.life_loss_reset]
        batch["stop_skip_at_life_loss"] = options.stop_skip_at_life_loss


def write_start_operations(envs: Any, options: Options, action_sets: Sequence[tuple[Action, ...]]) -> None:
    """Sets the fire reset in `envs`, an array of zeroed ENV structs with one item for each of `action_sets`."""
    for action_set in set(action_sets) if options.use_fire_reset else ():
        if Action.FIRE in action_set and (options.fire_reset_method != "steps" or len(action_set) > 2):
            mask = [env_actions == action_set for env_actions in action_sets]
            envs["fire_reset"][mask] = FireReset[options.fire_reset_method]
            if options.fire_reset_method == "steps":
                envs["fire_actions"][mask] = action_set[1:3]
