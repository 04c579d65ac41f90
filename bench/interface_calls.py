"""Creates and times one call of each public interface, in a worker of the suite `interfaces`.

The worker imports vecatari from the checkout that `select_checkout` names. This module must therefore import vecatari
only inside its functions, and use only the interfaces that the manual describes.
"""

import contextlib
import gc
import itertools
import pkgutil
import signal
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], object]

_ACTION_COUNT = 3  # Every game has at least this many.
_ACTION_ROW_COUNT, _ENV_COUNT, _SCAN_LENGTH = 1021, 8, 32


class Session(contextlib.ExitStack):
    """Creates the envs of one interface, and closes them when it is closed."""

    def __init__(self, game: str, engine: str, thread_count: int) -> None:
        super().__init__()
        self.game, self.title = game, game.title().replace("_", "")
        self.options = {"engine": engine, "num_threads": thread_count}

    def create_envs(self, factory_name: str, *arguments: Any, **options: Any) -> Any:
        """Calls the factory that "module:function" names."""
        return self.enter_context(contextlib.closing(pkgutil.resolve_name(factory_name)(*arguments, **options)))

    def start_batch(self, env_count: int = _ENV_COUNT, factory_name: str = "vecatari:make", **options: Any) -> Any:
        """Returns a Gymnasium vector env that has been reset."""
        envs = self.create_envs(factory_name, self.game, env_count, **self.options, **options)
        envs.reset(seed=0)
        return envs

    def create_adapter(self, factory_name: str) -> Any:
        return self.create_envs(f"vecatari.adapters.{factory_name}", self.game, _ENV_COUNT, seed=0, **self.options)


def _generate_actions(*shape: int) -> Iterator[Any]:
    return itertools.cycle(list(np.random.default_rng(0).integers(_ACTION_COUNT, size=(_ACTION_ROW_COUNT, *shape))))


def _bind_actions(step: Callable[[Any], object], *shape: int) -> Call:
    actions = _generate_actions(*shape)
    return lambda: step(next(actions))


def _create_step(session: Session, env_count: int = _ENV_COUNT, **options: Any) -> Call:
    return _bind_actions(session.start_batch(env_count, **options).step, options.get("batch_size", env_count))


def _create_send_and_recv(session: Session, **options: Any) -> Call:
    envs = session.start_batch(**options)
    return _bind_actions(lambda actions: (envs.send(actions), envs.recv()), options.get("batch_size", _ENV_COUNT))


def _create_reset(session: Session, **arguments: Any) -> Call:
    return partial(session.start_batch().reset, **arguments)


def _create_restore(session: Session) -> Call:
    envs = session.start_batch()
    return partial(envs.restore_state, envs.clone_state())


def _create_single_env_step(session: Session) -> Call:
    env = session.create_envs(
        "gymnasium:make", f"vecatari:vecatari/{session.title}-v5", engine=session.options["engine"]
    )
    env.reset(seed=0)
    return _bind_actions(lambda action: any(env.step(action)[2:4]) and env.reset())


def _create_adapter_step(session: Session, factory_name: str) -> Call:
    envs = session.create_adapter(factory_name)
    envs.reset()
    return _bind_actions(envs.step, _ENV_COUNT)


def _create_envpool_step(session: Session, batch_size: int = _ENV_COUNT) -> Call:
    options = {"num_envs": _ENV_COUNT, "batch_size": batch_size, "seed": 0, **session.options}
    envs = session.create_envs("vecatari.adapters.envpool:make_gymnasium", f"{session.title}-v5", **options)
    if batch_size == _ENV_COUNT:
        envs.reset()
        return _bind_actions(envs.step, batch_size)
    envs.async_reset()
    return _bind_actions(lambda actions: envs.send(actions, envs.recv()[-1]["env_id"]), batch_size)


def _create_atari_env_step(session: Session) -> Call:
    engine, thread_count = session.options.values()
    options = {"env_kwargs": {"engine": engine}, "vec_env_kwargs": {"num_threads": thread_count}}
    env_id = f"{session.title}NoFrameskip-v4"
    envs = session.create_envs("vecatari.adapters.sb3:make_atari_env", env_id, _ENV_COUNT, 0, **options)
    envs.reset()
    return _bind_actions(envs.step, _ENV_COUNT)


def _create_tianshou_step(session: Session) -> Call:
    def step_and_reset(actions: np.ndarray) -> None:
        _, _, terminated, truncated, _ = envs.step(actions)
        if len(finished_indices := np.flatnonzero(terminated | truncated)):
            envs.reset(finished_indices)

    envs = session.create_adapter("tianshou:make_vector_env")
    envs.reset()
    return _bind_actions(step_and_reset, _ENV_COUNT)


