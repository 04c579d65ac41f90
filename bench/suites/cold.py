"""Like startup with an empty compilation cache, and the seconds that the 57 standard games then add."""

import dataclasses
import tempfile
from functools import partial

from vecatari.benchmark.standalone.probes import measure_startup_seconds
from vecatari.benchmark.standalone.targets import BenchmarkTarget
from vecatari.benchmark.suite import Case, Cases, Settings, format_count
from vecatari.benchmark.suites import startup
from vecatari.benchmark.timing import Comparison, collect_samples
from vecatari.benchmark.workers import call_in_new_worker
from vecatari.games import find_games

DEFAULTS = dataclasses.replace(startup.DEFAULTS, peers=("ale-py",))

_GAME_SET = "standard"


def create_cases(settings: Settings) -> Cases:
    for group, game, num_envs in settings.iterate_batches():
        yield Case(group, game, partial(_measure_first_start, game, num_envs, settings))
    game_count = len(find_games(_GAME_SET))
    label = format_count(game_count, "game")
    yield Case("with only the shared code in the cache", label, partial(_measure_game_set, game_count, settings))


def _measure_first_start(game: str, num_envs: int, settings: Settings) -> Comparison:
    targets = settings.create_targets(game, num_envs, seed=0)
    samplers = {name: partial(_measure_cold_startup, name, target) for name, target in targets.items()}
    samples = collect_samples(samplers, settings.schedule.rounds)
    return Comparison(samples, list(settings.subject_engines), "s", lower_is_better=True)


def _measure_game_set(game_count: int, settings: Settings) -> Comparison:
    """Times a batch with one env for each game. The peers compile nothing, so it has no baseline."""
    targets = settings.create_targets(_GAME_SET, game_count, seed=0)
    samplers = {
        name: partial(_measure_cold_startup, name, targets[name], prebuild_shared_code=True)
        for name in settings.subject_engines
    }
    return Comparison(collect_samples(samplers, settings.schedule.rounds), list(samplers), "s", lower_is_better=True)


def _measure_cold_startup(name: str, target: BenchmarkTarget, *, prebuild_shared_code: bool = False) -> float:
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = {"VECATARI_CACHE_DIR": cache_directory}
        if prebuild_shared_code:
            target_fields = vars(target) | {"game": "pong", "num_envs": 1}
            interpreted = environment | {"VECATARI_TRANSLATE": "0"}
            call_in_new_worker(name, measure_startup_seconds, target_fields, environment=interpreted)
        return call_in_new_worker(name, measure_startup_seconds, vars(target), environment=environment)
