"""The kernels that derive an env's random streams from its seed, compared with NumPy."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

import vecatari
from vecatari.episode.pcg64 import PCG64


@given(seed=st.integers(0, 2**33) | st.integers(0, 2**200))
@example(seed=2**32)
@example(seed=2**63 - 1)
@example(seed=2**63)
def test_a_seed_gives_the_stream_that_ale_py_derives(seed):
    with vecatari.make("Pong", noop_max=0) as envs:
        envs.reset(seed=seed)
        env_struct = envs._batch.env_structs[0].copy()
    sequence = np.random.SeedSequence(seed)
    expected = np.random.PCG64(int(sequence.generate_state(1)[0])).state["state"]
    assert env_struct["seed_pool"].tolist() == sequence.pool.tolist()
    assert env_struct["rng"] == np.array(
        (*divmod(expected["state"], 2**64), *divmod(expected["inc"], 2**64), 0, 0), PCG64
    )
