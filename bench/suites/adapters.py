"""Each RL library's adapter compared with its standard Atari stack, and Ray shards compared with a local batch."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import vecatari
from bench.jobs import compare_jobs
from vecatari.adapters import offline
from vecatari.benchmark.random_play import create_step_job
from vecatari.benchmark.standalone.targets import create_gymnasium_env, limit_cores
from vecatari.benchmark.suite import Case, Cases, Settings, format_count
from vecatari.benchmark.timing import Comparison, Job, Schedule
from vecatari.benchmark.workers import call_in_new_worker
from vecatari.games import get_title

DEFAULTS = Settings(envs=(32,), schedule=Schedule(seconds=6, warmup=3))

_STEPS_PER_COLLECTION = 32  # The steps of each env in one call to a collector.
_SHARDED_ENV_COUNT, _SHARD_COUNT = 256, 2

NamedJobs = Iterator[tuple[str, Job]]


def create_cases(settings: Settings) -> Cases:
    """Yields cases only for the libraries that are installed."""
    for group, game, num_envs in settings.iterate_batches():
        for library, (module_name, _) in _LIBRARIES.items():
            if importlib.util.find_spec(module_name):
                yield Case(group, f"{library}, {game}", partial(_measure_in_worker, library, game, num_envs, settings))
    for game in settings.games if importlib.util.find_spec("ray") else ():
        group = f"{format_count(_SHARDED_ENV_COUNT, 'env')} on two Ray nodes"
        yield Case(group, game, partial(_measure_in_worker, "shards", game, _SHARDED_ENV_COUNT, settings))


def _measure_in_worker(library: str, game: str, num_envs: int, settings: Settings) -> Comparison:
    """Measures a case in a new process, so that one library's imports and threads do not slow down the next."""
    launcher = []
    if library in ("rllib", "shards"):
        if reason := offline.get_unavailable_reason():
            raise RuntimeError(f"{library} must run without network access: {reason}")
        launcher = offline.build_command([])
    return call_in_new_worker(library, _measure_case, library, game, num_envs, settings, launcher=launcher)


def _measure_case(library: str, game: str, num_envs: int, settings: Settings) -> Comparison:
    limit_cores(settings.threads)
    create_jobs = _create_shard_jobs if library == "shards" else _LIBRARIES[library][1]
    subject_options = {
        name: {"engine": engine, "num_threads": settings.threads} for name, engine in settings.subject_engines.items()
    }
    with contextlib.ExitStack() as stack:
        jobs = dict(create_jobs(game, num_envs, subject_options, stack))
        return compare_jobs(jobs, subject_options, settings.schedule)


def _create_sb3_jobs(
    game: str, num_envs: int, subject_options: dict[str, Any], stack: contextlib.ExitStack
) -> NamedJobs:
    from bench import references
    from vecatari.adapters.sb3 import make_vec_env

    env_factories = {
        name: partial(make_vec_env, game, num_envs, 0, **options) for name, options in subject_options.items()
    }
    for name, parallel in (("SubprocVecEnv", True), ("DummyVecEnv", False)):
        env_factories[name] = partial(references.create_sb3_envs, get_title(game), num_envs, 0, parallel=parallel)
    for name, create_envs in env_factories.items():
        envs: Any = stack.enter_context(contextlib.closing(create_envs()))
        envs.reset()
        yield name, create_step_job(envs, num_envs, envs.action_space.n)


def _create_torchrl_jobs(
    game: str, num_envs: int, subject_options: dict[str, Any], stack: contextlib.ExitStack
) -> NamedJobs:
    import torch
    from torchrl.collectors import Collector
    from torchrl.envs import GymWrapper, ParallelEnv, SerialEnv

    from vecatari.adapters.torchrl import make_env

    def create_baseline_env() -> Any:
        return GymWrapper(create_gymnasium_env(get_title(game)), categorical_action_encoding=True)

    torch.set_num_threads(1)
    env_factories: dict[str, Any] = {
        "ParallelEnv": partial(ParallelEnv, num_envs, create_baseline_env, mp_start_method="fork"),
        "SerialEnv": partial(SerialEnv, num_envs, create_baseline_env),
    }
    env_factories |= {
        name: partial(make_env, game, num_envs, 0, **options) for name, options in subject_options.items()
    }
    for name, create_envs in env_factories.items():
        collector = Collector(create_envs(), None, frames_per_batch=_STEPS_PER_COLLECTION * num_envs, total_frames=-1)
        stack.callback(collector.shutdown)
        yield name, partial(lambda rollouts: next(rollouts).numel(), iter(collector))


