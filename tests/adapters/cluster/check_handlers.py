"""Tests signal handlers that call a sharded env during another call."""

import pytest

from tests.support.signals import prepare_call, read_envs, signal_after
from vecatari.adapters import ray as sharding

pytestmark = pytest.mark.usefixtures("cluster")


def test_a_handler_that_runs_between_two_shards_reads_a_consistent_state(closing, monkeypatch):
    def read_and_try_close():
        reads.append(read_envs(envs))
        with pytest.raises(RuntimeError, match="during another call"):
            envs.close()

    envs = closing(sharding.make("pong", 2, num_shards=2, render_mode="rgb_array"))
    for name in ("step", "send", "reset", "restore_state"):
        call, rewind = prepare_call(envs, name)
        expected, expected_state, reads = call(), read_envs(envs), []
        rewind()
        with signal_after(monkeypatch, envs._batch, "_submit_request", read_and_try_close):
            assert call() == expected
        assert reads == [expected_state] and envs.np_random_seed == 0
