"""Sizes and allocates the memory that the frame kernels write to: frame rings and workspaces."""

from collections.abc import Sequence

import numpy as np

from vecatari.jit.pointers import allocate, describe_buffer, get_row_addresses
from vecatari.preprocessing.plan import Plan
from vecatari.preprocessing.structs import WORKSPACE


class PipelineMemory:
    """Owns a frame ring for each stack and a workspace for each thread. It must outlive the kernels that use them.

    Args:
        plans: The plans that the kernels will run. All must produce observations of the same shape.
        stacks: Array of FRAME_STACK structs. Each one's buffers are set to its ring and its intermediate image.
        workspace_count: Number of threads that can run the kernels concurrently.

    Attributes:
        frame_rings: Bytes of shape (len(stacks), stack depth, frame size).
        workspaces: Array of `workspace_count` WORKSPACE structs, each large enough for any of `plans`.
    """

    def __init__(self, plans: Sequence[Plan], stacks: np.ndarray, workspace_count: int) -> None:
        stack_size, frame_size = plans[0].stack_size, plans[0].frame_size
        self.frame_rings = allocate((len(stacks), stack_size // frame_size, frame_size))
        stacks["frames"]["address"], stacks["frames"]["size"] = get_row_addresses(self.frame_rings), stack_size
        self._intermediate_images = images = allocate((len(stacks), plans[0].intermediate_size))
        stacks["intermediate_image"]["address"] = get_row_addresses(images)
        stacks["intermediate_image"]["size"] = plans[0].intermediate_size

        self.workspaces = allocate(workspace_count, WORKSPACE)
        self._workspace_buffers = {
            field: [allocate(size) for _ in range(workspace_count)]
            for field, size in _get_workspace_sizes(plans).items()
        }
        for field, buffers in self._workspace_buffers.items():
            self.workspaces[field] = [describe_buffer(buffer) for buffer in buffers]


def get_pipeline_bytes(plans: Sequence[Plan], stack_count: int, workspace_count: int) -> int:
    """Returns the size of the frame rings and workspace buffers that a `PipelineMemory` would allocate."""
    stack_bytes = plans[0].stack_size + plans[0].intermediate_size
    return stack_count * stack_bytes + workspace_count * sum(_get_workspace_sizes(plans).values())


def _get_workspace_sizes(plans: Sequence[Plan]) -> dict[str, int]:
    return {field: max(plan.workspace_sizes[field] for plan in plans) for field in WORKSPACE.names or ()}
