"""PQN in one file: Q(lambda) with layer normalization, and no replay buffer or target network. Needs jax and optax.

Each iteration, with its steps of the envs, is one compiled program.

python examples/pqn.py boxing --obs ram --target 30
python examples/pqn.py pong --obs pixels --envs 128 --learning-rate 2.5e-4 --steps 10000000
"""

import argparse
import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

import vecatari

OBSERVATION_OPTIONS = {"ram": {"obs_type": "ram", "stack_num": 1}, "pixels": {}}
CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Channels, kernel size and stride.
GAMMA, LAMBDA = 0.99, 0.65
ROLLOUT_STEPS, EPOCHS, MINIBATCH_SIZE, MAX_GRADIENT_NORM = 32, 2, 128, 10
FINAL_EPSILON, EXPLORATION_FRACTION = 0.01, 0.1
CALIBRATION_SAMPLES = 8192  # Observations of random play, to estimate the mean and standard deviation of the inputs.
SCORE_WINDOW = 32  # The reported score is the mean over this many of the latest games.

Layers = list[dict[str, jax.Array]]
Network = Callable[[Layers, jax.Array], jax.Array]


class TrainState(NamedTuple):
    layers: Layers
    optimizer_state: Any
    handle: jax.Array
    observations: jax.Array
    key: jax.Array


def initialize_layers(key: jax.Array, observation_shape: tuple[int, ...], action_count: int) -> Layers:
    """Returns the parameters of the Nature CNN for images, or of two hidden layers for RAM."""
    shapes, input_size, hidden_sizes = [], math.prod(observation_shape), (256, 256)
    if len(observation_shape) == 3:
        input_channels, side, _ = observation_shape
        for channels, size, stride in CONVOLUTIONS:
            shapes.append((size, size, input_channels, channels))
            input_channels, side = channels, (side - size) // stride + 1
        input_size, hidden_sizes = input_channels * side**2, (512,)
    shapes += zip((input_size, *hidden_sizes), (*hidden_sizes, action_count), strict=True)
    initialize = jax.nn.initializers.he_normal()
    layers = [
        {"weight": initialize(layer_key, shape), "scale": jnp.ones(shape[-1]), "bias": jnp.zeros(shape[-1])}
        for layer_key, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    ]
    return [*layers[:-1], {"weight": 0.01 * layers[-1]["weight"], "bias": layers[-1]["bias"]}]


def compute_q_values(layers: Layers, observations: jax.Array, mean: np.ndarray, spread: np.ndarray) -> jax.Array:
    features = jnp.moveaxis(((observations - mean) / spread).clip(-10, 10), 1, -1)
    for index, layer in enumerate(layers[:-1]):
        if layer["weight"].ndim == 4:
            strides, layout = (CONVOLUTIONS[index][2],) * 2, ("NHWC", "HWIO", "NHWC")
            features = jax.lax.conv_general_dilated(features, layer["weight"], strides, "VALID", None, None, layout)
        else:
            features = features.reshape(len(features), -1) @ layer["weight"]
        features = jax.nn.relu(jax.nn.standardize(features) * layer["scale"] + layer["bias"])
    return features @ layers[-1]["weight"] + layers[-1]["bias"]


def collect_rollout(state: TrainState, epsilon: float, step: Callable, network: Network) -> tuple[TrainState, dict]:
    """Returns the new state, and arrays whose leading dimensions are (steps, envs)."""

    def take_step(state: TrainState, _: None) -> tuple[TrainState, dict]:
        key, action_key, exploration_key = jax.random.split(state.key, 3)
        q_values = network(state.layers, state.observations)
        random_actions = jax.random.randint(action_key, q_values.shape[:1], 0, q_values.shape[1])
        explores = jax.random.bernoulli(exploration_key, epsilon, random_actions.shape)
        actions = jnp.where(explores, random_actions, q_values.argmax(1))
        handle, (observations, rewards, terminated, truncated, info) = step(state.handle, actions)
        rewards = jax.lax.cond(  # A truncated episode is not terminal, so bootstrap from its final observation.
            truncated.any(),
            lambda: rewards + GAMMA * (truncated & ~terminated) * network(state.layers, info["final_obs"]).max(1),
            lambda: rewards,
        )
        transition = {"observations": state.observations, "actions": actions, "values": q_values.max(1)}
        transition |= {"rewards": rewards, "dones": terminated | truncated, "final_info": info["final_info"]}
        return state._replace(handle=handle, observations=observations, key=key), transition

    return jax.lax.scan(take_step, state, length=ROLLOUT_STEPS)


