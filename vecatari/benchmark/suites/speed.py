"""Agent steps per second under random play, compared with the peers."""

from functools import partial

from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.throughput import run_comparison

DEFAULTS = Settings()


def create_cases(settings: Settings) -> Cases:
    for group, game, num_envs in settings.iterate_batches():
        targets = settings.create_targets(game, num_envs)
        yield Case(group, game, partial(run_comparison, targets, list(settings.subject_engines), settings))
