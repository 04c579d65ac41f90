"""Helpers for the tests of the JAX interface."""

import jax
import numpy as np


def scan_steps(step, handle, actions):
    """Returns the last handle and the stacked results of one step for each item of `actions`, from one program."""
    return jax.block_until_ready(jax.jit(lambda *arguments: jax.lax.scan(step, *arguments))(handle, actions))


def has_cpu_callback(function, *arguments):
    """Returns whether the CPU program of `function` calls into Python."""
    return "python_cpu_callback" in jax.jit(function).trace(*arguments).lower(lowering_platforms=("cpu",)).as_text()


def get_item(tree, index):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def assert_results_equal(actual, expected):
    """Compares a JAX function's results with those of the Python method."""
    for actual_array, expected_array in zip(actual[:-1], expected[:-1], strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)
    _assert_info_equal(actual[-1], expected[-1])


def _assert_info_equal(actual, expected):
    """JAX's info always has the entries that describe endings, and must be zero where Python's info lacks them."""
    assert {key for key in expected if not key.startswith("_")} <= actual.keys()
    for key, value in actual.items():
        if key not in expected:
            assert key == "env_id" or not any(leaf.any() for leaf in jax.tree.leaves(value)), key
        elif isinstance(value, dict):
            _assert_info_equal(value, expected[key])
        elif key == "t":  # A duration.
            np.testing.assert_array_equal(value > 0, expected["_t"])
            assert value.max() < 600
        else:
            np.testing.assert_array_equal(value, expected[key], key)
