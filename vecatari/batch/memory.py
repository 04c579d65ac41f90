"""Allocates a batch's CONTROL and the arrays to which it points."""

import numpy as np

from vecatari.batch.control import CONTROL
from vecatari.batch.layout import build_action_table
from vecatari.batch.result_queue import QueueMemory
from vecatari.config.batch_spec import BatchSpec
from vecatari.episode.columns import allocate_columns
from vecatari.episode.seeds import NO_SEED, SEED
from vecatari.episode.settings import write_settings
from vecatari.jit.cpython import describe_python_api
from vecatari.jit.pointers import allocate, describe_buffer, get_array_address
from vecatari.preprocessing.plan import Plan

_ARRAY_DTYPES = {
    "started": np.bool_,
    "is_buffered": np.bool_,
    "is_selected": np.bool_,
    "seeds": SEED,
    **dict.fromkeys(
        ("call_marks", "env_indices", "action_indices", "step_order", "task_indices", "rows", "returned"), np.int64
    ),
}


class BatchMemory:
    """The memory of a batch with `batch_spec`, whose observations follow `plan`.

    Attributes:
        control: An array of one CONTROL. The backend sets its envs, its workspaces, its pool and its functions.
        arrays: The buffers of `control` that have one item for each env, by name.
        columns: Each env's latest results by name, including "final_obs" in same-step mode.
        observations: Preallocated output buffer of shape (size, *plan.shape).
        queue: The result queue.
    """

    def __init__(self, batch_spec: BatchSpec, plan: Plan) -> None:
        options, size = batch_spec.options, len(batch_spec.games)
        self.control = control = allocate(1, CONTROL)
        self.queue = QueueMemory(control["queue"], size)
        self.arrays = arrays = {name: allocate(size, dtype) for name, dtype in _ARRAY_DTYPES.items()}
        arrays["seeds"]["value"], arrays["returned"][:] = NO_SEED, np.arange(size)
        # Consecutive envs of one game find its machine code in the caches and in the branch predictor.
        arrays["step_order"][:] = np.argsort([game.name for game in batch_spec.games], kind="stable")
        self.observations = allocate((size, *plan.shape), plan.dtype)
        self.columns, self._column_structs = allocate_columns(size)
        self.columns |= {
            "final_obs": allocate((size * (options.autoreset_mode == "SameStep"), *plan.shape), plan.dtype),
            "env_id": np.arange(size, dtype=np.int64),
            "is_selected": arrays["is_selected"],
            "is_valid": np.ones(size, bool),
        }
        self._action_table = build_action_table(batch_spec)
        self._actions, self.strengths = allocate(size, np.int32), allocate(size, np.float32)
        self.strengths[:] = 1

        for name, array in (arrays | {name: self.columns[name] for name in ("needs_reset", "ended")}).items():
            control[name] = describe_buffer(array)
        control["action_table"], control["python"] = describe_buffer(self._action_table), describe_python_api()
        control["batch_size"] = control["returned_count"] = options.batch_size or size
        control["observations"] = get_array_address(self.observations)
        control["records_time"] = options.record_episode_statistics
        context = control["context"]
        write_settings(context, options)
        context["observation_size"], context["columns"] = plan.nbytes, describe_buffer(self._column_structs)
        context["final_observations"] = get_array_address(self.columns["final_obs"])
        context["actions"], context["strengths"] = describe_buffer(self._actions), describe_buffer(self.strengths)
