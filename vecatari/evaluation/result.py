"""Defines the result of `evaluate`: the scores, their human-normalized aggregates, a table and a plot."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecatari.config import validation
from vecatari.evaluation import aggregates
from vecatari.evaluation.baselines import BASELINES
from vecatari.games import find_game, get_title
from vecatari.pickling.loader import Reduction, reduce_to_loader

_AGGREGATE_LABELS = {"mean": "Mean", "median": "Median", "iqm": "IQM"}


class ArraysByGame(dict[str, np.ndarray]):
    """A dict whose keys are ROM ids. Indexing also accepts any other name of a game, such as "ALE/Pong-v5"."""

    def __missing__(self, game: str) -> np.ndarray:
        with contextlib.suppress(TypeError, ValueError):
            if (rom_id := find_game(game).name) in self:
                return self[rom_id]
        raise KeyError(game)

    def __reduce__(self) -> Reduction:
        return reduce_to_loader(type(self), dict(self))


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationResult:
    """The episodes that `evaluate` played. Printing it shows a table.

    Only the 57 standard games have reference scores. The normalized scores and the aggregates omit other games, and
    the aggregates raise `ValueError` if no game remains. The dicts can be indexed by any name of a game.

    Attributes:
        scores: For each game's ROM id, the unclipped score of each whole game as float64, in episode order.
        lengths: For each game's ROM id, the number of steps in each episode.
        seeds: The seed with which episode k of every game was reset.
    """

    scores: dict[str, np.ndarray]
    lengths: dict[str, np.ndarray]
    seeds: tuple[int, ...]

    @property
    def normalized_scores(self) -> dict[str, np.ndarray]:
        """`scores` on a scale on which the published random score is 0 and the human score is 1."""
        return ArraysByGame(
            (game, BASELINES[game].normalize_scores(scores))
            for game, scores in self.scores.items()
            if game in BASELINES
        )

    @property
    def mean(self) -> float:
        """The mean of the games' mean normalized scores."""
        return float(aggregates.compute_mean(self.to_rliable()))

    @property
    def median(self) -> float:
        """The median of the games' mean normalized scores."""
        return float(aggregates.compute_median(self.to_rliable()))

    @property
    def iqm(self) -> float:
        """The interquartile mean: the mean of the middle half of all episodes' normalized scores."""
        return float(aggregates.compute_iqm(self.to_rliable()))

    def compute_intervals(self, confidence: float = 0.95, resample_count: int = 2000) -> dict[str, tuple[float, float]]:
        """Computes percentile bootstrap intervals, stratified by game. Equal arguments give equal intervals.

        Args:
            confidence: The intervals' coverage, from 0 to 1.
            resample_count: The number of bootstrap resamples.

        Returns:
            The (low, high) bounds under the keys "mean", "median" and "iqm".
        """
        confidence = validation.validate_fraction("confidence", confidence)
        resample_count = validation.validate_int("resample_count", resample_count, 1)
        return aggregates.compute_bootstrap_intervals(self.to_rliable(), confidence, resample_count)

    def to_rliable(self) -> np.ndarray:
        """Arranges the normalized scores as the score matrix that rliable takes, with one episode as each run.

        Returns:
            An array of shape (episodes, games), whose columns are in the order of `normalized_scores`.

        Raises:
            ValueError: None of the games has reference scores.
        """
        if not (normalized_scores := self.normalized_scores):
            raise ValueError(
                f"no random and human scores are published for {', '.join(map(get_title, self.scores))}: "
                "only the 57 standard games can be normalized"
            )
        return np.stack(list(normalized_scores.values()), axis=1)

    def plot(self, axes: Any = None) -> Any:
        """Draws each game's mean normalized score, and the aggregates with their 95% intervals. It needs matplotlib.

        Args:
            axes: The matplotlib axes to draw on. The default is those of a new pyplot figure.

        Returns:
            The matplotlib figure.
        """
        intervals = self.compute_intervals()
        game_means = sorted((scores.mean(), get_title(game)) for game, scores in self.normalized_scores.items())
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(figsize=(7, 1.8 + 0.2 * len(game_means)), layout="constrained")[1]
        labels = [_AGGREGATE_LABELS[name] for name in intervals]
        axes.barh(labels, [getattr(self, name) for name in intervals], color="tab:orange")
        axes.hlines(labels, *zip(*intervals.values(), strict=True), color="black")
        axes.barh([title for _, title in game_means], [mean for mean, _ in game_means], color="tab:blue")
        axes.axvline(1, color="gray", linestyle="--", linewidth=1)
        axes.set_xscale("symlog", linthresh=1)  # Some games reach hundreds of times the human score.
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel("Human-normalized score (random = 0, human = 1)")
        axes.margins(y=0.01)
        return axes.figure

    def __reduce__(self) -> Reduction:
        return reduce_to_loader(type(self), vars(self))

    def __repr__(self) -> str:
        normalized_scores = self.normalized_scores
        lines = [f"{f'Mean of {len(self.seeds)} episodes':<24}{'Score':>12}{'Normalized':>12}"]
        for game, scores in self.scores.items():
            normalized = f"{normalized_scores[game].mean():.3f}" if game in normalized_scores else "n/a"
            lines.append(f"{get_title(game):<24}{scores.mean():>12,.1f}{normalized:>12}")
        if normalized_scores:
            lines += [
                f"{_AGGREGATE_LABELS[name]:<36}{getattr(self, name):>12.3f}  (95% interval {low:.3f} to {high:.3f})"
                for name, (low, high) in self.compute_intervals().items()
            ]
        return "\n".join(lines)
