"""The results of Gymnasium's vector interface, as formats of a batch."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from vecatari.batch.info import describe_endings, describe_info
from vecatari.batch.interface import Batch
from vecatari.batch.results import ResultFormat
from vecatari.config.options import Options
from vecatari.episode.columns import OUTCOME_NAMES

Info = dict[str, Any]
ResetResult = tuple[np.ndarray, Info]
StepResult = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]

_EPISODE_KEY = "episode"
_ENV_ID_ENTRIES = {"env_id": "env_id", "_env_id": "is_valid"}


class VectorFormats:
    """The formats of the calls on `batch`. Rows that are not all envs in order have `info["env_id"]`.

    The info of a step has the layout of Gymnasium 1.1, or else is the result of `convert_info` for that layout.
    """

    def __init__(self, batch: Batch, convert_info: Callable[[Info], Info] | None = None) -> None:
        options = batch.batch_spec.options
        env_id_entries = _ENV_ID_ENTRIES if batch.batch_size < batch.size else {}
        convert: Callable[[Any, Info], StepResult] = convert_step
        if options.record_episode_statistics:
            convert = _convert_step_with_statistics
        if convert_info is not None:
            convert = functools.partial(_convert_step_and_info, convert, convert_info)
        if batch.batch_size == 1 < batch.size:
            convert = functools.partial(_convert_single_row, convert)
        columns = {name: name for name in OUTCOME_NAMES} | describe_info("is_valid")
        endings = describe_endings(options, has_masks=True)
        self.step = ResultFormat(columns | env_id_entries, convert, endings)
        self.receive = ResultFormat(columns | _ENV_ID_ENTRIES, convert, endings)
        self.reset = ResultFormat(describe_info("is_selected") | env_id_entries)


def create_xla_formats(options: Options) -> tuple[ResultFormat, ResultFormat]:
    """Returns the formats of a step and a reset in a JAX program, whose info has no masks for what is always valid."""
    info = describe_info(None) | {"env_id": ("env_id", np.int32)}
    endings = describe_endings(options, has_masks=False)
    return ResultFormat({name: name for name in OUTCOME_NAMES} | info, convert_step, endings), ResultFormat(info)


def convert_step(observations: np.ndarray, info: Info) -> StepResult:
    """Returns the five results of a step, and removes the reward and the flags from `info`."""
    return observations, info.pop("reward"), info.pop("terminated"), info.pop("truncated"), info


def _convert_step_with_statistics(observations: np.ndarray, info: Info) -> StepResult:
    """`info["episode"]` is present only if a game has ended, as under a `RecordEpisodeStatistics` in each env."""
    final_info = info.get("final_info", info)
    if _EPISODE_KEY in final_info:
        if 1 in final_info["_episode"].tobytes():
            final_info[_EPISODE_KEY]["t"] = final_info[_EPISODE_KEY]["t"].round(6)
        else:
            del final_info[_EPISODE_KEY], final_info["_episode"]
        info = info if _EPISODE_KEY in info else _ReservedKeyInfo(info)
    return convert_step(observations, info)


def _convert_step_and_info(
    convert: Callable[[Any, Info], StepResult], convert_info: Callable[[Info], Info], observations: Any, info: Info
) -> StepResult:
    result = convert(observations, info)
    return *result[:4], convert_info(result[4])


def _convert_single_row(convert: Callable[[Any, Info], StepResult], observations: np.ndarray, info: Info) -> StepResult:
    for name in OUTCOME_NAMES:
        info[name] = info[name].view(_SingleRow)
    return convert(observations, info)


class _ReservedKeyInfo(dict[str, Any]):
    """The info of a step that ends an episode, on which Gymnasium's vector `RecordEpisodeStatistics` raises.

    That wrapper raises by itself only if the key is present. After a lost life, and in same-step mode, the key is
    absent, and it would record the clipped return of one life. A placeholder entry would mislead code that tests
    `"episode" in info`.
    """

    def __setitem__(self, key: str, value: Any) -> None:
        if key == _EPISODE_KEY:
            raise ValueError(
                f"cannot set info[{key!r}]: with record_episode_statistics=True, that key already exists for whole "
                "games. Remove the RecordEpisodeStatistics wrapper, give it another stats_key, or pass "
                "record_episode_statistics=False"
            )
        super().__setitem__(key, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are plain dicts."""
        return dict, (dict(self),)


class _SingleRow(np.ndarray):
    """A reward or a flag with `batch_size=1`, which does not broadcast to a longer vector.

    Code that keeps a vector with an item for each env fails on the shape of any other partial batch. NumPy would
    instead apply a single row to every env.
    """

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        operands = (*inputs, *keywords.get("out", ()))
        if method == "__call__" and any(np.ndim(operand) == 1 and len(operand) > 1 for operand in operands):
            raise ValueError(
                "with batch_size=1, a result has one row, which holds a different env on each call and cannot be "
                'combined with a longer vector: omit batch_size, or index that vector by info["env_id"]'
            )
        if "out" in keywords:
            keywords["out"] = tuple(map(_to_plain_array, keywords["out"]))
        return getattr(ufunc, method)(*map(_to_plain_array, inputs), **keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickles are plain arrays."""
        return np.asarray(self).__reduce_ex__(protocol)


def _to_plain_array(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _SingleRow) else value
