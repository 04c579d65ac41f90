"""Creates the envs of vecatari or of one of its peers, with equal settings."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

PEER_MODULES = {"envpool": "envpool", "ale-py": "ale_py", "gymnasium-sync": "cv2", "gymnasium-async": "cv2"}
"""The module that each peer requires."""

# These are vecatari's defaults. EnvPool and ale-py default to no sticky actions, and to pressing FIRE at a reset.
_COMMON_OPTIONS = {
    "repeat_action_probability": 0.25,
    "noop_max": 30,
    "use_fire_reset": False,
    "episodic_life": False,
    "full_action_space": False,
    "img_height": 84,
    "img_width": 84,
    "stack_num": 4,
}
_FRAMESKIP = 4
_MAX_EPISODE_FRAMES = 108_000


@dataclass(frozen=True)
class BenchmarkTarget:
    """A library to measure, and the batch that it runs."""

    library: str  # "vecatari", or a key of PEER_MODULES.
    game: str
    num_envs: int
    num_threads: int
    options: dict[str, Any] = field(default_factory=dict)  # Passed only to `vecatari.make`.
    seed: int | None = None  # A seed makes ALE load its ROM a second time.
    factory: Callable[["BenchmarkTarget"], Any] | None = None  # Replaces the function that creates the library's envs.

    @property
    def title(self) -> str:
        return self.game.title().replace("_", "")


def find_installed_peers() -> tuple[str, ...]:
    return tuple(peer for peer, module in PEER_MODULES.items() if importlib.util.find_spec(module))


def create_envs(target: BenchmarkTarget) -> Any:
    """Returns a vector env that has been reset, and that has `step`, `close` and `single_action_space`."""
    return (target.factory or _ENV_FACTORIES[target.library])(target)


def _require_version(module_name: str, major: int, minor: int) -> None:
    installed = importlib.import_module(module_name).__version__
    if tuple(map(int, installed.split(".")[:2])) < (major, minor):
        raise ImportError(f"this peer needs {module_name} {major}.{minor} or later, but {installed} is installed")


def create_gymnasium_env(title: str) -> Any:
    """Returns one env with Gymnasium's standard Atari wrappers."""
    _require_version("gymnasium", 1, 0)
    _require_version("ale_py", 0, 9)
    import gymnasium
    from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

    return FrameStackObservation(AtariPreprocessing(gymnasium.make(f"ale_py:ALE/{title}-v5", frameskip=1)), 4)


def _reset_envs(envs: Any, target: BenchmarkTarget) -> Any:
    envs.reset(seed=target.seed)
    return envs


def _create_vecatari_envs(target: BenchmarkTarget) -> Any:
    import vecatari

    envs = vecatari.make(target.game, target.num_envs, num_threads=target.num_threads, **target.options)
    return _reset_envs(envs, target)


def _create_envpool_envs(target: BenchmarkTarget) -> Any:
    import envpool

    [task_id] = [task_id for task_id in envpool.list_all_envs() if task_id.lower() == f"{target.title}-v5".lower()]
    envs = envpool.make_gymnasium(
        task_id,
        num_envs=target.num_envs,
        num_threads=target.num_threads,
        seed=target.seed or 0,
        frame_skip=_FRAMESKIP,
        max_episode_steps=_MAX_EPISODE_FRAMES // _FRAMESKIP,
        reward_clip=False,
        gray_scale=True,
        use_inter_area_resize=True,
        **_COMMON_OPTIONS,
    )
    envs.reset()
    return envs


def _create_ale_py_envs(target: BenchmarkTarget) -> Any:
    _require_version("ale_py", 0, 11)
    from ale_py.vector_env import AtariVectorEnv

    options: dict[str, Any] = {"frameskip": _FRAMESKIP, "max_num_frames_per_episode": _MAX_EPISODE_FRAMES}
    options |= _COMMON_OPTIONS | {"reward_clipping": False, "grayscale": True, "maxpool": True}
    return _reset_envs(AtariVectorEnv(target.game, target.num_envs, num_threads=target.num_threads, **options), target)


def limit_cores(core_count: int) -> None:
    """Restricts this worker and its children to `core_count` cores, for libraries that run a process for each env."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(os.getppid()))[:core_count])


def create_gymnasium_envs(target: BenchmarkTarget, create_env: Callable[[str], Any] = create_gymnasium_env) -> Any:
    """Returns the vector env that `target.library` names, over envs from `create_env(target.title)`."""
    from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

    if is_parallel := target.library == "gymnasium-async":
        limit_cores(target.num_threads)
    vector_env_class = AsyncVectorEnv if is_parallel else SyncVectorEnv
    return _reset_envs(vector_env_class([partial(create_env, target.title)] * target.num_envs), target)


_ENV_FACTORIES: dict[str, Callable[[BenchmarkTarget], Any]] = {
    "vecatari": _create_vecatari_envs,
    "envpool": _create_envpool_envs,
    "ale-py": _create_ale_py_envs,
    "gymnasium-sync": create_gymnasium_envs,
    "gymnasium-async": create_gymnasium_envs,
}
