"""The tensor env. The host outputs each env's newest frame, and the device keeps a copy of the frame stacks."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from vecatari.adapters.common import Games
from vecatari.adapters.torch.frame_rings import DeviceFrameRings
from vecatari.backends.cpu.build_check import create_batch
from vecatari.batch.call_guard import CallGuard
from vecatari.batch.interface import Batch
from vecatari.config import validation
from vecatari.config.batch_spec import BatchSpec, build_batch_spec
from vecatari.env.gymnasium_compat import DEFAULT_OPTIONS, convert_step_info
from vecatari.env.results import Info, StepResult, VectorFormats
from vecatari.env.vector_env import AtariVectorEnv
from vecatari.snapshots.state import State

TensorResetResult = tuple[Tensor, Info]
TensorStepResult = tuple[Tensor, Tensor, Tensor, Tensor, Info]


def make(
    game: Games, num_envs: int = 1, *, device: Any = None, preset: str = "gymnasium", **options: Any
) -> "TorchVectorEnv":
    """Creates a vector env like `vecatari.make`, which takes and returns tensors.

    Args:
        game: A game name, or a sequence of names that are assigned to the envs round-robin.
        num_envs: The number of envs.
        device: The torch device of the results, or None for torch's default device. The games run on the CPU.
        preset: The name of the preset that provides the default options.
        **options: The options of `vecatari.make`.

    Returns:
        The envs, which must be reset before their first step.

    Raises:
        TypeError: If an option is unknown or has the wrong type.
        ValueError: If a value is invalid, or if `device` is not available.
    """
    batch_spec, device = build_batch_spec(game, num_envs, preset, DEFAULT_OPTIONS | options), _resolve_device(device)
    return TorchVectorEnv(create_batch(batch_spec, newest_frame_only=True), device)


class TorchVectorEnv(AtariVectorEnv):
    """The vector env that `make` returns. It has the methods of `AtariVectorEnv` except `xla`, with equal results.

    Observations, rewards, terminations, truncations and `info["final_obs"]` are tensors on `device`. The other entries
    of `info` are CPU tensors, so that reading them never waits for the device. Actions, seeds, masks and env indices
    may be tensors on any device.

    Attributes:
        device: The device of the results.
    """

    def __init__(self, batch: Batch, device: Any = None) -> None:
        """`batch` returns only the newest frames."""
        self.device = _resolve_device(device)
        super().__init__(batch)
        self._formats = VectorFormats(batch)  # `_convert_step` applies `convert_step_info`, to tensors.
        batch.outputs.reuse_arrays()  # Each call consumes the host's frames, so `copy` concerns only the tensors.
        plan, options = batch.stacked_plan, self.options
        self._shape, self._dtype = plan.shape, getattr(torch, plan.dtype.name)
        self._rings = DeviceFrameRings(plan, len(self.games), self.device)
        self._observations = self._allocate_observations(0 if options.copy else self.batch_size)
        self._frames_per_step = 2 if options.autoreset_mode == "SameStep" else 1
        self._tensor_guard = CallGuard()
        self._are_rings_stale = False

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> TensorResetResult:  # type: ignore[override]
        """Starts new games, as `AtariVectorEnv.reset` does.

        Args:
            seed: An integer, which gives env i the seed `seed + i`, or a seed or None for each env.
            options: `{"reset_mask": mask}` resets only the envs of a boolean mask.

        Returns:
            The observations and the info.
        """
        if isinstance(options, dict):
            options = {name: _to_host(value) for name, value in options.items()}
        seed = seed.tolist() if isinstance(seed, Tensor) else seed
        return self._run_call("reset", self._reset, seed, options)

    def step(self, actions: Any, *, env_ids: Any = None, out: Tensor | None = None) -> TensorStepResult:  # type: ignore[override]
        """Steps the envs, as `AtariVectorEnv.step` does. It returns without waiting for the upload to finish.

        Args:
            actions: One action for each env, as a tensor or as anything that `np.asarray` accepts.
            env_ids: The indices of other envs to step.
            out: A contiguous tensor on `device` with the shape and dtype of `observation_space`, which receives the
                observations.

        Returns:
            The observations, rewards, terminations, truncations and info.
        """
        return self._run_call("step", self._step, _to_host(actions), _to_host(env_ids), out)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Starts a step in the background, as `AtariVectorEnv.send` does. It waits until `actions` is computed.

        Args:
            actions: One action for each of `env_ids`.
            env_ids: The indices of the envs to step: by default all, or with a `batch_size` those last returned.
        """
        self._run_call("send", super().send, _to_host(actions), _to_host(env_ids))

    def recv(self, *, out: Tensor | None = None) -> TensorStepResult:  # type: ignore[override]
        """Waits for the steps that were sent, as `AtariVectorEnv.recv` does, and starts their upload.

        Args:
            out: A tensor that receives the observations, as for `step`.

        Returns:
            The same results as `step`, with the env of each row in `info["env_id"]`.
        """
        return self._run_call("recv", self._receive, out)

    def restore_state(  # type: ignore[override]
        self, states: State | Sequence[State], indices: Any = None, *, include_rng: bool = True
    ) -> TensorResetResult:
        """Restores snapshots, which may come from NumPy envs with the same options.

        Args:
            states: One state for each of `indices`, or a single state for all of them.
            indices: An env's index or a list of them. The default is all envs.
            include_rng: If False, the envs keep their own random streams.

        Returns:
            The observations and the info, as from a reset of those envs.
        """
        env_indices = validation.validate_indices("indices", _to_host(indices), len(self.games))
        return self._run_call("restore_state", self._restore, states, env_indices, include_rng)

    def xla(self) -> NoReturn:
        """Raises ValueError."""
        raise ValueError("xla() would bypass the frame stacks on the torch device: use envs from vecatari.make")

    def close_extras(self, **unused: Any) -> None:
        """Stops the threads, and releases the device's memory. Gymnasium's `close` calls it."""
        self._tensor_guard.close(super().close_extras)
        vars(self).update(_rings=None, _observations=None)

    def _export_data(self) -> dict[str, Any]:
        return self._tensor_guard.run_reader("pickling", self._serialize)

    def _import_data(self, data: dict[str, Any]) -> None:
        super()._import_data(data)
        self._rings.import_rings(self._batch.pending_indices, data["sent_rings"])
        self._are_rings_stale = True

    def _initialize_from_data(self, batch_spec: BatchSpec, data: dict[str, Any]) -> None:
        TorchVectorEnv.__init__(self, create_batch(batch_spec, newest_frame_only=True), data["device"])

    def _serialize(self) -> dict[str, Any]:
        data = super()._export_data()
        # The states of envs with a pending result lack the frames from before that step, which `final_obs` shows.
        sent_rings = self._rings.export_rings(np.array(data["sent"], np.int64))
        return data | {"device": str(self.device), "sent_rings": sent_rings}

    def _run_call(self, name: str, body: Callable[..., Any], *arguments: Any) -> Any:
        """Serializes the method `name`. If it raises, as on Ctrl-C, the next call reloads the rings from the host."""

        def run_with_current_rings() -> Any:
            if self._are_rings_stale:
                self._load_rings(np.setdiff1d(self._batch.columns["env_id"], self._batch.pending_indices))
            self._are_rings_stale = True
            result = body(*arguments)
            self._are_rings_stale = False
            return result

        return self._tensor_guard.run(name, run_with_current_rings)

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> TensorResetResult:
        _, info = super().reset(seed=seed, options=options)
        return self._convert_reset(info)

    def _restore(self, states: Any, env_indices: np.ndarray, include_rng: bool) -> TensorResetResult:
        _, info = super().restore_state(states, env_indices, include_rng=include_rng)
        return self._convert_reset(info)

    def _step(self, actions: Any, env_ids: Any, out: Tensor | None) -> TensorStepResult:
        self._validate_out(out, self.batch_size)
        staging = self._rings.allocate_staging(self._frames_per_step * self.batch_size)
        result = super().step(actions, env_ids=env_ids, out=staging.numpy()[: self.batch_size])
        return self._convert_step(result, staging, out)

    def _receive(self, out: Tensor | None) -> TensorStepResult:
        row_count = min(self._batch.pending_count, self.batch_size)
        if row_count:  # Otherwise `recv` raises.
            self._validate_out(out, row_count)
        staging = self._rings.allocate_staging(self._frames_per_step * row_count)
        return self._convert_step(super().recv(out=staging.numpy()[:row_count]), staging, out)

    def _load_rings(self, env_indices: np.ndarray) -> None:
        """Uploads all valid frames of `env_indices`, which must not be stepping."""
        batch, rings = self._batch, self._rings
        env_indices = env_indices[batch.started[env_indices]]
        frames = batch.get_frames(env_indices)
        positions, ages, rows = rings.restart(env_indices, batch.columns["frame_count"][env_indices])
        if len(rows):
            staging = rings.allocate_staging(len(rows))
            staging.numpy()[:] = frames[positions, ages]
            rings.store(rings.upload_rows(rows)[0], staging)

    def _convert_reset(self, info: Info) -> TensorResetResult:
        batch, rings = self._batch, self._rings
        changed_indices = np.flatnonzero(batch.columns["is_selected"])
        self._load_rings(changed_indices)
        if self.batch_size < batch.size:  # The envs that this call does not return are queued for `recv`.
            rings.rewind(np.intersect1d(changed_indices, batch.pending_indices))
        env_indices = info.get("env_id", batch.columns["env_id"])
        [rows] = rings.upload_rows(rings.locate_stacks(env_indices))
        return rings.assemble(rows, self._acquire_observations(len(env_indices))), _convert_info(info)

    def _convert_step(self, result: StepResult, staging: Tensor, out: Tensor | None) -> TensorStepResult:
        """`staging` starts with the frames of `result`, and has room for its final frames after them."""
        _, *outcome, info = result
        rings, env_indices = self._rings, info.get("env_id", self._batch.columns["env_id"])
        row_count, frame_counts = len(env_indices), self._batch.columns["frame_count"][env_indices]
        final_frames = info.pop("final_obs", None)
        final_rows = final_stacks = env_indices[:0]
        if final_frames is not None:
            ended = info["_final_obs"]
            final_rows = rings.advance(env_indices[ended])
            final_stacks = rings.locate_masked_stacks(env_indices, ended)
            staging.numpy()[row_count : row_count + len(final_rows)] = final_frames[ended]
        new_rows = np.concatenate([rings.advance(env_indices, frame_counts), final_rows])
        rows, stack_rows, final_stack_rows = rings.upload_rows(new_rows, rings.locate_stacks(env_indices), final_stacks)
        rings.store(rows, staging[: len(new_rows)])

        out = self._acquire_observations(row_count) if out is None else out
        observations = rings.assemble(stack_rows, out[:row_count] if row_count < len(out) else out)
        reward, terminated, truncated = [rings.upload(torch.from_numpy(column)) for column in outcome]
        info = _convert_info(info)
        if final_frames is not None:
            info["final_obs"] = rings.assemble(final_stack_rows, self._allocate_observations(row_count))
        return observations, reward, terminated, truncated, convert_step_info(info) if convert_step_info else info

    def _acquire_observations(self, row_count: int) -> Tensor:
        return self._allocate_observations(row_count) if self.options.copy else self._observations[:row_count]

    def _allocate_observations(self, row_count: int) -> Tensor:
        return torch.empty((row_count, *self._shape), dtype=self._dtype, device=self.device)

    def _validate_out(self, out: Any, row_count: int) -> None:
        if out is None:
            return
        if not isinstance(out, Tensor):
            raise TypeError(f"out must be a tensor, got {type(out).__name__}")
        if out.shape != (row_count, *self._shape) or out.dtype != self._dtype or out.device != self.device:
            raise ValueError(
                f"out must have shape {(row_count, *self._shape)}, dtype {self._dtype} and device {self.device}, "
                f"got shape {tuple(out.shape)}, dtype {out.dtype} and device {out.device}"
            )
        if out.requires_grad or not out.is_contiguous():
            raise ValueError("out must be contiguous, and must not require a gradient")


def _resolve_device(device: Any) -> torch.device:
    """Returns `device` with its index, so that it compares equal to the device of a tensor."""
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:  # Torch raises each of these for some device type.
        raise ValueError(f"device={device!r} is not available: {str(error).splitlines()[0]}") from error


def _to_host(value: Any) -> Any:
    """Returns a tensor as a NumPy array, and any other value unchanged."""
    if not isinstance(value, Tensor):
        return value
    return (value.float() if value.dtype is torch.bfloat16 else value).numpy(force=True)


def _convert_info(info: Info) -> Info:
    return {
        key: _convert_info(value) if isinstance(value, dict) else torch.from_numpy(value) for key, value in info.items()
    }
