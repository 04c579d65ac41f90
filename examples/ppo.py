"""PPO in one file, on the CPU or on CUDA. Needs torch and matplotlib.

python examples/ppo.py breakout                       # The Nature CNN and the standard Atari settings, for a GPU.
python examples/ppo.py boxing --obs ram --target 40   # Two small configurations that learn on one CPU core.
python examples/ppo.py pong --obs pixels --target -5
"""

import argparse
import csv
import dataclasses
import gc
import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import tqdm

import vecatari.adapters.torch

GAMMA, GAE_LAMBDA = 0.99, 0.95
VALUE_WEIGHT, ENTROPY_WEIGHT, MAX_GRADIENT_NORM = 0.5, 0.01, 0.5
CALIBRATION_STEPS, CALIBRATION_ENVS = 256, 16  # Random play, to estimate the mean and the spread of each input.
CHECKPOINT_SECONDS = 60


@dataclasses.dataclass
class Config:
    """The defaults are the standard configuration."""

    env_options: dict = dataclasses.field(default_factory=dict)
    convolutions: tuple = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Channels, kernel size and stride.
    dense_sizes: tuple = (512,)
    spread_offset: float = 32  # Added to each input's standard deviation, which is 0 for the background.
    score_window: int = 100  # The reported score is the mean of this many of the latest games.
    steps: int = 10_000_000
    envs: int = 256
    groups: int = 2
    rollout: int = 32
    epochs: int = 4
    minibatch: int = 1024
    learning_rate: float = 6e-4
    clip_range: float = 0.2
    threads: int = 0


SMALL = {"spread_offset": 8, "score_window": 20, "steps": 1_000_000, "envs": 16, "groups": 1, "rollout": 128}
SMALL |= {"minibatch": 256, "learning_rate": 1e-3, "threads": 1}
SMALL_PIXELS = {"crop": np.s_[34:194, :], "img_height": 42, "img_width": 42}
CONFIGS = {
    "standard": Config({"repeat_action_probability": 0, "use_fire_reset": True}),
    "pixels": Config(SMALL_PIXELS, ((16, 4, 2), (32, 4, 2)), (256,), **SMALL),
    "ram": Config({"obs_type": "ram", "stack_num": 1}, (), (256, 256), **SMALL),
}


