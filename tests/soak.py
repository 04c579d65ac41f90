"""Checks that a long run leaks no memory, threads or file handles: `python -m tests.soak`.

It exits with 1 if any of them grew.
"""

import argparse
import contextlib
import ctypes
import functools
import gc
import pickle
import platform
import sys
import tracemalloc
from collections import namedtuple

import numpy as np
import psutil

import vecatari
from tests.support.adapter_drivers import ALL_ENVS, DRIVERS, ENV_COUNT, SCAN_LENGTH, RamDriver
from vecatari.hardware.constants import RAM_SIZE

Usage = namedtuple("Usage", "memory traced_memory threads handles")

GAMES = ["breakout", "pong"]
NUM_ENVS = 64
PHASE_COUNT = 10
RSS_TOLERANCE_BYTES = 4 << 20  # For memory that allocators retain: in a full run, 6 bytes a step or 4 KiB a round.
TRACED_TOLERANCE_BYTES = 8 << 10  # tracemalloc counts live objects exactly, without fragmentation.


def measure_usage():
    gc.collect()
    # CPython's attribute cache keeps up to 4,096 name strings alive, which tracemalloc would count as growth.
    (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
    if platform.libc_ver()[0] == "glibc":  # It keeps several MiB that XLA's compiler has freed resident.
        ctypes.CDLL(None).malloc_trim(0)
    process = psutil.Process()
    handles = process.num_handles() if sys.platform == "win32" else process.num_fds()
    return Usage(process.memory_info().rss, tracemalloc.get_traced_memory()[0], process.num_threads(), handles)


def run_steps(step_count):
    """Takes `step_count` env steps, and yields after each phase.

    Every 1,000th call is a background step, followed by a round trip of the states through a pickle.
    """
    with vecatari.make(GAMES, NUM_ENVS, full_action_space=True) as envs:
        envs.reset(seed=0)
        rng = np.random.default_rng(0)
        for _ in range(PHASE_COUNT):
            for index in range(-(-step_count // (PHASE_COUNT * NUM_ENVS))):
                actions = rng.integers(envs.single_action_space.n, size=NUM_ENVS)
                if index % 1000:
                    envs.step(actions)
                else:
                    envs.send(actions)
                    envs.recv()
                    envs.restore_state(pickle.loads(pickle.dumps(envs.clone_state())))
            yield


def run_lifecycles(round_count):
    """Creates and closes `round_count` batches, and yields after each phase.

    Every tenth batch runs on ALE, and every seventh is left to the garbage collector to close.
    """
    for _ in range(PHASE_COUNT):
        for index in range(-(-round_count // PHASE_COUNT)):
            engine = "native" if index % 10 else "ale"
            envs = vecatari.make(GAMES[index % len(GAMES)], 2, engine=engine, num_threads=2)
            envs.reset(seed=index)
            envs.send([0, 1])
            envs.restore_state(envs.clone_state())
            if index % 7:
                envs.close()
            del envs
        yield


def run_resets(step_count):
    """Makes one reset of an env for every 200 of `step_count`, after RAM writes and restores of compact states.

    The writes make new keys for the reset cache, whose chains for this game are full after the first phase.
    """
    with vecatari.make("haunted_house", 8, obs_type="ram") as envs:
        envs.reset(seed=0)
        rng = np.random.default_rng(0)
        for _ in range(PHASE_COUNT):
            for _ in range(-(-step_count // (200 * PHASE_COUNT * envs.num_envs))):
                envs.step(envs.action_space.sample())
                envs.restore_state(pickle.loads(pickle.dumps(envs.clone_state(compact=True)))[::-1], include_rng=False)
                envs.set_ram([0, 1], None, rng.integers(256, size=(2, RAM_SIZE)))
                envs.reset()
            yield


def _play_adapter(driver, rng, call_count):
    """Steps all envs of `driver`, also in a JAX program if JAX is imported. Every 100th call restores and resets."""
    for index in range(call_count):
        actions = rng.integers(4, size=(SCAN_LENGTH, ENV_COUNT))
        driver.step(ALL_ENVS, actions[0])
        if driver.has_compiled_step and "jax" in sys.modules:
            driver.scan_steps(actions)
        if not index % 100:
            driver.restore_states(driver.clone_states(compact=isinstance(driver, RamDriver)))
            driver.reset(ALL_ENVS, None)


def run_adapter(driver_type, step_count, round_count):
    """Takes 1% of `step_count` in one set of an adapter's envs, and creates and pickles 5% of `round_count` others."""

    def create_driver():
        driver = driver_type("breakout", 0, 200, engine="native", episodic_life=True, num_threads=2)
        driver.reset(ALL_ENVS, 0)
        return driver

    rng = np.random.default_rng(0)
    with contextlib.closing(create_driver()) as driver:
        for _ in range(PHASE_COUNT):
            _play_adapter(driver, rng, 2 + step_count // (100 * PHASE_COUNT * ENV_COUNT))
            for _ in range(-(-round_count // (20 * PHASE_COUNT))):
                with contextlib.closing(create_driver()) as temporary_driver:
                    temporary_driver.replace_with_pickled_copy()
                    _play_adapter(temporary_driver, rng, 2)
                del temporary_driver
            yield


SCENARIOS = {
    "rounds": lambda step_count, round_count: run_lifecycles(round_count),
    "steps": lambda step_count, round_count: run_steps(step_count),
    "resets": lambda step_count, round_count: run_resets(step_count),
    # "xla" comes first, so that JAX is imported for the other adapters that have a compiled step.
    **{name: functools.partial(run_adapter, DRIVERS[name]) for name in ["xla", *DRIVERS]},
}


def find_growing_resources(name, phases):
    """Returns the names of the `Usage` fields that grew after the first of `phases`, which warms every cache."""
    samples = []
    for index, _ in enumerate(phases, 1):
        samples.append(usage := measure_usage())
        print(
            f"{name} {index}/{PHASE_COUNT}: {usage.memory / 2**20:.1f} MiB, {usage.traced_memory:,} traced bytes, "
            f"{usage.threads} threads, {usage.handles} handles",
            flush=True,
        )
    # The capacity of a dict whose entries come and go alternates between two sizes, which tracemalloc counts.
    traced_baseline = max(sample.traced_memory for sample in samples[: len(samples) // 2])
    limits = samples[0]._replace(
        memory=samples[0].memory + RSS_TOLERANCE_BYTES, traced_memory=traced_baseline + TRACED_TOLERANCE_BYTES
    )
    return [field for field, last, limit in zip(Usage._fields, samples[-1], limits, strict=True) if last > limit]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), help=f"any of {', '.join(SCENARIOS)}")
    parser.add_argument("--steps", type=int, default=50_000_000, help="steps of single envs")
    parser.add_argument("--rounds", type=int, default=1000, help="rounds of make and close")
    parser.add_argument("--trace", action="store_true", help="also check the bytes that tracemalloc traces (slower)")
    options, growing_resources = parser.parse_args(arguments), []
    for name in options.scenarios:
        if options.trace:
            tracemalloc.stop()
            next(SCENARIOS[name](1, 2 * PHASE_COUNT))  # Imports and compiles, which is slow under tracemalloc.
            tracemalloc.start()
        phases = SCENARIOS[name](options.steps, options.rounds)
        growing_resources += [f"{field} in {name}" for field in find_growing_resources(name, phases)]
    print(f"grew: {', '.join(growing_resources)}" if growing_resources else "flat")
    return int(bool(growing_resources))


if __name__ == "__main__":
    sys.exit(main())
