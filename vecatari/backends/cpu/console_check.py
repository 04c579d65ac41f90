"""Creates the console of a single env, after comparing its kernels with ALE's known answers."""

import contextlib
from collections.abc import Iterator

from vecatari.backends.cpu import console_kernels, known_answers
from vecatari.backends.cpu.batch import CpuBatch
from vecatari.backends.cpu.build_check import create_batch
from vecatari.backends.cpu.console import Console
from vecatari.backends.cpu.known_answers import GAME_PIPELINE, REFERENCE_GAME, Sample
from vecatari.config.batch_spec import build_batch_spec
from vecatari.engines.ale.engine import AleEngine
from vecatari.engines.base import Engine
from vecatari.engines.native.engine import InterpretedEngine
from vecatari.engines.registry import is_verified
from vecatari.games import GAMES
from vecatari.jit import target
from vecatari.jit.cache import CacheEntry
from vecatari.jit.once import build_once


def create_checked_console(
    game: str, engine: str, repeat_action_probability: float, max_episode_frames: int
) -> Console:
    """Returns a console whose engine has been selected and checked as a batch's is."""
    options = {
        "engine": engine,
        "repeat_action_probability": repeat_action_probability,
        "max_num_frames_per_episode": max_episode_frames,
        "obs_type": "ram",
        "num_threads": 1,
    }
    batch = create_batch(build_batch_spec(game, 1, "raw", options))
    if is_verified(GAMES[REFERENCE_GAME]):
        check_console_kernels(AleEngine if isinstance(batch.engine, AleEngine) else InterpretedEngine)
    return Console(batch)


@build_once
def check_console_kernels(engine_type: type[Engine]) -> None:
    """Raises RuntimeError unless `console_kernels` reproduces the known answers. A pass is recorded in the cache."""
    answers = known_answers.ANSWERS[known_answers.get_case_name(REFERENCE_GAME, GAME_PIPELINE)]
    expected = {part: digest for part, digest in answers.items() if part != "observations"}
    artifact = console_kernels.LIBRARY.get_artifact()
    record = CacheEntry.from_sources("checked-single-console", artifact.digest, expected)
    if record.read() is not None:
        return
    actual = known_answers.compute_digests(_generate_samples(engine_type))
    if mismatches := [part for part in expected if actual[part] != expected[part]]:
        artifact.entry.remove()
        raise RuntimeError(f"the single env's kernels give wrong {', '.join(mismatches)} here ({target.TRIPLE})")
    record.write(artifact.digest)


def _generate_samples(engine_type: type[Engine]) -> Iterator[Sample]:
    batch_spec = build_batch_spec(REFERENCE_GAME, 1, "gymnasium", {"full_action_space": True, "num_threads": 1})
    with contextlib.closing(CpuBatch(batch_spec, engine_type)) as batch:
        console = Console(batch)
        for action_index in known_answers.generate_actions(len(batch_spec.action_set)):
            reward = console.emulate(int(batch_spec.action_set[action_index]), batch_spec.options.frameskip)
            screen = console.rgb_reader.read_image()
            yield Sample(console.ram, reward, screen, screen)
