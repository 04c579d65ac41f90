"""Loads the stored pickles, which NumPy 2 wrote."""

import pickle

import numpy as np
import pytest
from packaging.version import Version


def load_or_skip(serialized):
    """Unpickles `serialized`, or skips the test if the installed NumPy cannot read its NumPy objects."""
    numpy_version = Version(np.__version__)
    if b"numpy._core" in serialized and numpy_version < Version("1.26.1"):
        pytest.skip("NumPy below 1.26.1 cannot read NumPy 2's pickle of an array")
    if b"__generator_ctor" in serialized and numpy_version.major == 1:
        pytest.skip("NumPy 1 cannot read NumPy 2's pickle of a Generator")
    return pickle.loads(serialized)
