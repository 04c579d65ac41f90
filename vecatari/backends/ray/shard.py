"""The class that runs in each Ray actor: a `CpuBatch` over a contiguous range of the envs."""

import dataclasses
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from vecatari.backends.base import DecodedActions
from vecatari.backends.cpu.batch import CpuBatch
from vecatari.backends.ray import protocol
from vecatari.config.batch_spec import BatchSpec
from vecatari.config.options import Options
from vecatari.games import GAMES
from vecatari.games.spec import GameSpec
from vecatari.snapshots.state import State


@dataclasses.dataclass(frozen=True)
class ShardSpec(BatchSpec):
    """The `BatchSpec` of one shard. Its action set is derived from `batch_games`, the games of the whole batch."""

    batch_games: Sequence[GameSpec]

    @property
    def distinct_games(self) -> list[GameSpec]:
        return list(self.batch_games)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the games by name, because `GameSpec` objects are compared by identity."""
        games, batch_games = ([game.name for game in games] for games in (self.games, self.batch_games))
        return _unpickle_shard_spec, (games, self.modes, self.difficulties, self.options, batch_games)


def _unpickle_shard_spec(
    games: list[str], modes: Sequence[int], difficulties: Sequence[int], options: Options, batch_games: list[str]
) -> ShardSpec:
    return ShardSpec(
        [GAMES[name] for name in games], modes, difficulties, options, [GAMES[name] for name in batch_games]
    )


class Shard:
    """Runs one shard. In every method, `rows` are env indices relative to the shard."""

    def create_batch(self, shard_spec: ShardSpec) -> None:
        self._batch = batch = CpuBatch(shard_spec)
        self._env_results = batch.env_structs["result"]
        self._codec = protocol.DeltaCodec(batch.size, batch.plan, shard_spec.options)

    def call_batch_method(self, method_name: str, *arguments: Any) -> Any:
        return getattr(self._batch, method_name)(*arguments)

    def execute_request(self, request: bytes) -> bytes | list[bytes]:
        """Runs `reset`, `restore` or `step` as the pickled `request` specifies, and returns the packed report.

        One pickle is faster than Ray's serialization of several arguments.
        """
        method_name, arguments, chunk_count = pickle.loads(request)
        return protocol.pack_report(getattr(self, method_name)(*arguments), chunk_count)

    def reset(self, rows: np.ndarray, seeds: list[int | None], may_continue: bool) -> protocol.ShardReport:
        self._batch.reset(rows, seeds, self._batch.observations, may_continue=may_continue)
        return self._build_report(rows, is_keyframe=True)

    def restore(self, rows: np.ndarray, states: list[State], include_rng: bool) -> protocol.ShardReport:
        self._batch.restore(rows, states, include_rng, self._batch.observations)
        return self._build_report(rows, is_keyframe=True)

    def step(self, rows: protocol.Rows, actions: DecodedActions) -> protocol.ShardReport:
        self._batch.step_subset(actions, np.arange(self._batch.size)[rows])
        return self._build_report(rows, is_keyframe=False)

    def _build_report(self, rows: protocol.Rows, *, is_keyframe: bool) -> protocol.ShardReport:
        """Returns the report for `rows`.

        A keyframe does not depend on earlier reports, so a reset or restore resynchronizes the caller's codec after
        an interrupted call.
        """
        batch, env_results = self._batch, self._env_results[rows]
        delta = self._codec.encode(rows, batch.observations[rows], is_keyframe=is_keyframe)
        final_observations = (
            batch.final_observations[protocol.get_ended_rows(rows, env_results)]
            if len(batch.final_observations)
            else None
        )
        return protocol.ShardReport(env_results, *delta, final_observations)
