"""Compares machine code with ALE's known answers before a batch runs on it.

A passed check leaves a record in the cache, keyed by the content of every object file that took part. Code is trusted
only through such a record, so rebuilding any one file repeats the check, and a warm start only reads the records.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from vecatari.backends.cpu import builds, known_answers
from vecatari.backends.cpu.batch import CpuBatch
from vecatari.backends.cpu.known_answers import ANSWERS, GAME_PIPELINE, PIPELINES, REFERENCE_GAME, Sample, get_case_name
from vecatari.batch.results import ResultFormat
from vecatari.config.batch_spec import BatchSpec, build_batch_spec
from vecatari.engines.ale.engine import AleEngine
from vecatari.engines.base import Engine
from vecatari.engines.native.engine import InterpretedEngine, NativeEngine
from vecatari.engines.registry import choose_engine, get_ale_unavailable_reason, is_verified
from vecatari.games import GAMES
from vecatari.games.spec import GameSpec
from vecatari.jit import cache, target
from vecatari.jit.build_job import Artifact
from vecatari.jit.cache import CacheEntry
from vecatari.jit.once import build_once
from vecatari.jit.scheduler import load_or_build

Case = tuple[type[Engine], GameSpec, str]
"""An engine, a game and the name of a pipeline."""

_RECORD_PREFIX = "checked"
_SAMPLE_FORMAT = ResultFormat({"reward": "reward", "terminated": "terminated"})
_logger = logging.getLogger(__name__)


def create_batch(batch_spec: BatchSpec, *, newest_frame_only: bool = False) -> CpuBatch:
    """Returns a batch in this process, whose machine code has passed the check.

    Raises:
        RuntimeError: No engine that the `engine` option allows reproduces the known answers.
    """
    return CpuBatch(batch_spec, _select_checked_engine(batch_spec), newest_frame_only)


def _select_checked_engine(batch_spec: BatchSpec) -> type[Engine]:
    """Returns the engine of `batch_spec` if it passes, or else ALE if that passes and the option is "auto"."""
    engine_type = choose_engine(batch_spec.options.engine, batch_spec.distinct_games)
    cases = _list_shared_cases(AleEngine if engine_type is AleEngine else InterpretedEngine)
    if engine_type is not AleEngine:
        cases += _list_game_cases(engine_type, batch_spec.games)
    failure = _find_failure(cases)
    if failure is None:
        return engine_type

    (_, game, pipeline), reason = failure
    if ale_reason := get_ale_unavailable_reason():
        _remove_unchecked_artifacts(_list_artifacts(failure[0]))
        raise RuntimeError(f"the native engine gives wrong results here: {reason}, and {ale_reason}")
    ale_failure = _find_failure([(AleEngine, game, pipeline), *_list_shared_cases(AleEngine)])
    _remove_unchecked_artifacts(_list_artifacts(failure[0]))
    if ale_failure is not None:
        raise RuntimeError(f"the kernels that both engines share give wrong results here: {ale_failure[1]}")
    if batch_spec.options.engine != "auto":
        raise RuntimeError(f'the native engine gives wrong results here: {reason}. Pass engine="ale"')
    _logger.warning("vecatari is using the slower ALE engine, because the native engine is wrong here: %s", reason)
    return AleEngine


def check_all_engines(games: Sequence[GameSpec]) -> None:
    """Runs and records every check that a batch of `games` can require, on either engine, translated or not.

    Raises:
        RuntimeError: Some machine code does not reproduce the known answers.
    """
    cases = [] if get_ale_unavailable_reason() else _list_shared_cases(AleEngine)
    cases += _list_shared_cases(InterpretedEngine)
    cases += [*_list_game_cases(InterpretedEngine, games), *_list_game_cases(NativeEngine, games)]
    if failure := _find_failure(cases):
        case, reason = failure
        _remove_unchecked_artifacts(_list_artifacts(case))
        raise RuntimeError(f"the {case[0].name} engine gives wrong results here: {reason}")


def run_case(case: Case) -> dict[str, str]:
    """Returns the digests of the run, without reading or writing a record."""
    engine_type, game, pipeline = case
    batch_spec = build_batch_spec(
        game.name, 1, "gymnasium", {"full_action_space": True, "num_threads": 1, **PIPELINES[pipeline]}
    )
    with contextlib.closing(CpuBatch(batch_spec, engine_type)) as batch:
        if pipeline == GAME_PIPELINE:  # The other pipelines check the reset cache.
            batch.engine.disable_reset_cache()
        return known_answers.compute_digests(_generate_samples(batch))


def _generate_samples(batch: CpuBatch) -> Iterator[Sample]:
    batch.reset(None, seeds=[known_answers.SEED])
    for action in known_answers.generate_actions(len(batch.action_sets[0])):
        observations, results = batch.step(_SAMPLE_FORMAT, [action])
        if results["terminated"][0]:
            return
        yield Sample(batch.get_ram()[0], results["reward"][0], batch.get_screens(np.arange(1))[0], observations[0])


def _list_shared_cases(engine_type: type[Engine]) -> list[Case]:
    game = GAMES[REFERENCE_GAME]
    return [(engine_type, game, pipeline) for pipeline in PIPELINES if is_verified(game)]


def _list_game_cases(engine_type: type[Engine], games: Sequence[GameSpec]) -> list[Case]:
    return [(engine_type, game, GAME_PIPELINE) for game in dict.fromkeys(games) if is_verified(game)]


def _list_artifacts(case: Case) -> list[Artifact]:
    engine_type, game, _ = case
    return [load_or_build(job) for job in builds.list_build_jobs(engine_type, game)]


def _find_failure(cases: Sequence[Case]) -> tuple[Case, str] | None:
    builds.build_in_parallel(job for engine_type, game, _ in cases for job in builds.list_build_jobs(engine_type, game))
    for case in cases:
        digests = tuple(artifact.digest for artifact in _list_artifacts(case))
        if reason := _check_case(case, digests):
            return case, reason
    return None


@build_once
def _check_case(case: Case, artifact_digests: tuple[bytes, ...]) -> str | None:
    """Returns a description of the mismatch, or None if the case passes."""
    engine_type, game, pipeline = case
    name = get_case_name(game.name, pipeline)
    expected = ANSWERS[name]
    record = CacheEntry.from_sources(f"{_RECORD_PREFIX}-{name}", artifact_digests, expected, engine_type.ale_version)
    if record.read() is not None:
        return None
    actual = run_case(case)
    if mismatches := [part for part in expected if actual[part] != expected[part]]:
        return f"{game.name} differs from ALE's stored results in its {', '.join(mismatches)} ({target.TRIPLE})"
    record.write(b"".join(artifact_digests))
    return None


def _remove_unchecked_artifacts(artifacts: Sequence[Artifact]) -> None:
    """Makes the next process rebuild those of `artifacts` that have never passed a check."""
    checked_digests = b""
    for path in cache.get_cache_directory().glob(f"{_RECORD_PREFIX}-*"):
        with contextlib.suppress(OSError):
            checked_digests += path.read_bytes()
    for artifact in artifacts:
        if artifact.digest not in checked_digests:
            artifact.entry.remove()
