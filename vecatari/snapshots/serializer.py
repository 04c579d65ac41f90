"""Clones the envs of a batch to State objects and restores them, by running the jobs in `jobs.py`."""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np

from vecatari.engines.base import Engine
from vecatari.episode import kernels
from vecatari.episode.structs import ENV, PROGRESS
from vecatari.hardware.constants import MAX_SCREEN_HEIGHT, RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.image_codec import get_max_encoded_size
from vecatari.jit.library import Export
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address, get_field_offset, get_row_addresses
from vecatari.snapshots import jobs
from vecatari.snapshots.format_1 import LAYOUTS, Layout
from vecatari.snapshots.format_2 import COMPACT_LAYOUTS, Section, compress_part, encode_extensions, find_section
from vecatari.snapshots.jobs import Contents
from vecatari.snapshots.metadata import StateMetadata
from vecatari.snapshots.state import State

JobRunner = Callable[[Export, np.ndarray, int], None]
"""`(job, env_indices, argument)`: runs `job` for each of `env_indices`, and returns when all have finished."""

_SCRATCH_BYTES = 16 << 20  # Envs whose states could exceed this size in total are cloned in chunks.
_ZERO_PROGRESS = np.zeros(1, PROGRESS)


class StateSerializer:
    """Clones and restores the envs of `engine`. `env_metadata` and `env_structs` have one item for each env.

    The states have the optional `sections`. It serves one call at a time, during which no env may be stepping.

    Attributes:
        arguments_address: The argument of the jobs.
    """

    def __init__(
        self, engine: Engine, env_metadata: Sequence[StateMetadata], env_structs: np.ndarray, sections: Section
    ) -> None:
        self._engine, self._env_metadata = engine, env_metadata
        self._env_structs, self._sections = env_structs, sections
        layout, metadata, env_count = LAYOUTS[engine.name], env_metadata[0], len(env_metadata)
        stack_depth = metadata.frames.stack_num if metadata.frames else 0

        max_state_size = (
            layout.size
            + 2 * get_max_encoded_size(MAX_SCREEN_HEIGHT * SCREEN_WIDTH)
            + stack_depth * get_max_encoded_size(metadata.frame_size)
        )
        self._chunk_size = min(env_count, max(1, _SCRATCH_BYTES // max_state_size))
        scratch = allocate((self._chunk_size, max_state_size))
        self._scratch_rows, self._scratch_addresses = [memoryview(row) for row in scratch], get_row_addresses(scratch)

        self._field_ranges = _build_field_ranges(layout, {"env": ENV, "console": engine.console_dtype})
        self._state_buffers = buffers = allocate(env_count, jobs.STATE_BUFFER)
        buffers["screen_size"] = [game.hardware.height * SCREEN_WIDTH for game in engine.games]
        self._buffer_addresses, self._buffer_sizes = buffers["data"]["address"], buffers["data"]["size"]
        self._written_sizes, self._contents = buffers["written_size"], buffers["contents"]

        self._arguments = arguments = allocate(1, jobs.JOB_ARGUMENTS)
        self.arguments_address = get_array_address(arguments)
        arguments["state_buffers"] = describe_buffer(buffers)
        arguments["field_ranges"] = describe_buffer(self._field_ranges)
        arguments["compact_size"] = COMPACT_LAYOUTS[engine.name].size
        arguments["screens_offset"] = get_field_offset(engine.console_dtype, "screens")
        arguments["frame_size"], arguments["frame_width"] = metadata.frame_size, metadata.frame_width
        arguments["before_clone"] = engine.before_clone.address
        arguments["after_restore"] = engine.after_restore.address
        arguments["observe_env"] = kernels.observe_env.address
        arguments["refill_stack"] = kernels.refill_stack.address

    def clone(self, run_job: JobRunner, env_indices: np.ndarray, compact: bool) -> list[State]:
        """Returns the state of each env in `env_indices`."""
        states: list[State] = []
        sections = self._sections & Section.progress | Section.compact if compact else self._sections
        self._contents[env_indices] = int(Contents.COMPACT_FIELDS if compact else Contents.FRAME_STACK)
        for start in range(0, len(env_indices), self._chunk_size):
            chunk = env_indices[start : start + self._chunk_size]
            engine_states = self._engine.clone_engine_states(chunk)
            env_metadata = [self._env_metadata[env_index] for env_index in chunk.tolist()]
            if compact:
                env_metadata = [metadata.without_frames for metadata in env_metadata]
                ram = self._engine.abis["ram"][chunk, :RAM_SIZE]
                engine_states = list(map(compress_part, map(self._engine.compact_engine_state, engine_states, ram)))
            self._buffer_addresses[chunk] = self._scratch_addresses[: len(chunk)]
            self._buffer_sizes[chunk] = len(self._scratch_rows[0])
            run_job(jobs.clone_env, chunk, self.arguments_address)
            extensions = encode_extensions(self._env_structs, chunk, sections)
            written_sizes = self._written_sizes[chunk].tolist()
            states += [
                State(metadata, row[:written_size].tobytes(), engine_state, extension)
                for metadata, row, written_size, engine_state, extension in zip(
                    env_metadata, self._scratch_rows, written_sizes, engine_states, extensions, strict=False
                )
            ]
        return states

    def prepare_restore(
        self, env_indices: np.ndarray, states: Sequence[State], include_rng: bool, observations: np.ndarray
    ) -> None:
        """Makes `jobs.restore_env` restore `states[i]` into env `env_indices[i]`, and write its row of `observations`.

        It changes no env. The caller keeps `states` alive, and loads their engine states after that job.
        """
        data, buffers = [state._data for state in states], self._state_buffers
        self._buffer_addresses[env_indices] = _get_content_addresses(data)
        self._buffer_sizes[env_indices] = list(map(len, data))
        contents = map(self._select_contents, states, env_indices.tolist())
        self._contents[env_indices] = list(map(int, contents))  # NumPy would discard a Ctrl-C while it probes an enum.
        self._arguments["include_rng"], self._arguments["observations"] = include_rng, get_array_address(observations)
        # Missing progress is 0, and the env keeps its generator unless the state's is restored.
        for section, default in ((Section.progress, get_array_address(_ZERO_PROGRESS)), (Section.noop_rng, 0)):
            if section in self._sections:
                extensions = [state._extension if include_rng or default else b"" for state in states]
                offsets = np.array([find_section(extension, section) for extension in extensions], np.int64)
                buffers[section.name][env_indices] = np.where(
                    offsets, _get_content_addresses(extensions) + offsets, default
                )

    def _select_contents(self, state: State, env_index: int) -> Contents:
        """Returns the part of `state` that env `env_index` can use."""
        if state._metadata.json_bytes == self._env_metadata[env_index].json_bytes:
            return Contents.FRAME_STACK
        return Contents.COMPACT_FIELDS if state.is_compact else Contents.SCREENS


def _get_content_addresses(values: Sequence[bytes]) -> np.ndarray:
    """An array of `c_char_p` holds the addresses of the bytes objects' contents, so nothing is copied."""
    return np.frombuffer(bytes((ctypes.c_char_p * len(values))(*values)), np.int64)


def _build_field_ranges(layout: Layout, root_dtypes: dict[str, np.dtype]) -> np.ndarray:
    """Returns the FIELD_RANGEs of `layout`, with fields that are adjacent in memory merged into one range.

    `root_dtypes` maps the first component of a field's path to the dtype of that struct.
    """
    ranges: list[tuple[bool, int, int, bool]] = []
    for field in layout.fields:
        root, path = field.path.split(".", 1)
        in_console, is_rng = root == "console", field in layout.rng_fields
        offset, size = get_field_offset(root_dtypes[root], path), field.size
        if ranges:
            last_in_console, last_offset, last_size, last_is_rng = ranges[-1]
            if (in_console, offset, is_rng) == (last_in_console, last_offset + last_size, last_is_rng):
                ranges.pop()
                offset, size = last_offset, last_size + size
        ranges.append((in_console, offset, size, is_rng))
    field_ranges = allocate(len(ranges), jobs.FIELD_RANGE)
    field_ranges[:] = ranges
    return field_ranges
