"""Drives each adapter through one interface, for the random call sequences and the soak.

A driver imports its library when it is created. Its results are NumPy arrays with one row for each of `env_indices`.
"""

import importlib
import pickle
import weakref

import numpy as np

import vecatari

ENV_COUNT = 3
ALL_ENVS = list(range(ENV_COUNT))
SCAN_LENGTH = 6


def _create_mask(env_indices):
    return np.isin(ALL_ENVS, env_indices)


def _select_outcome(result):
    observations, reward, terminated, truncated, _ = result
    return np.asarray(observations), np.asarray(reward), np.asarray(terminated | truncated)


_VIEWS = weakref.WeakKeyDictionary()


class _BorrowedView(vecatari.AtariVectorEnv):
    def close_extras(self, **unused):
        """The batch belongs to an adapter."""


def get_view(adapter):
    """Returns a vector env over the batch of `adapter`, which keeps its own error type."""
    if adapter not in _VIEWS:
        batch = adapter._batch
        error_type, _VIEWS[adapter] = batch.reset_error_type, _BorrowedView(batch)
        batch.reset_error_type = error_type
    return _VIEWS[adapter]


class Driver:
    """Drives the Gymnasium interface. A subclass overrides the calls in which its library differs.

    `create_envs` takes the seed of the first reset, a cap in steps, and options that every adapter has.
    """

    library = "vecatari"
    """The module without which the adapter cannot run."""
    can_reseed = can_reset_subset = can_step_subset = True
    has_compiled_step = False

    def __init__(self, game, seed, max_steps, **options):
        self.envs, self._scan = self.create_envs(game, seed, max_steps, **options), None

    @property
    def batch(self):
        """The `AtariVectorEnv` that runs the games."""
        return self.envs

    def create_envs(self, game, seed, max_steps, **options):
        return vecatari.make(game, ENV_COUNT, max_episode_steps=max_steps, **options)

    def create_reference(self):
        """Returns plain envs on the native engine that must play the same games."""
        return vecatari.make(self.batch.games, ENV_COUNT, **self.batch.options.to_builtin_dict() | {"engine": "native"})

    def is_plain_reset(self, env_indices):
        """Returns whether `reset` would now do what the reference's does."""
        return True

    def reset(self, env_indices, seed):
        """Resets `env_indices`. Env i gets `seed + i`, unless `seed` is None."""
        mask = None if env_indices == ALL_ENVS else _create_mask(env_indices)
        return np.asarray(self.envs.reset(seed=seed, options={"reset_mask": mask})[0])[env_indices]

    def step(self, env_indices, actions):
        """Returns the observations, the rewards, and whether each episode ended."""
        if env_indices == ALL_ENVS:
            return _select_outcome(self.envs.step(actions))
        self.envs.send(actions, env_indices)
        return _select_outcome(self.envs.recv())

    def scan_steps(self, actions):
        """Takes SCAN_LENGTH steps of all envs in one JAX program. Each result has a leading axis for the steps."""
        import jax

        handle, *_, step = self.envs.xla()
        self._scan = self._scan or jax.jit(lambda *arguments: jax.lax.scan(step, *arguments))
        return _select_outcome(jax.block_until_ready(self._scan(handle, np.asarray(actions)))[1])

    def get_ram(self):
        return self.batch.get_ram()

    def set_ram(self, env_index, addresses, values):
        self.batch.set_ram(env_index, addresses, values)

    def clone_states(self, compact):
        return self.batch.clone_state(compact=compact)

    def restore_states(self, states):
        self.batch.restore_state(states, include_rng=not states[0].is_compact)

    def replace_with_pickled_copy(self):
        serialized = pickle.dumps(self.envs)
        self.close()
        self.envs, self._scan = pickle.loads(serialized), None

    def close(self):
        self.envs.close()


class XlaDriver(Driver):
    """Makes every reset and step through `xla()`, on the handle's rows for `env_indices`."""

    library, has_compiled_step = "jax", True

    def reset(self, env_indices, seed):
        handle, reset, _ = self.envs.xla()
        mask = None if env_indices == ALL_ENVS else _create_mask(env_indices)
        return np.asarray(reset(handle, seed, mask)[1][0])[env_indices]

    def step(self, env_indices, actions):
        handle, _, step = self.envs.xla()
        return _select_outcome(step(np.asarray(handle)[env_indices], actions)[1])


class TorchDriver(Driver):
    library = "torch"

    def create_envs(self, game, seed, max_steps, **options):
        make = importlib.import_module("vecatari.adapters.torch").make
        return make(game, ENV_COUNT, device="cpu", autoreset_mode="SameStep", max_episode_steps=max_steps, **options)


class RamDriver(Driver):
    """Observes RAM, so that its states can be compact."""

    def create_envs(self, game, seed, max_steps, **options):
        return super().create_envs(game, seed, max_steps, obs_type="ram", seed_method="mt19937", **options)


