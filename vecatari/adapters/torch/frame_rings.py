"""Keeps every env's latest frames on a torch device, and assembles observations from them there.

The host computes which frames an observation consists of. The device then needs one scatter to store new frames and
one gather to stack them, for every padding mode, and the host never waits for it.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecatari.preprocessing.plan import Plan
from vecatari.preprocessing.structs import StackPadding

_WORD_DTYPES = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PADDING_AGE = -1


class DeviceFrameRings:
    """A ring buffer of frames for each of `env_count` envs, as the rows of one tensor on `device`.

    A ring has one slot more than a stack has frames, so that it holds both stacks of a same-step autoreset.
    """

    def __init__(self, plan: Plan, env_count: int, device: torch.device) -> None:
        fields = plan.fields
        self._device, self._is_cuda = device, device.type == "cuda"
        self._depth, self._frame_size, self._offset = int(fields["depth"]), plan.frame_size, int(fields["offset"])
        self._slot_count = self._depth + 1
        self._ages = _build_age_table(self._depth, StackPadding(fields["padding"]))
        self._newest_slots, self._frame_counts = np.zeros(env_count, np.int64), np.zeros(env_count, np.int64)

        self._padding_row = env_count * self._slot_count
        self._frames = torch.empty((self._padding_row + 1, plan.frame_size), dtype=torch.uint8, device=device)
        self._frames.fill_(self._offset)  # The byte that scales to 0.
        self._word_dtype = _WORD_DTYPES[math.gcd(plan.frame_size, 8)]  # A scatter copies one item at a time.
        self._frame_words = self._frames.view(self._word_dtype)
        self._planar_shape = (-1, int(fields["interleaved_plane_count"]), int(fields["plane_size"]))
        self._multiplier, self._factor = int(fields["multiplier"]), float(fields["factor"])

    def allocate_staging(self, frame_count: int) -> Tensor:
        """Returns host memory for frames. PyTorch reuses a pinned block only after the copies from it have finished."""
        return torch.empty((frame_count, self._frame_size), dtype=torch.uint8, device="cpu", pin_memory=self._is_cuda)

    def upload(self, tensor: Tensor) -> Tensor:
        """Returns `tensor` on the device. On CUDA, the copy is queued on the current stream."""
        return tensor.to(self._device, non_blocking=self._is_cuda)

    def advance(self, env_indices: np.ndarray, frame_counts: np.ndarray | None = None) -> np.ndarray:
        """Adds a frame to each of `env_indices`, and returns the rows in which to `store` those frames.

        `frame_counts` is the number of valid frames in each stack afterwards. By default, the stacks grow by one.
        """
        if frame_counts is None:
            frame_counts = np.minimum(self._frame_counts[env_indices] + 1, self._depth)
        slots = (self._newest_slots[env_indices] + 1) % self._slot_count
        self._newest_slots[env_indices], self._frame_counts[env_indices] = slots, frame_counts
        return env_indices * self._slot_count + slots

    def rewind(self, env_indices: np.ndarray) -> None:
        """Drops the newest frame of each of `env_indices`, whose next result will deliver that frame again."""
        self._newest_slots[env_indices] -= 1

    def restart(self, env_indices: np.ndarray, frame_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Replaces the stacks of `env_indices`. Returns each frame's position in it, its age and its row to `store`."""
        self._newest_slots[env_indices], self._frame_counts[env_indices] = self._depth, frame_counts
        positions, ages = np.nonzero(np.arange(self._depth) < frame_counts[:, None])
        return positions, ages, env_indices[positions] * self._slot_count + self._depth - ages

    def locate_stacks(self, env_indices: np.ndarray) -> np.ndarray:
        """Returns the rows that form the observations of `env_indices`, with shape (len(env_indices), depth)."""
        ages = self._ages[self._frame_counts[env_indices]]
        rows = (self._newest_slots[env_indices, None] - ages) % self._slot_count
        rows += env_indices[:, None] * self._slot_count
        rows[ages == _PADDING_AGE] = self._padding_row
        return rows

    def locate_masked_stacks(self, env_indices: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """As `locate_stacks`, but the observations are zeros where `mask` is False."""
        rows = np.full((len(mask), self._depth), self._padding_row)
        rows[mask] = self.locate_stacks(env_indices[mask])
        return rows

    def upload_rows(self, *row_arrays: np.ndarray) -> tuple[Tensor, ...]:
        """Returns each of `row_arrays` as a flat tensor on the device. They are uploaded in one copy."""
        rows = self.upload(torch.from_numpy(np.concatenate(row_arrays, axis=None)))
        return rows.split_with_sizes([array.size for array in row_arrays])

    def store(self, rows: Tensor, frames: Tensor) -> None:
        """Uploads `frames` into `rows`."""
        self._frame_words.index_copy_(0, rows, self.upload(frames).view(self._word_dtype))

    def assemble(self, rows: Tensor, out: Tensor) -> Tensor:
        """Fills the contiguous tensor `out` with the frames in `rows`, in the plan's layout and scale."""
        if not self._multiplier and self._planar_shape[1] == 1:
            torch.index_select(self._frames, 0, rows, out=out.view(-1, self._frame_size))
            return out
        interleaved = self._frames.index_select(0, rows).view(self._planar_shape).transpose(1, 2)
        out.view(interleaved.shape).copy_(interleaved)
        if self._offset:
            out.sub_(self._offset)
        if self._multiplier > 1:
            out.mul_(self._multiplier)
        return out.mul_(self._factor) if self._multiplier else out

    def export_rings(self, env_indices: np.ndarray) -> dict[str, Any]:
        """Returns the rings of `env_indices` as NumPy arrays, for a pickle."""
        return {
            "frames": self._view_rings()[torch.from_numpy(env_indices)].numpy(force=True),
            "newest_slots": self._newest_slots[env_indices],
            "frame_counts": self._frame_counts[env_indices],
        }

    def import_rings(self, env_indices: np.ndarray, data: dict[str, Any]) -> None:
        """Restores the result of `export_rings`."""
        self._view_rings()[torch.from_numpy(env_indices)] = torch.tensor(data["frames"], device=self._device)
        self._newest_slots[env_indices], self._frame_counts[env_indices] = data["newest_slots"], data["frame_counts"]

    def _view_rings(self) -> Tensor:
        return self._frames[:-1].view(-1, self._slot_count, self._frame_size)


def _build_age_table(depth: int, padding: StackPadding) -> np.ndarray:
    """Returns the age of the frame at each position of a stack, with one row for each count of valid frames."""
    oldest_ages, positions = np.arange(depth + 1)[:, None] - 1, np.arange(depth)
    ages = depth - 1 - positions
    tables = {
        StackPadding.RESET: np.minimum(ages, oldest_ages),
        StackPadding.ZERO: np.where(ages <= oldest_ages, ages, _PADDING_AGE),
        StackPadding.TRAILING_ZERO: np.where(positions <= oldest_ages, oldest_ages - positions, _PADDING_AGE),
    }
    return tables[padding]
