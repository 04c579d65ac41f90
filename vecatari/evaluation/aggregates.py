"""Aggregates of a score matrix, and their stratified bootstrap intervals, with the definitions that rliable uses.

The last two axes of `scores` are the episodes and the games. Each aggregate reduces those two.
"""

import numpy as np

_MAX_CHUNK_ITEMS = 1 << 20  # Limits the memory of the resampled matrices.


def compute_mean(scores: np.ndarray) -> np.ndarray:
    """Returns the mean of the games' mean scores."""
    return scores.mean(axis=(-2, -1))


def compute_median(scores: np.ndarray) -> np.ndarray:
    """Returns the median of the games' mean scores."""
    return np.median(scores.mean(axis=-2), axis=-1)


def compute_iqm(scores: np.ndarray) -> np.ndarray:
    """Returns the mean of all scores without the lowest and the highest quarter, whose size is rounded down."""
    sorted_scores = np.sort(scores.reshape(*scores.shape[:-2], -1))
    score_count = sorted_scores.shape[-1]
    return sorted_scores[..., score_count // 4 : score_count - score_count // 4].mean(axis=-1)


AGGREGATES = {"mean": compute_mean, "median": compute_median, "iqm": compute_iqm}


def compute_bootstrap_intervals(
    scores: np.ndarray, confidence: float, resample_count: int
) -> dict[str, tuple[float, float]]:
    """Returns a percentile interval for each of AGGREGATES. It resamples each game's episodes independently."""
    rng, (episode_count, game_count) = np.random.default_rng(0), scores.shape
    chunk_size, estimates = max(1, _MAX_CHUNK_ITEMS // scores.size), []
    for start in range(0, resample_count, chunk_size):
        episode_indices = rng.integers(episode_count, size=(min(chunk_size, resample_count - start), *scores.shape))
        resampled = scores[episode_indices, np.arange(game_count)]
        estimates.append([aggregate(resampled) for aggregate in AGGREGATES.values()])
    bounds = np.quantile(np.concatenate(estimates, axis=1), [(1 - confidence) / 2, (1 + confidence) / 2], axis=1)
    return {name: (low, high) for name, (low, high) in zip(AGGREGATES, bounds.T.tolist(), strict=True)}