def _create_torchrl_step(session: Session) -> Call:
    import torch

    def step_and_reset(actions: np.ndarray) -> None:
        nonlocal tensordict
        _, tensordict = envs.step_and_maybe_reset(tensordict.set("action", torch.from_numpy(actions)))

    envs = session.create_adapter("torchrl:make_env")
    tensordict = envs.reset()
    return _bind_actions(step_and_reset, _ENV_COUNT)


def _create_scan(session: Session) -> Call:
    import jax

    def run_scan(actions: np.ndarray) -> None:
        nonlocal handle
        handle, _ = jax.block_until_ready(scan(handle, actions))

    handle, _, step = session.start_batch().xla()
    scan = jax.jit(partial(jax.lax.scan, step))
    return _bind_actions(run_scan, _SCAN_LENGTH, _ENV_COUNT)


class Interface(NamedTuple):
    create_call: Callable[[Session], Call]
    required_module: str = "vecatari"


INTERFACES = {
    "step, 1 env": Interface(partial(_create_step, env_count=1)),
    "step": Interface(_create_step),
    "step, 64 envs": Interface(partial(_create_step, env_count=64)),
    "step, copy=False": Interface(partial(_create_step, copy=False)),
    "step, same-step lives": Interface(partial(_create_step, autoreset_mode="SameStep", episodic_life=True)),
    "step, batch_size=4": Interface(partial(_create_step, batch_size=4)),
    "send and recv": Interface(_create_send_and_recv),
    "send and recv, batch_size=4": Interface(partial(_create_send_and_recv, batch_size=4)),
    "reset": Interface(_create_reset),
    "masked reset": Interface(partial(_create_reset, options={"reset_mask": np.arange(_ENV_COUNT) == 0})),
    "clone_state": Interface(lambda session: session.start_batch().clone_state),
    "restore_state": Interface(_create_restore),
    "set_ram": Interface(lambda session: partial(session.start_batch().set_ram, 0, 5, 77)),
    "single env": Interface(_create_single_env_step),
    "ale_py": Interface(partial(_create_step, factory_name="vecatari.adapters.ale_py:AtariVectorEnv")),
    "envpool": Interface(_create_envpool_step),
    "envpool, batch_size=4": Interface(partial(_create_envpool_step, batch_size=4)),
    "rllib": Interface(partial(_create_step, factory_name="vecatari.adapters.rllib:make_runner_env")),
    "dm_env": Interface(partial(_create_adapter_step, factory_name="dm_env:make"), "dm_env"),
    "sb3 make_vec_env": Interface(partial(_create_adapter_step, factory_name="sb3:make_vec_env"), "stable_baselines3"),
    "sb3 make_atari_env": Interface(_create_atari_env_step, "stable_baselines3"),
    "tianshou": Interface(_create_tianshou_step, "tianshou"),
    "torch": Interface(partial(_create_step, factory_name="vecatari.adapters.torch:make"), "torch"),
    "torchrl": Interface(_create_torchrl_step, "torchrl"),
    f"xla scan of {_SCAN_LENGTH} steps": Interface(_create_scan, "jax"),
}
"""The interfaces by row label. A batch has `_ENV_COUNT` envs unless its label says otherwise."""

_session_calls: list[tuple[Session, Call]] = []
"""In a worker, the session and its call, from `start_session` until `end_session`."""


def select_checkout(checkout: Path) -> None:
    """Imports vecatari from `checkout`."""
    sys.path[0] = str(checkout)  # Replaces the working directory.
    if (package_path := Path(pkgutil.resolve_name("vecatari:__file__")).parent) != checkout / "vecatari":
        raise ImportError(f"expected vecatari in {checkout}, found {package_path}")


def start_session(label: str, has_signal_handler: bool, *session_arguments: Any) -> None:
    """Creates the call of the interface `label`, and makes it once so that its code is loaded."""
    session = Session(*session_arguments)
    call = INTERFACES[label].create_call(session)
    if has_signal_handler:
        session.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(1)))
    call()
    _session_calls.append((session, call))


def time_calls(call_count: int) -> float:
    """Returns the mean seconds of `call_count` calls, after an untimed one that wakes the threads."""
    [(_, call)] = _session_calls
    call()
    return timeit.timeit(call, gc.enable, number=call_count) / call_count


def end_session() -> None:
    _session_calls.pop()[0].close()
