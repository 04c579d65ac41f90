"""Plays a fixed list of seeded episodes of each game. Only the envs with an unfinished episode are stepped."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.interface import Batch
from vecatari.batch.results import ResultFormat
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec, GameName, build_batch_spec
from vecatari.config.options import MAX_ENVS
from vecatari.evaluation.policies import Policy, select_policies
from vecatari.evaluation.result import ArraysByGame, EvaluationResult
from vecatari.games import expand_group, get_title
from vecatari.jit.progress import create_progress_bar

# An episode is a whole game, and `_play_episodes` decides which envs are stepped and reset.
_FIXED_OPTIONS = {
    "episodic_life": False,
    "life_loss_info": False,
    "autoreset_mode": "Disabled",
    "batch_size": 0,
    "copy": True,
}
_FORMAT = ResultFormat({name: name for name in ("is_first", "needs_reset", "score")})


def evaluate(
    policy: Policy | Mapping[str, Policy],
    games: GameName | Sequence[GameName],
    episodes_per_game: int = 100,
    seed: int = 0,
    num_envs: int = 64,
    *,
    preset: str = "gymnasium",
    progress: bool | None = None,
    **options: Any,
) -> EvaluationResult:
    """Plays whole games with a policy, one game after another.

    Episode k of a game depends only on `seed`, k and the actions, so `num_envs` changes no score of a deterministic
    policy. Every episode that starts is played to its end and counted.

    Args:
        policy: A function from a batch of observations to one action for each row, or a mapping from each game to
            such a function. The number of rows varies. The function also receives those of the keyword arguments
            `env_ids`, `episode_starts`, `game` and `action_count` that it declares.
        games: A game, a group such as "atari_100k", or a list of them.
        episodes_per_game: The number of episodes of each game.
        seed: The seed from which the episodes' seeds are derived.
        num_envs: The largest number of episodes that run at once.
        preset: The name of a set of option values.
        progress: Whether to show a progress bar on standard error. By default, it is shown on a terminal.
        **options: Options of `make`. `episodic_life`, `life_loss_info`, `reward_clipping`, `autoreset_mode` and
            `batch_size` have no effect, so the options of a training run can be passed unchanged.

    Returns:
        The scores and their summaries.

    Raises:
        TypeError: An argument or an action has the wrong type.
        ValueError: An argument or an action is invalid, or `policy` has no entry for a game.
    """
    episode_count = validation.validate_int("episodes_per_game", episodes_per_game, 1)
    seed = validation.validate_int("seed", seed, 0)
    env_count = min(validation.validate_int("num_envs", num_envs, 1, MAX_ENVS), episode_count)
    is_bar_disabled = None if progress is None else not validation.validate_bool("progress", progress)
    batch_specs = _build_batch_specs(games, env_count, preset, options)
    policies = select_policies(policy, list(batch_specs))

    # Hashing keeps the episodes of consecutive values of `seed` distinct. Every `seed_method` accepts 31 bits.
    seeds = tuple((np.random.SeedSequence(seed).generate_state(episode_count) >> 1).tolist())
    scores, lengths = ArraysByGame(), ArraysByGame()
    with create_progress_bar(total=len(batch_specs) * episode_count, unit="episode", disable=is_bar_disabled) as bar:
        for game, batch_spec in batch_specs.items():
            bar.set_description(get_title(game))
            with contextlib.closing(create_batch(batch_spec)) as batch:
                scores[game], lengths[game] = _play_episodes(batch, policies[game], seeds, bar.update)
    return EvaluationResult(scores, lengths, seeds)


def _build_batch_specs(games: Any, env_count: int, preset: str, options: Mapping[str, Any]) -> dict[str, BatchSpec]:
    """Returns the spec of each game by its ROM id, so that every argument is validated before an episode starts."""
    batch_specs = {}
    for game_or_group in games if validation.is_sequence(games) else [games]:
        for game in expand_group(game_or_group):
            batch_spec = build_batch_spec(game, env_count, preset, {**options, **_FIXED_OPTIONS})
            rom_id = batch_spec.games[0].name
            if rom_id in batch_specs:
                raise ValueError(f"games lists {get_title(rom_id)} more than once")
            if isinstance(batch_spec.options.mode, tuple) or isinstance(batch_spec.options.difficulty, tuple):
                raise ValueError("mode and difficulty must be single values, since an episode may run in any env")
            if batch_spec.options.render_mode == "human":
                raise ValueError('evaluate opens no window, so render_mode cannot be "human"')
            batch_specs[rom_id] = batch_spec
    if not batch_specs:
        raise ValueError("games lists 0 games: name at least one")
    return batch_specs


def _play_episodes(
    batch: Batch, policy: Policy, seeds: Sequence[int], report_finished: Callable[[int], Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Plays one episode for each of `seeds`, and returns their scores and their step counts."""
    context = {"game": batch.batch_spec.games[0].name, "action_count": len(batch.action_sets[0])}
    scores, lengths = np.zeros(len(seeds)), np.zeros(len(seeds), np.int64)
    episode_indices = np.full(batch.size, -1)  # The episode that each env is playing, or -1.
    idle_indices, started_count = np.arange(batch.size), 0
    while True:
        if len(idle_indices):
            reset_indices = idle_indices[: len(seeds) - started_count]
            first_index, started_count = started_count, started_count + len(reset_indices)
            episode_indices[idle_indices] = -1
            episode_indices[reset_indices] = np.arange(first_index, started_count)
            if len(reset_indices):
                batch.reset(None, reset_indices, seeds[first_index:started_count])
            env_indices = np.flatnonzero(episode_indices >= 0)
            if not len(env_indices):
                return scores, lengths
            observations, results = batch.read(_FORMAT, env_indices)

        actions = policy(observations, env_ids=env_indices.copy(), episode_starts=results["is_first"], **context)
        observations, results = batch.step(_FORMAT, actions, env_indices)
        lengths[episode_indices[env_indices]] += 1
        idle_indices = env_indices[results["needs_reset"]]
        if len(idle_indices):
            scores[episode_indices[idle_indices]] = results["score"][results["needs_reset"]]
            report_finished(len(idle_indices))