class EnvPoolDriver(Driver):
    can_reseed, has_compiled_step = False, True

    @property
    def batch(self):
        return get_view(self.envs)

    def create_envs(self, game, seed, max_steps, **options):
        from vecatari.adapters import envpool
        from vecatari.adapters.envpool.factories import TASK_IDS

        return envpool.make_gym(TASK_IDS[game], num_envs=ENV_COUNT, seed=seed, max_episode_steps=max_steps, **options)

    def is_plain_reset(self, env_indices):
        """Unlike a masked reset, EnvPool's starts a new game after a lost life."""
        return env_indices == ALL_ENVS or not self.envs._batch.columns["needs_reset"][env_indices].any()

    def reset(self, env_indices, seed):
        return self.envs.reset(env_indices)[0]

    def step(self, env_indices, actions):
        return _select_outcome(self.envs.step(actions, np.array(env_indices, np.int32)))


class AlePyDriver(Driver):
    can_step_subset, has_compiled_step = False, True

    @property
    def batch(self):
        return get_view(self.envs)

    def create_envs(self, game, seed, max_steps, **options):
        from vecatari.adapters.ale_py import AtariVectorEnv

        return AtariVectorEnv(game, ENV_COUNT, max_num_frames_per_episode=4 * max_steps, **options)

    def reset(self, env_indices, seed):
        return super().reset(env_indices, None if seed is None else seed + np.array(env_indices))


class DmEnvDriver(Driver):
    library = "dm_env"
    can_reseed = can_reset_subset = can_step_subset = False

    @property
    def batch(self):
        return self.envs.batch

    def create_envs(self, game, seed, max_steps, **options):
        make = importlib.import_module("vecatari.adapters.dm_env").make
        return make(game, ENV_COUNT, seed=seed, max_episode_steps=max_steps, **options)

    def reset(self, env_indices, seed):
        return self.envs.reset().observation

    def step(self, env_indices, actions):
        time_step = self.envs.step(actions)
        return time_step.observation, time_step.reward, time_step.last()


class Sb3Driver(Driver):
    library = "stable_baselines3"
    can_reset_subset = can_step_subset = False

    @property
    def batch(self):
        return self.envs.batch

    def create_envs(self, game, seed, max_steps, **options):
        from vecatari.adapters.sb3 import make_vec_env

        return make_vec_env(game, ENV_COUNT, max_episode_steps=max_steps, **options)

    def reset(self, env_indices, seed):
        if seed is not None:
            self.envs.seed(seed)
        return self.envs.reset()

    def step(self, env_indices, actions):
        return self.envs.step(actions)[:3]


class Sb3AtariEnvDriver(Sb3Driver):
    def create_envs(self, game, seed, max_steps, episodic_life, num_threads, **options):
        from vecatari.adapters.sb3 import make_atari_env

        return make_atari_env(
            f"vecatari/{vecatari.games.get_title(game)}NoFrameskip-v4",
            ENV_COUNT,
            wrapper_kwargs={"terminal_on_life_loss": episodic_life},
            env_kwargs={"max_num_frames_per_episode": 4 * max_steps + 40, **options},
            vec_env_kwargs={"num_threads": num_threads},
        )

    def is_plain_reset(self, env_indices):
        """Under SB3's `EpisodicLifeEnv`, a reset continues a game in progress."""
        return not self.batch.options.episodic_life


class SingleEnvDriver(Driver):
    """Drives a list of single envs, and resets each in the step that ends its episode."""

    batch = None

    def create_envs(self, game, seed, max_steps, episodic_life, num_threads, **options):
        self._game, self._options = game, {"max_num_frames_per_episode": 4 * max_steps, **options}
        return [vecatari.AtariEnv(game, **self._options) for _ in ALL_ENVS]

    def create_reference(self):
        options = self._options | {"engine": "native", "preset": "raw", "autoreset_mode": "SameStep"}
        return vecatari.make(self._game, ENV_COUNT, **options)

    def reset(self, env_indices, seed):
        return np.stack([self.envs[i].reset(seed=None if seed is None else seed + i)[0] for i in env_indices])

    def step(self, env_indices, actions):
        rows = []
        for env_index, action in zip(env_indices, actions, strict=True):
            observation, reward, terminated, truncated, _ = self.envs[env_index].step(action)
            has_ended = terminated or truncated
            rows.append((self.envs[env_index].reset()[0] if has_ended else observation, reward, has_ended))
        return tuple(map(np.array, zip(*rows, strict=True)))

    def get_ram(self):
        return np.stack([env.ale.getRAM() for env in self.envs])

    def set_ram(self, env_index, addresses, values):
        for address, value in zip(addresses, values, strict=True):
            self.envs[env_index].ale.setRAM(address, value)

    def clone_states(self, compact):
        return [env.clone_state(include_rng=True) for env in self.envs]

    def restore_states(self, states):
        for env, state in zip(self.envs, states, strict=True):
            env.restore_state(state)

    def close(self):
        for env in self.envs:
            env.close()


DRIVERS = {
    "compact": RamDriver,
    "single": SingleEnvDriver,
    "envpool": EnvPoolDriver,
    "ale_py": AlePyDriver,
    "dm_env": DmEnvDriver,
    "torch": TorchDriver,
    "sb3": Sb3Driver,
    "sb3_atari_env": Sb3AtariEnvDriver,
    "xla": XlaDriver,
}
