"""The replacements for EnvPool and for ale-py's vector env, compared with those libraries and with `vecatari.make`."""

import contextlib
import importlib
from functools import partial
from typing import Any

import vecatari
from bench.jobs import compare_jobs
from vecatari.adapters.envpool.factories import TASK_IDS
from vecatari.benchmark.random_play import create_step_job
from vecatari.benchmark.suite import Case, Cases, Settings
from vecatari.benchmark.timing import Comparison, Schedule

DEFAULTS = Settings(envs=(8, 64), schedule=Schedule(seconds=2, warmup=1, rounds=9))

PRESETS_BY_PEER = {"envpool": "envpool", "ale-py": "ale_vector"}


def create_cases(settings: Settings) -> Cases:
    """A library that is not in `settings.peers` is omitted, but its adapter is still measured."""
    for peer in PRESETS_BY_PEER:
        for baseline in (peer, "vecatari.make") if peer in settings.peers else ("vecatari.make",):
            for group, game, num_envs in settings.iterate_batches():
                measure = partial(_measure_adapter, peer, baseline, game, num_envs, settings)
                yield Case(f"{peer} adapter and {baseline}, {group}", game, measure)


def _measure_adapter(peer: str, baseline: str, game: str, num_envs: int, settings: Settings) -> Comparison:
    """All envs play the same games: they have the library's default options, and the same seed and actions."""
    num_threads = min(settings.threads, num_envs)
    with contextlib.ExitStack() as stack:

        def create_job(envs: Any) -> Any:
            stack.callback(envs.close)
            return create_step_job(envs, num_envs, envs.single_action_space.n)

        jobs = {
            name: create_job(_create_envs(peer, True, game, num_envs, num_threads=num_threads, engine=engine))
            for name, engine in settings.subject_engines.items()
        }
        if baseline == peer:
            envs = _create_envs(peer, False, game, num_envs, num_threads=num_threads)
        else:
            preset, engine = PRESETS_BY_PEER[peer], settings.engines[0]
            envs = vecatari.make(game, num_envs, preset=preset, num_threads=num_threads, engine=engine)
            envs.reset(seed=0)
        jobs[baseline] = create_job(envs)
        return compare_jobs(jobs, settings.subject_engines, settings.schedule)


def _create_envs(peer: str, is_adapter: bool, game: str, num_envs: int, **options: Any) -> Any:
    """Returns the envs of `peer` or of its adapter, after a reset. Only the imported module differs."""
    if peer == "envpool":
        module = importlib.import_module("vecatari.adapters.envpool" if is_adapter else "envpool")
        envs = module.make_gymnasium(TASK_IDS[game], num_envs=num_envs, seed=0, **options)
        envs.reset()
    else:
        module = importlib.import_module("vecatari.adapters.ale_py" if is_adapter else "ale_py.vector_env")
        envs = module.AtariVectorEnv(game, num_envs, **options)
        envs.reset(seed=0)
    return envs
