"""The torch devices on which tests run, as values for `pytest.mark.parametrize`."""

import importlib.util

import pytest


def _has_cuda():
    return importlib.util.find_spec("torch") is not None and importlib.import_module("torch").cuda.is_available()


DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not _has_cuda(), reason="needs a CUDA device"))]
