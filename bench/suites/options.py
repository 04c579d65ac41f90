"""Frame options, presets, mixed games and batch_size, each compared with the default options."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from bench.jobs import compare_jobs
from bench.settings import ExtendedSettings
from vecatari.benchmark.random_play import create_step_job
from vecatari.benchmark.suite import Case, Cases, format_count
from vecatari.benchmark.timing import Comparison, Job, Schedule
from vecatari.env.vector_env import make
from vecatari.games import STANDARD_57

DEFAULTS = ExtendedSettings(warm_steps=100, schedule=Schedule(seconds=0.5, warmup=0.05))

_RGB = {"obs_type": "rgb"}
_RGB_64 = _RGB | {"img_height": 64, "img_width": 64}
FRAME_OPTIONS: dict[str, dict[str, Any]] = {
    "luma": {"gray_method": "luma"},
    "float32": {"scale": "unit"},
    "channels last": {"layout": "hwc"},
    "antialias": {"interpolation": "antialias"},
    "via 110x84": {"resize_via": (110, 84)},
    "skip 3, unpooled": {"frameskip": 3, "maxpool": False},
    "skip 2 to 4, unpooled": {"frameskip": (2, 5), "maxpool": False},
    "RGB": _RGB,
    "RGB channels last": _RGB | {"layout": "hwc"},
    "RGB channels first float32": _RGB | {"layout": "chw", "scale": "unit"},
    "RGB channels last float32": _RGB | {"layout": "hwc", "scale": "unit"},
    "RGB antialias": _RGB | {"interpolation": "antialias"},
    "RGB 3x84 antialias": _RGB | {"img_height": 3, "interpolation": "antialias"},
    "RGB via 200x150": _RGB | {"resize_via": (200, 150)},
    "RGB 64x64, 1 frame": _RGB_64 | {"stack_num": 1},
    "RGB 64x64": _RGB_64,
    "RGB 64x64 Pillow": _RGB_64 | {"interpolation": "pillow_bilinear"},
    "RGB 64x64 antialias": _RGB_64 | {"interpolation": "antialias"},
    "RGB 16x16 antialias": _RGB | {"img_height": 16, "img_width": 16, "interpolation": "antialias"},
}
"""The arguments of `make` by row label. Unless a row says otherwise, it has four frames of 84x84."""

_STEPS_PER_TURN = 16  # A batch takes this many consecutive steps, so that the switches between batches are negligible.


def create_cases(settings: ExtendedSettings) -> Cases:
    for name, engine in settings.subject_engines.items():
        measure_options = partial(_measure_options, settings=settings, engine=engine)
        for group, game, num_envs in settings.iterate_batches():
            rows = FRAME_OPTIONS | {f"preset {preset}": {"preset": preset} for preset in settings.presets}
            if num_envs > 1:
                rows[f"batch_size={num_envs // 2}"] = {"batch_size": num_envs // 2}
            for label, options in rows.items():
                yield Case(f"{name}, {game}, {group}", label, partial(measure_options, game, num_envs, options))
        for num_envs in settings.envs:
            games = (settings.games if len(settings.games) > 1 else STANDARD_57)[:num_envs]
            label = f"{format_count(len(games), 'game')} in {format_count(num_envs, 'env')}"
            yield Case(f"{name}, mixed games", label, partial(_measure_mixed_games, games, num_envs, settings, engine))


def _measure_options(
    game: str, num_envs: int, options: Mapping[str, Any], settings: ExtendedSettings, engine: str
) -> Comparison:
    with contextlib.ExitStack() as stack:
        create_job = partial(_create_job, stack, game, num_envs, settings, engine=engine)
        return compare_jobs({"default": create_job(), "options": create_job(**options)}, ["options"], settings.schedule)


def _measure_mixed_games(games: Sequence[str], num_envs: int, settings: ExtendedSettings, engine: str) -> Comparison:
    """Compares one batch of all `games` with a batch of the same size for each game."""
    with contextlib.ExitStack() as stack:
        create_job = partial(_create_job, stack, engine=engine, full_action_space=True)
        separate_jobs = [create_job(game, num_envs, settings) for game in games]

        def step_separate_batches() -> int:
            return sum(job() for job in separate_jobs for _ in range(_STEPS_PER_TURN))

        jobs = {"separate": step_separate_batches, "mixed": create_job(list(games), num_envs, settings)}
        return compare_jobs(jobs, ["mixed"], settings.schedule)


def _create_job(
    stack: contextlib.ExitStack, game: str | list[str], num_envs: int, settings: ExtendedSettings, **options: Any
) -> Job:
    """Returns a job that steps a new batch, after `settings.warm_steps` of each env. `stack` closes the batch."""
    envs: Any = stack.enter_context(make(game, num_envs, num_threads=settings.threads, **options))
    envs.reset(seed=0)
    row_count = envs.options.batch_size or num_envs
    job = create_step_job(envs, row_count, envs.single_action_space.n)
    for _ in range(settings.warm_steps * num_envs // row_count):
        job()
    return job
