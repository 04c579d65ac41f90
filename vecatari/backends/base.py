"""The interface between a vector env and its envs, whether they run in this process or in others."""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from vecatari.config.batch_spec import BatchSpec
from vecatari.engines.registry import choose_engine
from vecatari.games import get_title
from vecatari.games.spec import GameSpec
from vecatari.hardware.actions import ALL_ACTIONS, Action
from vecatari.hardware.constants import RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.palette import get_palette
from vecatari.jit.once import lazy_attribute
from vecatari.preprocessing.plan import Plan, SourceFormat
from vecatari.snapshots.metadata import StateMetadata
from vecatari.snapshots.state import State

Output = TypeVar("Output")
OutputFactory = Callable[[np.ndarray], tuple[Output, Sequence[np.ndarray]]]
"""Takes a step's observation array. Returns the step's output, and its arrays for the columns STEP_COLUMN_NAMES."""


class DecodedActions(NamedTuple):
    """Validated actions, with one item for each of some envs."""

    indices: np.ndarray
    """Into each env's row of `Batch.action_table`, as int64."""
    strengths: np.ndarray | None = None
    """For continuous actions, how far each turns a paddle, as contiguous float32."""


class Batch(abc.ABC):
    """The envs of one `BatchSpec`.

    In every method, `env_indices` has no duplicates, and `observations` has one row for each env of the batch. Only
    `send` leaves work in flight; call `synchronize` before any other method reads or changes those envs.
    """

    columns: dict[str, np.ndarray]
    """Each env's latest results, under the names in `episode.columns.COLUMN_NAMES`. Shards omit "ram"."""
    observations: np.ndarray
    """Preallocated output buffer of shape (size, *observation_shape)."""
    final_observations: np.ndarray
    """The last observation of each env's latest episode. It has no rows unless the autoreset mode is same-step."""

    def __init__(self, batch_spec: BatchSpec) -> None:
        self.batch_spec = batch_spec
        self.size = len(batch_spec.games)
        action_sets = batch_spec.action_sets
        self.action_sets = [action_sets[game] for game in batch_spec.games]
        """Each env's actions, in the order of its action space."""
        self.plans = self._create_plans()
        self.plan = self.plans[batch_spec.games[0]]
        self.engine_type = choose_engine(batch_spec.options.engine, batch_spec.distinct_games)
        self.started = np.zeros(self.size, bool)
        """Whether each env has been reset or restored, and not interrupted since."""

    @lazy_attribute
    def action_set(self) -> tuple[Action, ...]:
        """The actions that all envs share. Raises ValueError if they differ."""
        return self.batch_spec.action_set

    @lazy_attribute
    def action_table(self) -> np.ndarray:
        """For each env, a row that maps an action's index to ALE's number, or to -1 if the index is out of range."""
        action_sets = [ALL_ACTIONS] * self.size if self.batch_spec.options.continuous else self.action_sets
        rows = {actions: bytes(actions).ljust(len(Action), b"\xff") for actions in set(action_sets)}
        return np.frombuffer(b"".join(rows[actions] for actions in action_sets), np.int8).reshape(self.size, -1)

    @lazy_attribute
    def metadata(self) -> list[StateMetadata]:
        """The metadata of each env's states."""
        engine, options, plan = self.engine_type.name, self.batch_spec.options, self.plan
        metadata_by_game = {
            game: StateMetadata.from_options(engine, game.name, options, plan.frame_size, plan.frame_width)
            for game in self.plans
        }
        return [metadata_by_game[game] for game in self.batch_spec.games]

    def _create_plans(self) -> dict[GameSpec, Plan]:
        """Returns each game's preprocessing plan. Games with the same screen height and TV standard share one."""
        games, options = self.batch_spec.distinct_games, self.batch_spec.options
        if options.obs_type == "ram":
            return dict.fromkeys(games, Plan(options, SourceFormat(1, RAM_SIZE, planes=1)))
        screen_formats = {game: (game.hardware.height, game.hardware.pal) for game in games}
        plans_by_format = {
            (height, is_pal): Plan(options, SourceFormat(height, SCREEN_WIDTH, palette=get_palette(is_pal)))
            for height, is_pal in set(screen_formats.values())
        }
        plans = {game: plans_by_format[screen_format] for game, screen_format in screen_formats.items()}
        for game in games:
            if plans[game].shape != plans[games[0]].shape:
                pair = games[0], game
                heights = " and ".join(f"{get_title(each.name)}'s is {each.hardware.height}" for each in pair)
                raise ValueError(f"the screens' heights differ ({heights}): pass an img_height for the batch")
        return plans

    @abc.abstractmethod
    def reset(
        self, env_indices: np.ndarray, seeds: Sequence[int | None], observations: np.ndarray, *, may_continue: bool
    ) -> None:
        """Resets `env_indices`, with one item of `seeds` for each.

        With `may_continue`, a started env that has no seed and has only lost a life continues its game.
        """

    @abc.abstractmethod
    def observe(self, env_indices: np.ndarray, observations: np.ndarray) -> None:
        """Writes the current observations of `env_indices` again."""

    @abc.abstractmethod
    def step(
        self, actions: DecodedActions, observations: np.ndarray, create_output: OutputFactory[Output]
    ) -> tuple[Output, bool]:
        """Steps all envs, and calls `create_output` in the meantime. Returns that output, and whether an env ended."""

    @abc.abstractmethod
    def send(self, actions: DecodedActions, env_indices: np.ndarray) -> None:
        """Starts a step of `env_indices` in the background. `gather` returns its observations."""

    @abc.abstractmethod
    def wait_for_finished(self, sent_indices: np.ndarray, count: int) -> np.ndarray:
        """Waits until `count` of `sent_indices` have finished, and returns their positions in `sent_indices`.

        If `count` covers all of them, the positions are in ascending order.
        """

    @abc.abstractmethod
    def gather(self, env_indices: np.ndarray, rows: np.ndarray) -> None:
        """Fills `rows` with the observations of envs that were sent, or that last wrote to `self.observations`."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Waits for all steps in flight."""

    @abc.abstractmethod
    def cancel_pending(self) -> None:
        """Drops the work of an interrupted call. Only some envs have advanced, so all are marked as not started."""

    @abc.abstractmethod
    def clone(self, env_indices: np.ndarray, compact: bool = False) -> list[State]:
        """Returns the states of `env_indices`."""

    @abc.abstractmethod
    def restore(
        self, env_indices: np.ndarray, states: Sequence[State], include_rng: bool, observations: np.ndarray
    ) -> None:
        """Restores one state into each of `env_indices`. The states must have passed `match_states`."""

    @abc.abstractmethod
    def set_start_frames(self, start_frames: np.ndarray) -> None:
        """Sets each env's `start_frame`, from which its game's length is counted. States do not hold it."""

    @abc.abstractmethod
    def get_ram(self) -> np.ndarray:
        """Returns a copy of every env's RAM, of shape (size, 128)."""

    @abc.abstractmethod
    def set_ram(self, env_indices: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        """Writes the byte `values[i, j]` at `addresses[j]` in the RAM of env `env_indices[i]`."""

    @abc.abstractmethod
    def get_screens(self, env_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the full-size RGB screens of `env_indices`."""

    @abc.abstractmethod
    def close(self) -> None:
        """Stops the threads or processes."""
