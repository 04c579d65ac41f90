"""The thread pool under CPU contention: pauses between steps, a torch learner, and other processes."""

import contextlib
import importlib.util
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import vecatari
from bench.jobs import compare_jobs
from bench.policy_play import create_dqn_network
from vecatari.benchmark.random_play import create_step_job, start_session, time_session
from vecatari.benchmark.standalone.targets import BenchmarkTarget
from vecatari.benchmark.suite import Case, Cases, Settings, format_count
from vecatari.benchmark.timing import Comparison, Job, Schedule, collect_samples, compare_timed_runs
from vecatari.benchmark.workers import Worker

DEFAULTS = Settings(envs=(8, 64), warm_steps=50, schedule=Schedule(seconds=6, rounds=9))

_PAUSE_SECONDS = 0.01
_PAUSED_STEP_COUNT = 20
_OVERSUBSCRIBED_THREAD_COUNT = 32
_PROCESSES_PER_CPU = 2
_BASELINE = format_count(1, "thread")


def create_cases(settings: Settings) -> Cases:
    measurements: dict[str, Callable[..., Comparison]] = {"CPU time with 10 ms pauses": _measure_paused_cpu_time}
    if importlib.util.find_spec("torch"):
        measurements["beside a torch forward pass"] = _measure_with_learner
    measurements[f"{_PROCESSES_PER_CPU * settings.threads} processes"] = _measure_with_other_processes
    for title, measure_case in measurements.items():
        for game in settings.games:
            for num_envs in settings.envs:
                yield Case(
                    title, f"{game}, {format_count(num_envs, 'env')}", partial(measure_case, game, num_envs, settings)
                )


def _open_envs(stack: contextlib.ExitStack, game: str, num_envs: int, thread_counts: list[int]) -> dict[str, Any]:
    """Returns a batch that has been reset for each thread count, starting with the baseline of one thread."""
    batches = {}
    for thread_count in dict.fromkeys([1, *thread_counts]):
        envs = stack.enter_context(vecatari.make(game, num_envs, num_threads=thread_count))
        envs.reset(seed=0)
        batches[format_count(thread_count, "thread")] = envs
    return batches


def _measure_paused_cpu_time(game: str, num_envs: int, settings: Settings) -> Comparison:
    def sample_cpu_time(step: Job) -> float:
        start_time = time.process_time()
        for _ in range(_PAUSED_STEP_COUNT):
            step()
            time.sleep(_PAUSE_SECONDS)
        return (time.process_time() - start_time) * 1e6 / _PAUSED_STEP_COUNT

    with contextlib.ExitStack() as stack:
        batches = _open_envs(stack, game, num_envs, [settings.threads, _OVERSUBSCRIBED_THREAD_COUNT])
        samplers = {
            name: partial(sample_cpu_time, create_step_job(envs, num_envs, envs.single_action_space.n))
            for name, envs in batches.items()
        }
        samples = collect_samples(samplers, settings.schedule.rounds)
    return Comparison(samples, list(samples)[1:], "CPU microseconds a step", lower_is_better=True)


def _measure_with_learner(game: str, num_envs: int, settings: Settings) -> Comparison:
    """Alternates steps with a forward pass of the DQN network (Mnih et al., 2015) on `settings.threads` threads."""
    import torch

    def run_step(envs: Any, observations: list[Any]) -> int:
        with torch.no_grad():
            actions = policy(torch.from_numpy(observations.pop()).float()).argmax(1)
        observations.append(envs.step(actions.numpy())[0])
        return num_envs

    torch.set_num_threads(settings.threads)
    with contextlib.ExitStack() as stack:
        batches = _open_envs(stack, game, num_envs, [settings.threads])
        policy = create_dqn_network(int(batches[_BASELINE].single_action_space.n))
        jobs = {name: partial(run_step, envs, [envs.reset()[0]]) for name, envs in batches.items()}
        return compare_jobs(jobs, list(jobs)[1:], settings.schedule)


def _measure_with_other_processes(game: str, num_envs: int, settings: Settings) -> Comparison:
    """Measures the total throughput of more concurrent processes than there are CPUs."""

    def time_workers(workers: list[Worker], seconds: float) -> tuple[int, float]:
        for worker in workers:
            worker.submit_call(time_session, seconds)
        step_counts, durations = zip(*[worker.receive_result() for worker in workers], strict=True)
        return sum(step_counts), sum(durations) / len(durations)

    timed_runs = {}
    with contextlib.ExitStack() as stack:
        for thread_count in dict.fromkeys([1, settings.threads]):
            name, workers = format_count(thread_count, "thread"), []
            target = BenchmarkTarget("vecatari", game, num_envs, thread_count)
            for _ in range(_PROCESSES_PER_CPU * settings.threads):
                workers.append(worker := stack.enter_context(contextlib.closing(Worker(name))))
                worker.call_function(start_session, target, settings.warm_steps)
            timed_runs[name] = partial(time_workers, workers)
        return compare_timed_runs(timed_runs, list(timed_runs)[1:], settings.schedule, "steps/s")
