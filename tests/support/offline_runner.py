"""Runs Python programs that may start Ray in a network namespace that has only loopback."""

import importlib.util
import os
import subprocess
import sys
import tempfile

import pytest

from vecatari.adapters import offline
from vecatari.jit.cache import get_cache_directory


def run_offline(arguments, **subprocess_options):
    """Runs Python with `arguments` and a private home directory, and asserts that it exits with status 0."""
    if not importlib.util.find_spec("ray"):
        pytest.skip("ray is not installed")
    if reason := offline.get_unavailable_reason():
        pytest.skip(reason)
    command = offline.build_command([sys.executable, *map(str, arguments)])
    # The directory receives Ray's logs and results.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home_directory:
        subprocess_options["env"] = os.environ | {
            "HOME": home_directory,
            "RAY_TMPDIR": home_directory,
            "VECATARI_CACHE_DIR": str(get_cache_directory()),
        }
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600, **subprocess_options
        )
    print(result.stdout)
    assert result.returncode == 0, "see the captured output"
