"""Steps envs with the actions of a PyTorch policy in a worker, and times each phase of that loop."""

import time
from collections.abc import Callable
from typing import Any

from vecatari.benchmark.standalone.targets import BenchmarkTarget, create_envs

PHASES = ("step", "policy")
"""A step includes the transfer of its actions from the device, and of its results to the device."""

_sessions: list["_PolicyLoop"] = []
"""In a worker, the loop that `start_policy_session` created."""


def create_dqn_network(action_count: int) -> Any:
    """Returns the network of Mnih et al. (2015), with random weights."""
    from torch import nn

    layers = [nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU(), nn.Conv2d(64, 64, 3)]
    layers += [nn.ReLU(), nn.Flatten(), nn.Linear(64 * 7 * 7, 512), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(512, action_count))


class _PolicyLoop:
    """Runs the phases one after another, and waits for the device after each, so that their times add up."""

    def __init__(self, target: BenchmarkTarget) -> None:
        import torch

        torch.manual_seed(0)
        torch.set_grad_enabled(False)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        is_cuda = self.device.type == "cuda"
        torch.set_num_threads(1 if is_cuda else target.num_threads)
        self._synchronize: Callable[[], None] = torch.cuda.synchronize if is_cuda else torch.cpu.synchronize
        self._dtype, self._memory_format = torch.bfloat16 if is_cuda else torch.float32, torch.channels_last
        self.phase_seconds, self._phase_start = dict.fromkeys(PHASES, 0.0), 0.0
        create_step = self._create_tensor_step if target.library == "vecatari" else self._create_array_step
        envs, self._step = create_step(target)
        network = create_dqn_network(int(envs.single_action_space.n))
        self._network = network.to(self.device, self._dtype, memory_format=self._memory_format)
        self._actions = torch.zeros(target.num_envs, dtype=torch.int32, device=self.device)

    def run_step(self) -> None:
        self._phase_start = time.perf_counter()
        observations = self._step(self._actions.numpy(force=True))[0]
        self._synchronize()
        self._end_phase("step")
        logits = self._network(observations.to(self._dtype, memory_format=self._memory_format).div_(255)).float()
        self._actions.copy_(logits.softmax(1).multinomial(1)[:, 0])
        self._synchronize()
        self._end_phase("policy")

    def _end_phase(self, phase: str) -> None:
        end_time = time.perf_counter()
        self.phase_seconds[phase] += end_time - self._phase_start
        self._phase_start = end_time

    def _create_tensor_step(self, target: BenchmarkTarget) -> tuple[Any, Callable[[Any], Any]]:
        from vecatari.adapters.torch import make

        envs: Any = make(
            target.game, target.num_envs, device=self.device, num_threads=target.num_threads, **target.options
        )
        envs.reset(seed=target.seed)
        return envs, envs.step

    def _create_array_step(self, target: BenchmarkTarget) -> tuple[Any, Callable[[Any], Any]]:
        import torch

        def step_and_upload(actions: Any) -> Any:
            *arrays, _ = envs.step(actions)
            return [torch.from_numpy(array).to(self.device) for array in arrays]

        envs = create_envs(target)
        return envs, step_and_upload


def start_policy_session(target: BenchmarkTarget, warm_steps: int) -> str:
    """Creates and warms up the envs of `target` and the policy. Returns the name of the policy's device."""
    import torch

    _sessions.append(loop := _PolicyLoop(target))
    for _ in range(warm_steps):
        loop.run_step()
    return torch.cuda.get_device_name() if loop.device.type == "cuda" else "cpu"


def time_policy_session(seconds: float) -> dict[str, float]:
    """Runs the loop for about `seconds`, and at least once. Returns each phase's mean seconds for a step."""
    [loop] = _sessions
    loop.run_step()  # This untimed step wakes the threads and refills the caches.
    loop.phase_seconds, step_count = dict.fromkeys(PHASES, 0.0), 0
    while not step_count or sum(loop.phase_seconds.values()) < seconds:
        loop.run_step()
        step_count += 1
    return {phase: total_seconds / step_count for phase, total_seconds in loop.phase_seconds.items()}
