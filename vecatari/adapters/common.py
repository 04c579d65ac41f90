"""Option validation, resets and info conversion that the adapters share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.interface import Batch
from vecatari.config.batch_spec import BatchSpec, GameName, build_batch_spec
from vecatari.config.seeding import expand_seeds
from vecatari.env.gymnasium_compat import AutoresetMode
from vecatari.env.vector_env import AtariVectorEnv
from vecatari.episode.columns import STATISTIC_NAMES
from vecatari.pickling.migration import install_old_names

install_old_names()

Games = GameName | Sequence[GameName]


def build_adapter_spec(
    library: str, autoreset_mode: AutoresetMode, game: Games, num_envs: int, options: Mapping[str, Any]
) -> BatchSpec:
    """Builds the `BatchSpec` of an adapter, and rejects options that would silently corrupt the data of `library`."""
    resolved_options = {"autoreset_mode": autoreset_mode, **options}
    batch_spec = build_batch_spec(game, num_envs, resolved_options.pop("preset", "gymnasium"), resolved_options)
    if batch_spec.options.autoreset_mode != autoreset_mode.value:
        raise ValueError(
            f"{library} needs autoreset_mode={autoreset_mode.value!r}, got {batch_spec.options.autoreset_mode!r}"
        )
    if not batch_spec.options.copy:
        raise ValueError(f"{library} keeps the arrays that a step returns, so copy=False would corrupt its data")
    if batch_spec.options.batch_size not in (0, len(batch_spec.games)):
        raise ValueError(f"{library} steps all {num_envs} envs together, so batch_size cannot be smaller")
    if len(action_counts := set(map(len, batch_spec.action_sets.values()))) > 1:
        raise ValueError(
            f"{library} uses one action space for all envs, but the games have from {min(action_counts)} to "
            f"{max(action_counts)} actions: pass full_action_space=True"
        )
    return batch_spec


def create_adapter_envs(
    library: str, autoreset_mode: AutoresetMode, game: Games, num_envs: int, options: Mapping[str, Any]
) -> AtariVectorEnv:
    """Creates the vector env of `build_adapter_spec`."""
    return AtariVectorEnv(create_batch(build_adapter_spec(library, autoreset_mode, game, num_envs, options)))


def defer_seeds(batch: Batch, seed: Any) -> list[int | None]:
    """Expands `seed` to one seed for each env, which that env's next reset takes, and returns the seeds."""
    seeds = list(expand_seeds(seed, batch.size))
    batch.defer_seeds(seeds)
    return seeds


def update_window(envs: AtariVectorEnv) -> None:
    """Shows the screens in the window of `envs`, if it has one, after a call on its batch."""
    if envs.render_mode == "human":
        envs.render()


def get_env_attribute(envs: AtariVectorEnv, name: str) -> Any:
    """Returns the attribute `name` of one of `envs`, whose spaces are those of a single env."""
    return getattr(envs, f"single_{name}" if name in ("observation_space", "action_space") else name)


def split_info_rows(columns: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """Converts a mapping of arrays into one dict of Python scalars for each env."""
    names = list(columns)
    return [dict(zip(names, row)) for row in zip(*[column.tolist() for column in columns.values()])]  # noqa: B905


def split_statistics(info: Mapping[str, Any]) -> dict[int, dict[str, Any]]:
    """Maps each row of a vector env's `info` whose game has ended to its statistics, as Python numbers."""
    rows = np.flatnonzero(info["_episode"]).tolist() if "episode" in info else []
    return {row: {name: info["episode"][name][row].item() for name in STATISTIC_NAMES} for row in rows}