def compute_lambda_returns(rewards: jax.Array, dones: jax.Array, values: jax.Array, last_value: jax.Array) -> jax.Array:
    def discount(next_estimate: jax.Array, transition: tuple) -> tuple[jax.Array, jax.Array]:
        reward, done, value = transition
        lambda_return = reward + GAMMA * ~done * next_estimate
        return LAMBDA * lambda_return + (1 - LAMBDA) * value, lambda_return

    return jax.lax.scan(discount, last_value, (rewards, dones, values), reverse=True)[1]


def run_iteration(
    state: TrainState, epsilon: float, step: Callable, network: Network, optimizer: optax.GradientTransformation
) -> tuple[TrainState, dict]:
    """Collects a rollout and learns from it. Returns the new state, and the rollout's `final_info`."""
    state, rollout = collect_rollout(state, epsilon, step, network)
    last_value = network(state.layers, state.observations).max(1)
    returns = compute_lambda_returns(rollout["rewards"], rollout["dones"], rollout["values"], last_value)
    observations, actions, returns = (
        jax.lax.collapse(array, 0, 2) for array in (rollout["observations"], rollout["actions"], returns)
    )

    def compute_loss(layers: Layers, indices: jax.Array) -> jax.Array:
        q_values = jnp.take_along_axis(network(layers, observations[indices]), actions[indices, None], axis=1)
        return optax.l2_loss(q_values[:, 0], returns[indices]).mean()

    def update(state: TrainState, indices: jax.Array) -> tuple[TrainState, None]:
        gradients = jax.grad(compute_loss)(state.layers, indices)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer_state)
        return state._replace(layers=optax.apply_updates(state.layers, updates), optimizer_state=optimizer_state), None

    key, shuffle_key = jax.random.split(state.key)
    epochs = jax.random.permutation(shuffle_key, jnp.tile(jnp.arange(len(actions)), (EPOCHS, 1)), 1, independent=True)
    minibatches = epochs.reshape(-1, math.gcd(MINIBATCH_SIZE, len(actions)))
    return jax.lax.scan(update, state._replace(key=key), minibatches)[0], rollout["final_info"]


def train(envs: vecatari.AtariVectorEnv, arguments: argparse.Namespace) -> None:
    envs.reset(seed=arguments.seed)
    envs.action_space.seed(arguments.seed)
    calibration_steps = math.ceil(CALIBRATION_SAMPLES / envs.num_envs)
    samples = np.concatenate([envs.step(envs.action_space.sample())[0] for _ in range(calibration_steps)])
    mean, spread = samples.mean(0, np.float32), samples.std(0, np.float32) + 8  # The offset keeps constants finite.
    network = functools.partial(compute_q_values, mean=mean, spread=spread)

    handle, reset, step = envs.xla()
    handle, (observations, _) = reset(handle)
    key, layers_key = jax.random.split(jax.random.key(arguments.seed))
    layers = initialize_layers(layers_key, envs.single_observation_space.shape, int(envs.single_action_space.n))
    optimizer = optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), optax.radam(arguments.learning_rate))
    state = TrainState(layers, optimizer.init(layers), handle, observations, key)
    iterate = jax.jit(functools.partial(run_iteration, step=step, network=network, optimizer=optimizer))

    scores, score, step_count, start_time = [], math.nan, len(samples), time.perf_counter()
    with tqdm(total=arguments.steps, initial=step_count, unit="step", unit_scale=True, disable=None) as progress:
        while step_count < arguments.steps and not score >= arguments.target:
            epsilon = max(FINAL_EPSILON, 1 - step_count / (EXPLORATION_FRACTION * arguments.steps))
            state, final_info = iterate(state, epsilon)
            scores += np.asarray(final_info["score"])[np.asarray(final_info["game_over"])].tolist()
            score = np.mean(scores[-SCORE_WINDOW:]) if len(scores) >= SCORE_WINDOW else math.nan
            step_count += ROLLOUT_STEPS * envs.num_envs
            progress.set_postfix(score=f"{score:.1f}", refresh=False)
            progress.update(ROLLOUT_STEPS * envs.num_envs)
    seconds = time.perf_counter() - start_time
    print(f"score {score:.1f} after {step_count:,} steps and {len(scores)} games, in {seconds:.0f} s")


def main(command_line: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("game")
    parser.add_argument("--obs", choices=OBSERVATION_OPTIONS, default="ram")
    parser.add_argument("--envs", type=int, default=32)
    parser.add_argument("--steps", type=int, default=1_000_000, help="the maximum number of agent steps")
    parser.add_argument("--target", type=float, default=math.inf, help="stop at this mean score")
    parser.add_argument("--learning-rate", type=float, default=5e-4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(command_line)
    options = {"autoreset_mode": "SameStep", "episodic_life": True, "reward_clipping": True}
    with vecatari.make(arguments.game, arguments.envs, **options, **OBSERVATION_OPTIONS[arguments.obs]) as envs:
        train(envs, arguments)


if __name__ == "__main__":
    main()
