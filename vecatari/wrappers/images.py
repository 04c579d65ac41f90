"""Runs the frame pipeline on a batch of uint8 images from any source."""

import math
from typing import Any, TypeAlias

import numpy as np

from vecatari.backends.cpu.resource_limits import get_cpu_count, require_memory
from vecatari.backends.cpu.thread_pool import ThreadPoolOwner
from vecatari.config.options import StepOptions
from vecatari.jit import struct
from vecatari.jit.library import Library
from vecatari.jit.pointers import (
    BUFFER,
    Address,
    Struct,
    allocate,
    as_array,
    as_struct,
    describe_buffer,
    get_array_address,
    get_row_addresses,
)
from vecatari.preprocessing.frame_stack import push_frame, write_observation
from vecatari.preprocessing.pipeline import PipelineMemory, get_pipeline_bytes
from vecatari.preprocessing.plan import Plan, SourceFormat
from vecatari.preprocessing.structs import FRAME_STACK, PLAN, WORKSPACE

IMAGE_ENV = struct(
    stack=FRAME_STACK,
    latest=np.int64,  # Addresses of the two images to max-pool.
    previous=np.int64,
    capture_count=np.int64,  # Images captured since the last frame was pushed.
)
"""One env's frame stack and pending images."""

IMAGE_BATCH = struct(envs=BUFFER, workspaces=BUFFER, plan=np.int64, observation_size=np.int64)
"""The context of `observe_env`: arrays of IMAGE_ENV and WORKSPACE structs, and the address of a PLAN."""
ImageBatch: TypeAlias = Struct

LIBRARY = Library("images")


@LIBRARY.export(IMAGE_BATCH, int, int, int)
def observe_env(batch: ImageBatch, env_index: int, observations: Address, thread_index: int) -> int:
    """Pushes an env's pending images, if any, and writes its stack to row `env_index` of `observations`."""
    env, workspace = as_array(batch.envs, IMAGE_ENV)[env_index], as_array(batch.workspaces, WORKSPACE)[thread_index]
    plan = as_struct(batch.plan, PLAN)
    if env.capture_count:
        push_frame(plan, env.stack, env.latest, env.previous, workspace)
        env.capture_count = 0
    write_observation(plan, env.stack, observations + env_index * batch.observation_size, workspace)
    return 1


class ImageStacks:
    """A frame stack for each of `env_count` envs, whose images have `image_shape`. A `mask` argument selects envs."""

    def __init__(self, env_count: int, image_shape: tuple[int, ...], options: StepOptions) -> None:
        self._image_shape, self._options = image_shape, options
        self.plan = plan = Plan(options, _get_source_format(image_shape, options))
        thread_count = min(options.num_threads or get_cpu_count(), env_count)
        required_bytes = env_count * (2 * math.prod(image_shape) + 4 * plan.nbytes)
        required_bytes += get_pipeline_bytes([plan], env_count, thread_count + 1)
        require_memory(required_bytes, f"{env_count:,} stacks of {plan.shape}")

        self._image_buffers = allocate((2, env_count, *image_shape))  # Successive captures alternate between the two.
        self._image_addresses = np.stack([get_row_addresses(buffer) for buffer in self._image_buffers])
        self._env_structs = allocate(env_count, IMAGE_ENV)
        self._memory = PipelineMemory([plan], self._env_structs["stack"], thread_count + 1)
        self._batch_struct = batch = make_image_batch(self._env_structs, plan, self._memory)
        self._workers = ThreadPoolOwner(env_count, thread_count, get_array_address(batch), list(vars(self).values()))

    def capture_images(self, images: Any, mask: np.ndarray) -> None:
        """Copies `images`, which their owner may reuse. The last two before `write_observations` form one frame."""
        envs, env_indices = self._env_structs, np.flatnonzero(mask)
        buffer_indices = envs["capture_count"][env_indices] % 2
        for buffer_index, env_index in zip(buffer_indices.tolist(), env_indices.tolist(), strict=True):
            self._image_buffers[buffer_index, env_index] = self._validate_image(images[env_index], env_index)
        is_pooled = self._options.maxpool & (envs["capture_count"][env_indices] > 0)
        envs["latest"][env_indices] = self._image_addresses[buffer_indices, env_indices]
        envs["previous"][env_indices] = self._image_addresses[buffer_indices ^ is_pooled, env_indices]
        envs["capture_count"][env_indices] += 1

    def begin_episodes(self, images: Any, mask: np.ndarray) -> None:
        """Empties the selected stacks, and captures the first image of each."""
        self._env_structs["stack"]["frame_count"][mask] = self._env_structs["capture_count"][mask] = 0
        self.capture_images(images, mask)

    def write_observations(self, observations: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Pushes the captured images, writes the stacks to their rows of `observations`, and returns that array."""
        env_indices = None if mask is None else np.flatnonzero(mask)
        self._workers.get_pool().run(
            observe_env, env_indices, get_array_address(observations), caller_participates=True
        )
        return observations

    def close(self) -> None:
        self._workers.close()

    def __getstate__(self) -> tuple[np.ndarray, ...]:
        """After `write_observations` no capture is pending, so the stacks are the whole state."""
        stacks = self._env_structs["stack"]
        return self._memory.frame_rings.copy(), stacks["newest_index"].copy(), stacks["frame_count"].copy()

    def __setstate__(self, state: tuple[np.ndarray, ...]) -> None:
        stacks = self._env_structs["stack"]
        self._memory.frame_rings[:], stacks["newest_index"], stacks["frame_count"] = state

    def _validate_image(self, image: Any, env_index: int) -> np.ndarray:
        image = np.asarray(image)
        if image.shape != self._image_shape or image.dtype != np.uint8:
            raise ValueError(
                f"env {env_index}: expected a uint8 image of shape {self._image_shape}, "
                f"found {image.dtype} of shape {image.shape}"
            )
        return image


def make_image_batch(env_structs: np.ndarray, plan: Plan, memory: PipelineMemory) -> np.ndarray:
    """Returns an array of one IMAGE_BATCH struct. The caller keeps the arguments alive."""
    batch = allocate(1, IMAGE_BATCH)
    batch["envs"], batch["workspaces"] = describe_buffer(env_structs), describe_buffer(memory.workspaces)
    batch["plan"], batch["observation_size"] = plan.address, plan.nbytes
    return batch


def _get_source_format(image_shape: tuple[int, ...], options: StepOptions) -> SourceFormat:
    if len(image_shape) < 2 or image_shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"images must have shape (H, W), (H, W, 1) or (H, W, 3), got {image_shape}")
    plane_count = 3 if image_shape[2:] == (3,) else 1
    if options.obs_type == "ram" or (options.obs_type == "rgb" and plane_count == 1):
        raise ValueError(f"obs_type={options.obs_type!r} cannot be made from images of shape {image_shape}")
    return SourceFormat(image_shape[0], image_shape[1], plane_count)
