"""The class that runs in each Ray actor: a `CpuBatch` over a contiguous range of the envs."""

import dataclasses
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from vecatari.backends.cpu.build_check import create_batch
from vecatari.backends.ray import protocol
from vecatari.batch.action_decoder import DecodedActions
from vecatari.batch.control import Start
from vecatari.batch.results import ResultFormat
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
        self._batch = batch = create_batch(shard_spec)
        self._env_results = batch.env_structs["result"]
        is_same_step = shard_spec.options.autoreset_mode == "SameStep"
        self._format = ResultFormat({"final_obs": "final_obs"} if is_same_step else {})
        self._codec = protocol.DeltaCodec(batch.size, batch.plan, shard_spec.options)

    def call_batch_method(self, method_name: str, *arguments: Any) -> Any:
        return getattr(self._batch, method_name)(*arguments)

    def execute_request(self, request: bytes) -> bytes | list[bytes]:
        """Runs one of the methods below as the pickled `request` specifies, and returns the packed report.

        One pickle is faster than Ray's serialization of several arguments.
        """
        method_name, arguments, chunk_count = pickle.loads(request)
        return protocol.pack_report(getattr(self, method_name)(*arguments), chunk_count)

    def reset(self, rows: np.ndarray, start: Start, seeds: np.ndarray) -> protocol.ShardReport:
        self._batch.reset(None, rows, seeds, start)
        return self.report(rows)

    def restore(self, rows: np.ndarray, states: list[State], include_rng: bool) -> protocol.ShardReport:
        self._batch.restore(None, states, rows, include_rng)
        return self.report(rows)

    def report(self, rows: np.ndarray) -> protocol.ShardReport:
        """Returns a keyframe, which does not depend on earlier reports."""
        return self._build_report(rows, *self._batch.read(self._format, rows), is_keyframe=True)

    def step(self, rows: protocol.Rows, actions: DecodedActions) -> protocol.ShardReport:
        result = self._batch.step(self._format, actions, None if isinstance(rows, slice) else rows)
        return self._build_report(rows, *result, is_keyframe=False)

    def _build_report(
        self, rows: protocol.Rows, observations: np.ndarray, values: dict[str, np.ndarray], *, is_keyframe: bool
    ) -> protocol.ShardReport:
        env_results = self._env_results[rows]
        final_observations = values["final_obs"][env_results["details"]["ended"]] if values else None
        delta = self._codec.encode(rows, observations, is_keyframe=is_keyframe)
        return protocol.ShardReport(env_results, self._batch.started[rows], *delta, final_observations)
