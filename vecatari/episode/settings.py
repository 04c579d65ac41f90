"""Translates the episode options into the fields of the CONTEXT and ENV structs."""

from collections.abc import Sequence
from typing import Any

from vecatari.config.options import Options
from vecatari.episode.structs import Autoreset, SeedMethod, StartOperation
from vecatari.hardware.actions import Action


def write_settings(context: Any, options: Options) -> None:
    """Sets the option fields of `context`, an array of one zeroed CONTEXT struct."""
    for name in (
        "episodic_life",
        "life_loss_info",
        "count_last_life",
        "reward_clipping",
        "stop_skip_at_end",
        "maxpool",
        "maxpool_at_end",
    ):
        context[name] = getattr(options, name)
    context["autoreset"], context["observes_ram"] = Autoreset[options.autoreset_mode], options.obs_type == "ram"
    context["skip_low"], context["skip_high"] = options.skip_range
    context["noop_low"], context["noop_high"] = options.noop_range
    context["seed_method"] = SeedMethod[options.seed_method]
    context["reuses_seed"] = options.seed_method == "seed_sequence" and options.noop_unit == "frames"  # As Gymnasium.
    context["max_steps"], context["max_step_frames"] = options.max_episode_steps, options.step_frame_cap
    context["termination_hides_truncation"] = options.end_priority == "terminated"
    context["truncation_hides_termination"] = options.end_priority == "truncated"
    if options.episodic_life:
        context["life_loss_ends_game"] = options.life_loss_reset == "new_game"
        context["stop_skip_at_life_loss"] = options.stop_skip_at_life_loss


def write_start_operations(envs: Any, options: Options, action_sets: Sequence[tuple[Action, ...]]) -> None:
    """Sets the start operations in `envs`, an array of zeroed ENV structs with one item for each of `action_sets`."""
    for action_set in set(action_sets):
        mask = [env_actions == action_set for env_actions in action_sets]
        for name, operations in _list_start_operations(options, action_set).items():
            envs["start"][name][mask, : len(operations)] = operations


def _list_start_operations(options: Options, action_set: tuple[Action, ...]) -> dict[str, list[tuple[int, int]]]:
    """Returns each list of a START struct as (kind, argument) pairs, for a game with `action_set`."""
    fire_method = options.fire_reset_method if options.use_fire_reset and Action.FIRE in action_set else None
    noop_kind = StartOperation.noop_steps if options.noop_unit == "steps" else StartOperation.noop_frames
    noop_start: list[tuple[int, int]] = [(noop_kind, 0)]
    if fire_method == "first_frame":
        noop_start = [(StartOperation.frame, Action.FIRE), (noop_kind, 1)]
    elif fire_method == "last_frame":
        noop_start = [(noop_kind, 1), (StartOperation.frame, Action.FIRE)]

    new_game = [(StartOperation.apply_seed, 0), (StartOperation.reset, 0), *noop_start]
    if noop_start[0][0] == StartOperation.noop_frames:
        new_game[1:3] = [(StartOperation.reset_and_noop_frames, noop_start[0][1])]

    next_life: list[tuple[int, int]] = [(StartOperation.clear_stack, 0), (StartOperation.step, Action.NOOP)]
    if options.episodic_life and options.life_loss_reset == "noop_start":
        next_life = noop_start
    elif options.episodic_life and options.life_loss_reset == "checked_noop_start":
        next_life = [*noop_start, (StartOperation.check_restart, 0)]
    elif options.episodic_life and options.life_loss_reset == "recounted_noop_start":
        next_life = [*noop_start, (StartOperation.clear_frame_count, 0)]
    elif options.episodic_life and options.life_loss_reset == "resume":
        next_life = [(StartOperation.clear_stack, 0), (StartOperation.resume, 0)]

    fire_actions = action_set[1:3] if fire_method == "steps" and len(action_set) > 2 else ()
    fire_steps: list[tuple[int, int]] = [(StartOperation.step, action) for action in fire_actions]
    return {"new_game": new_game, "next_life": next_life, "every_episode": fire_steps}
