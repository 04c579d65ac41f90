"""Fixtures for the check_*.py modules, which pytest does not collect by default. test_ray.py runs them offline."""

import pytest

from vecatari.adapters import offline


@pytest.fixture(autouse=True)
def _require_isolation():
    offline.require_isolation()


@pytest.fixture(scope="session")
def cluster():
    with offline.cluster(nodes=2) as ray_cluster:
        yield ray_cluster