class Agent(nn.Module):
    """Actor and critic with a shared trunk. Centering the inputs removes the background, which speeds up learning."""

    def __init__(self, samples: Tensor, action_count: int, config: Config) -> None:
        super().__init__()
        # Before compute capability 8, CUDA emulates bfloat16, and cuDNN does not support it.
        has_bfloat16 = samples.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        self.trunk_dtype = torch.bfloat16 if has_bfloat16 else torch.float32
        self.block_size = config.convolutions[0][2] if config.convolutions else 0
        inputs = self.fold_blocks(samples).float()
        self.register_buffer("mean", inputs.mean(0))
        self.register_buffer("spread", inputs.std(0) + config.spread_offset)
        self.convolutions, self.dense, size = nn.Sequential(), nn.Sequential(), inputs.shape[-1]
        for index, (channel_count, kernel_size, stride) in enumerate(config.convolutions):
            geometry = (kernel_size, stride) if index else (kernel_size // stride, 1)  # See `fold_blocks`.
            self.convolutions += nn.Sequential(nn.Conv2d(size, channel_count, *geometry), nn.ReLU(inplace=True))
            size = channel_count
        size = self.convolve(inputs[:1].cpu()).shape[1]
        for output_size in config.dense_sizes:
            self.dense += nn.Sequential(nn.Linear(size, output_size), nn.ReLU(inplace=True))
            size = output_size
        self.actor, self.critic = nn.Linear(size, action_count), nn.Linear(size, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, {self.actor: 0.01, self.critic: 1}.get(layer, math.sqrt(2)))
                nn.init.zeros_(layer.bias)
        self.to(samples.device, memory_format=torch.channels_last)

    def fold_blocks(self, observations: Tensor) -> Tensor:
        """Turns each block of pixels into channels, last: (4, 84, 84) becomes (21, 21, 64).

        An 8x8 convolution with stride 4 then equals a 2x2 one with stride 1, which uses tensor cores efficiently.
        """
        if not self.block_size:
            return observations
        blocks = observations.unflatten(3, (-1, self.block_size)).unflatten(2, (-1, self.block_size))
        return blocks.permute(0, 2, 4, 1, 3, 5).flatten(3)

    def encode(self, observations: Tensor) -> Tensor:
        """Returns the inputs of `forward`. A rollout stores them, so that each observation is encoded only once."""
        return (self.fold_blocks(observations) - self.mean).div_(self.spread).clamp_(-10, 10)

    def convolve(self, inputs: Tensor) -> Tensor:
        return self.convolutions(inputs.movedim(-1, 1)).movedim(1, -1).flatten(1)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the log-probabilities of all actions, and the values. The trunk runs in `trunk_dtype`."""
        uses_bfloat16 = self.trunk_dtype is torch.bfloat16
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=uses_bfloat16, cache_enabled=False):
            features = self.dense(self.convolve(inputs)).float()
        return self.actor(features).log_softmax(1), self.critic(features).squeeze(1)


def capture_graphs(function: Callable[..., None]) -> Callable[..., None]:
    """Returns `function` as one CUDA graph for each tuple of arguments. It must work in place on existing tensors."""
    graphs, memory_pool = {}, torch.cuda.graph_pool_handle()
    gc.collect()  # A capture fails if the collector destroys an earlier trainer's graphs during it.
    warnings.filterwarnings("ignore", ".*capturable=True")  # Adam warns about the call that precedes each capture.

    def run_graph(*arguments: int) -> None:
        if arguments in graphs:
            return graphs[arguments].replay()
        function(*arguments)  # A capture executes nothing, and needs the libraries to be initialized.
        graphs[arguments] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[arguments], memory_pool, torch.cuda.current_stream()):
            function(*arguments)

    return run_graph


def estimate_advantages(rewards: Tensor, dones: Tensor, values: Tensor) -> Tensor:
    """The first dimension is the step. `values` has one additional step, for bootstrapping."""
    discounts = GAMMA * ~dones
    advantages = rewards + discounts * values[1:] - values[:-1]
    for step in reversed(range(len(advantages) - 1)):
        advantages[step].addcmul_(discounts[step], advantages[step + 1], value=GAE_LAMBDA)
    return advantages


class Trainer:
    """Alternates rollouts and updates. While the agent acts for one group of envs, the other groups step."""

    def __init__(self, groups: list, config: Config, seed: int) -> None:
        self.groups, self.config, self.step_count = groups, config, 0
        self.finished_games: list[tuple[int, int]] = []  # The step count and the unclipped score of each game.
        device, group_size, action_count = groups[0].device, groups[0].num_envs, int(groups[0].single_action_space.n)
        self.observations = [envs.reset(seed=seed + index * group_size)[0] for index, envs in enumerate(groups)]
        samples = []
        for _ in range(CALIBRATION_STEPS):
            for index, envs in enumerate(groups):
                envs.send(torch.randint(action_count, (group_size,)))
                self.receive_step(index)
            samples.append(self.observations[0][:CALIBRATION_ENVS].clone())
        self.agent = Agent(torch.cat(samples), action_count, config)
        is_cuda, learning_rate = device.type == "cuda", torch.tensor(config.learning_rate, device=device)
        self.optimizer = torch.optim.Adam(
            self.agent.parameters(), learning_rate, eps=1e-5, fused=True, capturable=is_cuda
        )

        shape = (config.rollout + 1, len(groups), group_size)  # The last step only provides the bootstrap values.
        with device:
            self.inputs = torch.zeros(shape + self.agent.mean.shape, dtype=self.agent.trunk_dtype)
            self.actions = torch.zeros(shape, dtype=torch.int64)
            self.log_probs, self.values, self.advantages, self.returns = torch.zeros(4, *shape)
            self.permutation = torch.arange(self.actions[:-1].numel())
        if is_cuda:
            self.act, self.train_minibatch = capture_graphs(self.act), capture_graphs(self.train_minibatch)

    def receive_step(self, group_index: int) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        _, rewards, terminated, truncated, info = self.groups[group_index].recv(out=self.observations[group_index])
        self.step_count += len(rewards)
        if final_info := info.get("final_info"):
            scores = final_info["score"][final_info["game_over"]].tolist()
            self.finished_games += [(self.step_count, score) for score in scores]
        return rewards, terminated, truncated, info.get("final_obs")

    def act(self, step: int, group_index: int) -> None:
        index = step, group_index
        log_probs, values = self.agent(self.inputs[index].copy_(self.agent.encode(self.observations[group_index])))
        actions = (log_probs.exp() / torch.empty_like(log_probs).exponential_()).argmax(1)  # The Gumbel-max trick.
        self.actions[index], self.values[index] = actions, values
        self.log_probs[index] = log_probs.gather(1, actions[:, None]).squeeze(1)

    @torch.no_grad()
    def collect_rollout(self) -> None:
        results = []
        for step in range(self.config.rollout + 1):
            for group_index, envs in enumerate(self.groups):
                if step > 0:
                    results.append(self.receive_step(group_index))
                self.act(step, group_index)
                if step < self.config.rollout:
                    envs.send(self.actions[step, group_index])
        *columns, final_observations = zip(*results, strict=True)
        rewards, terminated, truncated = map(torch.stack, columns)
        for result_index, row in (truncated & ~terminated).nonzero().tolist():
            # A truncated episode is not terminal, so bootstrap from the value of its final observation.
            _, final_value = self.agent(self.agent.encode(final_observations[result_index][row, None]))
            rewards[result_index, row] += GAMMA * final_value[0]
        shape = self.values[:-1].shape
        advantages = estimate_advantages(rewards.view(shape), (terminated | truncated).view(shape), self.values)
        self.returns[:-1] = advantages + self.values[:-1]
        self.advantages[:-1] = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)

    def train_minibatch(self, offset: int) -> None:
        indices, clip_range = self.permutation[offset : offset + self.config.minibatch], self.config.clip_range
        columns = self.inputs, self.actions, self.log_probs, self.advantages, self.returns
        inputs, actions, old_log_probs, advantages, returns = (
            column.flatten(0, 2).index_select(0, indices) for column in columns
        )
        log_probs, values = self.agent(inputs)
        ratio = (log_probs.gather(1, actions[:, None]).squeeze(1) - old_log_probs).exp()
        objective = torch.min(ratio * advantages, ratio.clamp(1 - clip_range, 1 + clip_range) * advantages)
        entropy = -(log_probs.exp() * log_probs).sum(1)
        loss = VALUE_WEIGHT * (values - returns) ** 2 - objective - ENTROPY_WEIGHT * entropy
        self.optimizer.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(self.agent.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()

    def run_iteration(self) -> None:
        config = self.config
        self.optimizer.param_groups[0]["lr"].fill_(config.learning_rate * (1 - self.step_count / config.steps))
        self.collect_rollout()
        for _ in range(config.epochs):
            torch.randperm(len(self.permutation), out=self.permutation)
            for offset in range(0, len(self.permutation), config.minibatch):
                self.train_minibatch(offset)

    def compute_mean_score(self) -> float:
        scores = [score for _, score in self.finished_games[-self.config.score_window :]]
        return sum(scores) / len(scores) if len(scores) == self.config.score_window else math.nan

    def save_checkpoint(self, path: Path, identity: dict) -> None:
        """Saves the games in progress too: envs can be pickled."""
        checkpoint = {name: getattr(self, name) for name in ("groups", "observations", "step_count", "finished_games")}
        random_module = torch.cuda if self.inputs.is_cuda else torch
        states = self.agent.state_dict(), self.optimizer.state_dict(), random_module.get_rng_state()
        torch.save((identity, checkpoint, states), path.with_suffix(".tmp"))
        path.with_suffix(".tmp").replace(path)

    def load_checkpoint(self, path: Path, identity: dict) -> None:
        saved_identity, checkpoint, (agent_state, optimizer_state, rng_state) = torch.load(path, weights_only=False)
        if saved_identity != identity:
            raise ValueError(f"{path} is of another run: expected {identity}, found {saved_identity}")
        vars(self).update(checkpoint)
        self.agent.load_state_dict(agent_state)
        self.optimizer.load_state_dict(optimizer_state)
        (torch.cuda if self.inputs.is_cuda else torch).set_rng_state(rng_state)


def save_results(output_directory: Path, title: str, trainer: Trainer) -> None:
    torch.save(trainer.agent.state_dict(), output_directory / "agent.pt")
    with open(output_directory / "games.csv", "w", newline="") as file:
        csv.writer(file).writerows([("step", "score"), *trainer.finished_games])
    (steps, scores), window = np.reshape(trainer.finished_games, (-1, 2)).T, trainer.config.score_window
    means = [scores[max(0, end - window) : end].mean() for end in range(1, len(scores) + 1)]
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="agent steps", ylabel="score")
    axes.plot(steps, scores, ".", alpha=0.3, label="one game")
    axes.plot(steps, means, label=f"mean of the last {window}")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="upper left")
    figure.savefig(output_directory / "curve.png", dpi=110)


def parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, got {text}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Trains PPO. The defaults of most options come from --config.")
    parser.add_argument("game")
    parser.add_argument("--config", "--obs", choices=CONFIGS, default="standard", help="default: standard")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cpu", "cuda"])
    parser.add_argument("--steps", type=parse_positive_int, help="stop after this many agent steps")
    parser.add_argument("--target", type=float, default=math.inf, help="stop early at this mean score")
    parser.add_argument("--envs", type=parse_positive_int, help="games in all groups together")
    parser.add_argument("--groups", type=parse_positive_int, help="with 2 or more, stepping overlaps inference")
    parser.add_argument("--rollout", type=parse_positive_int, help="steps of each env between updates")
    parser.add_argument("--epochs", type=parse_positive_int, help="passes over each rollout")
    parser.add_argument("--minibatch", type=parse_positive_int, help="transitions in each gradient step")
    parser.add_argument("--learning-rate", type=float, help="decays linearly to zero over --steps")
    parser.add_argument("--threads", type=parse_positive_int, help="for torch and for each group")
    parser.add_argument("--seed", type=int, default=0, help="for the games and the agent")
    parser.add_argument("--out", type=Path, default=time.strftime("runs/%Y%m%d-%H%M%S"), help="a new directory")
    parser.add_argument("--resume", action="store_true", help="continue from the checkpoint in --out")
    return parser


def create_trainer(args: argparse.Namespace) -> Trainer:
    config = CONFIGS[args.config]
    overrides = {name: value for name, value in vars(args).items() if hasattr(config, name) and value is not None}
    config = dataclasses.replace(config, **overrides)
    if config.envs % config.groups:
        raise ValueError(f"--envs must be a multiple of --groups={config.groups}, got {config.envs}")
    options = {"autoreset_mode": "SameStep", "episodic_life": True, "reward_clipping": True, **config.env_options}
    options |= {"num_envs": config.envs // config.groups, "device": args.device, "num_threads": config.threads}
    groups = [vecatari.adapters.torch.make(args.game, **options) for _ in range(config.groups)]
    torch.manual_seed(args.seed)
    torch.set_num_threads(1 if args.device == "cuda" else config.threads or torch.get_num_threads())
    if args.device == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.cuda.synchronize()
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    return Trainer(groups, config, args.seed)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser()
    args = parser.parse_args(argv)
    start_time, start_cpu_time, output_directory = time.perf_counter(), time.process_time(), args.out.expanduser()
    checkpoint_path = output_directory / "checkpoint.pt"
    try:
        trainer = create_trainer(args)
        config, game = trainer.config, trainer.groups[0].games[0]
        identity = dict(game=game, config=args.config, envs=config.envs, groups=config.groups, device=args.device)
        if args.resume:
            trainer.load_checkpoint(checkpoint_path, identity)
        else:
            output_directory.mkdir(parents=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))

    checkpoint_time = time.perf_counter()
    with tqdm(total=config.steps, initial=trainer.step_count, unit="step", unit_scale=True) as progress_bar:
        while trainer.step_count < config.steps and not trainer.compute_mean_score() >= args.target:
            trainer.run_iteration()
            progress_bar.set_postfix(score=trainer.compute_mean_score(), refresh=False)
            progress_bar.update(min(trainer.step_count, config.steps) - progress_bar.n)
            if time.perf_counter() - checkpoint_time >= CHECKPOINT_SECONDS:
                trainer.save_checkpoint(checkpoint_path, identity)
                checkpoint_time = time.perf_counter()
    trainer.save_checkpoint(checkpoint_path, identity)
    save_results(output_directory, f"PPO on {game} ({args.config})", trainer)
    for envs in trainer.groups:
        envs.close()
    print(
        f"score {trainer.compute_mean_score():+.1f} after {trainer.step_count:,} steps "
        f"and {len(trainer.finished_games)} games, {time.perf_counter() - start_time:.0f} s "
        f"({time.process_time() - start_cpu_time:.0f} s of CPU); results are in {output_directory}"
    )


if __name__ == "__main__":
    main()