def _create_tianshou_jobs(
    game: str, num_envs: int, subject_options: dict[str, Any], stack: contextlib.ExitStack
) -> NamedJobs:
    import gymnasium
    from tianshou.algorithm.algorithm_base import RandomActionPolicy
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv, ShmemVectorEnv
    from tianshou.env.atari.atari_wrapper import frame_stack_buffer_options, wrap_deepmind

    from vecatari.adapters.tianshou import make_vector_env

    def create_baseline_env() -> Any:
        return wrap_deepmind(gymnasium.make(f"ale_py:{get_title(game)}NoFrameskip-v4"))

    def collect_steps(collector: Any) -> int:
        return collector.collect(n_step=_STEPS_PER_COLLECTION * num_envs, random=True).n_collected_steps

    baseline_factories: Any = [create_baseline_env] * num_envs
    env_factories: dict[str, Any] = {
        env_class.__name__: partial(env_class, baseline_factories) for env_class in (ShmemVectorEnv, DummyVectorEnv)
    }
    env_factories |= {
        name: partial(make_vector_env, game, num_envs, 0, preset="cleanrl", **options)
        for name, options in subject_options.items()
    }
    for name, create_envs in env_factories.items():
        envs = stack.enter_context(contextlib.closing(create_envs()))
        buffer = VectorReplayBuffer(1000 * num_envs, num_envs, **frame_stack_buffer_options(4))
        collector: Any = Collector(RandomActionPolicy(envs.action_space[0]), envs, buffer)
        collector.reset()
        yield name, partial(collect_steps, collector)


def _create_rllib_jobs(
    game: str, num_envs: int, subject_options: dict[str, Any], stack: contextlib.ExitStack
) -> NamedJobs:
    """Measures one env runner with one thread, since RLlib allocates one core to each runner."""
    stack.enter_context(offline.cluster(1))
    import gymnasium
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
    from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack

    from vecatari.adapters.rllib import configure

    def create_baseline_env(_: Any) -> Any:
        return wrap_atari_for_new_api_stack(
            gymnasium.make(f"ale_py:ALE/{get_title(game)}-v5", frameskip=1), framestack=4
        )

    def create_config() -> Any:
        return PPOConfig().env_runners(num_env_runners=0, num_envs_per_env_runner=num_envs)

    rllib_options = {"img_height": 64, "img_width": 64, "episodic_life": True, "use_fire_reset": True, "num_threads": 1}
    configs = {
        name: configure(create_config(), game, **options | rllib_options) for name, options in subject_options.items()
    }
    for name, config in (configs | {"SyncVectorEnv": create_config().environment(create_baseline_env)}).items():
        runner = SingleAgentEnvRunner(config=config)
        stack.callback(runner.stop)
        sample = partial(runner.sample, num_timesteps=_STEPS_PER_COLLECTION * num_envs, random_actions=True)
        yield name, partial(lambda sample: sum(map(len, sample())), sample)


def _create_shard_jobs(
    game: str, num_envs: int, subject_options: dict[str, Any], stack: contextlib.ExitStack
) -> NamedJobs:
    stack.enter_context(offline.cluster(_SHARD_COUNT))
    from vecatari.adapters import ray

    local_options = next(iter(subject_options.values()))
    thread_options = {"num_threads": max(1, local_options["num_threads"] // _SHARD_COUNT)}
    sharded_envs = {
        name: ray.make(game, num_envs, num_shards=_SHARD_COUNT, **options | thread_options)
        for name, options in subject_options.items()
    }
    all_envs: dict[str, Any] = sharded_envs | {"local": vecatari.make(game, num_envs, **local_options)}
    for name, envs in all_envs.items():
        stack.callback(envs.close)
        envs.reset(seed=0)
        yield name, create_step_job(envs, num_envs, envs.single_action_space.n)


_LIBRARIES: dict[str, tuple[str, Callable[..., NamedJobs]]] = {
    "sb3": ("stable_baselines3", _create_sb3_jobs),
    "torchrl": ("torchrl", _create_torchrl_jobs),
    "tianshou": ("tianshou", _create_tianshou_jobs),
    "rllib": ("ray", _create_rllib_jobs),
}
"""For each library, the module that it requires and the function that creates its jobs."""
