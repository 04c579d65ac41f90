"""Recorded play-throughs, which reach late levels, compared with random play in the same game.

A recording has an action for every frame and no sticky actions, so both batches use those options. All envs replay the
same recording, so all envs of the random batch take the same action, repeated for four frames like an agent's. Each
round measures the next segment of the recording.
"""

import contextlib
import dataclasses
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from bench.ale_instance import FRAMESKIP
from bench.settings import ExtendedSettings
from vecatari.benchmark.suite import Case, Cases, format_count
from vecatari.benchmark.timing import Comparison, Schedule, collect_samples
from vecatari.env.vector_env import AtariVectorEnv, make
from vecatari.games import find_game

DEFAULTS = ExtendedSettings(games=(), envs=(32,), schedule=Schedule(rounds=20))
_ARRAY_NAMES = ("actions", "rewards", "ram", "ram_frame")
_RECORDING_OPTIONS: dict[str, Any] = {"frameskip": 1, "repeat_action_probability": 0, "noop_max": 0}


@dataclasses.dataclass(frozen=True)
class _Recording:
    game: str
    actions: np.ndarray  # An index into the minimal action set, for each frame.
    rewards: np.ndarray
    ram: np.ndarray  # RAM snapshots.
    ram_frame: np.ndarray  # The number of actions before each snapshot.


def create_cases(settings: ExtendedSettings) -> Cases:
    if settings.playthroughs is None:
        raise ValueError("the playthroughs suite needs --playthroughs DIRECTORY")
    paths = {find_game(path.stem).name: path for path in sorted(settings.playthroughs.glob("*.npz"))}
    if not paths or not set(settings.games) <= set(paths):
        missing_game = next((game for game in settings.games if game not in paths), "GAME")
        raise ValueError(f"there is no {missing_game}.npz in {settings.playthroughs}")
    recordings = [_load_recording(game, paths[game]) for game in settings.games or paths]
    for name, engine in settings.subject_engines.items():
        for num_envs in settings.envs:
            for recording in recordings:
                measure_case = partial(_measure_case, recording, num_envs, engine, settings)
                yield Case(f"{name}, {format_count(num_envs, 'env')}", recording.game, measure_case)


def _load_recording(game: str, path: Path) -> _Recording:
    try:
        with np.load(path) as arrays:
            return _Recording(game, *(arrays[name] for name in _ARRAY_NAMES))
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a recording with the arrays {', '.join(_ARRAY_NAMES)}") from error


def _measure_case(recording: _Recording, num_envs: int, engine: str, settings: ExtendedSettings) -> Comparison:
    def open_envs() -> Any:
        envs = make(recording.game, num_envs, engine=engine, num_threads=settings.threads, **_RECORDING_OPTIONS)
        envs.reset(seed=[0] * num_envs)
        return contextlib.closing(envs)

    with open_envs() as replay_envs, open_envs() as random_envs:
        frame_count, start_frame = len(recording.actions), int(recording.ram_frame[0])
        random_actions = np.random.default_rng(0).integers(random_envs.single_action_space.n, size=frame_count)
        random_actions = random_actions.repeat(FRAMESKIP)[:frame_count]
        rewards = _play_actions(replay_envs, recording.actions[:start_frame])[1]
        _play_actions(random_envs, random_actions[:start_frame])
        # The current ALE starts some games a few frames later than the version that made the recordings.
        for env_index, address in np.argwhere(replay_envs.get_ram() != recording.ram[0]):
            replay_envs.set_ram(env_index, address, recording.ram[0][address])

        round_count = min(settings.schedule.rounds, frame_count - start_frame)
        replay_rates = _time_segments(replay_envs, recording.actions[start_frame:], round_count, rewards)
        random_rates = _time_segments(random_envs, random_actions[start_frame:], round_count, [])
        samples = collect_samples({"replay": replay_rates.__next__, "random": random_rates.__next__}, round_count)

    if len(mismatched_frames := np.flatnonzero(np.array(rewards) != recording.rewards)):
        raise RuntimeError(f"the replay's rewards differ from the recording's at frame {mismatched_frames[0]}")
    overall_ratio = sum(1 / rate for rate in samples["random"]) / sum(1 / rate for rate in samples["replay"])
    notes = {"score": float(sum(rewards)), "whole_recording_ratio": overall_ratio}
    return Comparison(samples, ["replay"], "frames/s", notes=notes)


def _time_segments(
    envs: AtariVectorEnv, actions: np.ndarray, segment_count: int, rewards: list[float]
) -> Iterator[float]:
    """Yields the frames per second of each segment of `actions`, and appends the segment's rewards to `rewards`."""
    for segment in np.array_split(actions, segment_count):
        elapsed_seconds, segment_rewards = _play_actions(envs, segment)
        rewards += segment_rewards
        yield len(segment) * envs.num_envs / elapsed_seconds


def _play_actions(envs: AtariVectorEnv, actions: np.ndarray) -> tuple[float, list[float]]:
    """Steps every env through `actions`. Returns the elapsed seconds and the rewards of env 0."""
    action_batches = list(np.repeat(actions[:, None], envs.num_envs, axis=1))
    start_time = perf_counter()
    rewards = [envs.step(action_batch)[1][0] for action_batch in action_batches]
    return perf_counter() - start_time, rewards
