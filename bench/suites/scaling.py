"""Large batches compared with the first of --envs, and 2, 4, 8 or more threads compared with one and the peers."""

import dataclasses
from functools import partial

from vecatari.benchmark.standalone.targets import BenchmarkTarget
from vecatari.benchmark.suite import Case, Cases, Settings, format_count
from vecatari.benchmark.throughput import run_comparison
from vecatari.benchmark.timing import Schedule

# With only a timed warm-up, a large batch would still be on the games' opening screens, so `warm_steps` is set.
DEFAULTS = Settings(envs=(64, 1024, 10_240), warm_steps=200, schedule=Schedule(seconds=6))


def create_cases(settings: Settings) -> Cases:
    for name, engine in settings.subject_engines.items():
        if len(settings.envs) > 1:
            group = f"{name}, {format_count(settings.threads, 'thread')}, copy=False"
            for game in settings.games:
                create_target = partial(BenchmarkTarget, "vecatari", game, options={"engine": engine, "copy": False})
                targets = {format_count(size, "env"): create_target(size, settings.threads) for size in settings.envs}
                yield _create_case(group, game, targets, settings)
        if settings.threads > 1:
            yield from _create_thread_cases(name, engine, settings)
    if settings.threads > 1 and settings.peers:
        num_envs, subjects = settings.envs[0], list(settings.subject_engines)
        for game in settings.games:
            for count in _list_thread_counts(settings.threads):
                targets = dataclasses.replace(settings, threads=count).create_targets(game, num_envs)
                group, label = f"beside the peers, {format_count(num_envs, 'env')}", _format_label(game, count)
                yield Case(group, label, partial(run_comparison, targets, subjects, settings))


def _create_thread_cases(name: str, engine: str, settings: Settings) -> Cases:
    group = f"{name}, {format_count(settings.envs[0], 'env')}"
    for game in settings.games:
        create_target = partial(BenchmarkTarget, "vecatari", game, settings.envs[0], options={"engine": engine})
        for count in _list_thread_counts(settings.threads)[1:]:
            targets = {"1 thread": create_target(1), "n threads": create_target(count)}
            yield _create_case(group, _format_label(game, count), targets, settings)


def _list_thread_counts(max_count: int) -> list[int]:
    """Returns the powers of two below `max_count`, and `max_count`."""
    return [*(1 << exponent for exponent in range((max_count - 1).bit_length())), max_count]


def _format_label(game: str, thread_count: int) -> str:
    return f"{game}, {format_count(thread_count, 'thread')}"


def _create_case(group: str, label: str, targets: dict[str, BenchmarkTarget], settings: Settings) -> Case:
    """Returns a case whose baseline is the first of `targets`."""
    return Case(group, label, partial(run_comparison, targets, list(targets)[1:], settings))
