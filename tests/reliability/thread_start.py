"""Starts eight threads together as the first use of vecatari in fresh processes, and compares with one thread.

    python -m tests.reliability.thread_start --warm 170 --partial 20 --empty 10

Every process gets random tasks. Its cache is warm, empty, or partial: without the translations of the games.
"""

import argparse
import collections
import faulthandler
import hashlib
import importlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import gymnasium
import numpy as np

import vecatari
from vecatari.jit.cache import get_cache_directory

THREAD_COUNT = 8
GAMES = ("Pong", "Breakout")
ENGINES = ("native", "ale")
CACHE_STATES = ("warm", "partial", "empty")
SEED, ENV_COUNT, STEP_COUNT = 7, 2, 20
TIMEOUT_SECONDS = 900


class Task(NamedTuple):
    interface: str
    game: str
    engine: str


def generate_steps(env, actions):
    yield env.reset(seed=SEED)[:1]
    for action in actions:
        yield env.step(action)[:4]
    env.close()


def make_single_env(game, engine):
    return gymnasium.make(f"vecatari/{game}-v5", engine=engine)


def run_batch(game, engine, actions):
    return generate_steps(vecatari.make(game, ENV_COUNT, engine=engine), actions)


def run_single_env(game, engine, actions):
    return generate_steps(make_single_env(game, engine), actions[:, 0])


def run_wrapper(game, engine, actions):
    envs = gymnasium.vector.SyncVectorEnv([lambda: make_single_env(game, engine)] * ENV_COUNT)
    return generate_steps(vecatari.wrappers.Preprocess(envs, frameskip=1), actions)


def run_xla(game, engine, actions):
    import jax

    with vecatari.make(game, ENV_COUNT, engine=engine) as envs:
        handle, reset, step = envs.xla()
        handle, _ = reset(handle, SEED)
        yield jax.lax.scan(step, handle, actions)[1][:4]


INTERFACES = {"batch": run_batch, "single": run_single_env, "wrapper": run_wrapper, "xla": run_xla}


def compute_digest(task):
    actions = np.random.default_rng(SEED).integers(4, size=(STEP_COUNT, ENV_COUNT), dtype=np.int32)
    digest = hashlib.sha256()
    for results in INTERFACES[task.interface](task.game, task.engine, actions):
        digest.update(b"".join(np.asarray(result).tobytes() for result in results))
    return digest.hexdigest()


def compute_digests_in_threads(tasks):
    if any(task.interface == "xla" for task in tasks):
        importlib.import_module("jax")  # JAX itself does not support concurrent first imports.
    barrier = threading.Barrier(len(tasks))

    def run_task(task):
        barrier.wait()
        return compute_digest(task)

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run_task, tasks))


def check_process(tasks, cache_state, expected_digests):
    """Runs `tasks` in a fresh process. Returns "pass", "wrong bytes" or its exit status, and its standard error."""
    with tempfile.TemporaryDirectory() as cache_directory:
        if cache_state == "partial":
            ignored_files = shutil.ignore_patterns(".*", *(f"*{game.lower()}*" for game in GAMES))
            shutil.copytree(get_cache_directory(), cache_directory, ignore=ignored_files, dirs_exist_ok=True)
        variables = {} if cache_state == "warm" else {"VECATARI_CACHE_DIR": cache_directory}
        command = [sys.executable, __file__, "--tasks", json.dumps(tasks)]
        result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if result.returncode:
        return f"exit status {result.returncode}", result.stderr
    is_equal = json.loads(result.stdout) == [expected_digests[task] for task in tasks]
    return "pass" if is_equal else "wrong bytes", result.stderr


def draw_tasks(rng):
    """Returns a task for each thread. Each field is the same in all threads with a probability of one half."""
    field_choices = [rng.choice([[rng.choice(values)], values]) for values in (list(INTERFACES), GAMES, ENGINES)]
    return [Task(*map(rng.choice, field_choices)) for _ in range(THREAD_COUNT)]


def run_sweep(process_counts, seed):
    """Returns the number of processes for each cache state and outcome."""
    rng, outcome_counts = random.Random(seed), collections.Counter()
    processes = [(state, draw_tasks(rng)) for state, count in process_counts.items() for _ in range(count)]
    expected_digests = {task: compute_digest(task) for task in {task for _, tasks in processes for task in tasks}}
    for cache_state, tasks in processes:
        outcome, error_output = check_process(tasks, cache_state, expected_digests)
        outcome_counts[cache_state, outcome] += 1
        if outcome != "pass":
            print(f"{cache_state} cache, {outcome}: {json.dumps(tasks)}\n{error_output}", file=sys.stderr)
    return outcome_counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for state in CACHE_STATES:
        parser.add_argument(f"--{state}", type=int, default=0, metavar="N", help=f"processes whose cache is {state}")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the tasks")
    parser.add_argument("--tasks", type=json.loads, help="run these tasks in this process, and print their digests")
    arguments = parser.parse_args()
    if arguments.tasks:
        faulthandler.enable()
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        print(json.dumps(compute_digests_in_threads([Task(*task) for task in arguments.tasks])))
        return 0
    outcome_counts = run_sweep({state: getattr(arguments, state) for state in CACHE_STATES}, arguments.seed)
    if not outcome_counts:
        parser.error("expected a positive --warm, --partial or --empty")
    for (cache_state, outcome), count in sorted(outcome_counts.items()):
        print(f"{cache_state} cache: {count} x {outcome}")
    return int(any(outcome != "pass" for _, outcome in outcome_counts))


if __name__ == "__main__":
    sys.exit(main())
