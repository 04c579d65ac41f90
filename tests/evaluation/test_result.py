"""The summaries of an evaluation, compared with SciPy's statistics."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from vecatari import EvaluationResult
from vecatari.evaluation import BASELINES
from vecatari.games import ATARI_5, ATARI_100K, STANDARD_57


def create_result(scores):
    return EvaluationResult(scores, {}, tuple(range(len(next(iter(scores.values()))))))


@pytest.fixture
def result():
    rng = np.random.default_rng(0)
    return create_result(
        {game: BASELINES[game].human * rng.gamma(3, 0.3, 31) for game in ATARI_5} | {"et": np.ones(31)}
    )


def test_every_benchmark_game_has_a_baseline():
    assert tuple(BASELINES) == STANDARD_57
    assert len(set(ATARI_100K) & set(BASELINES)) == 26
    assert all(baseline.human > baseline.random for baseline in BASELINES.values())
    assert create_result({"pong": np.array([-20.7, 14.6])}).normalized_scores["pong"].tolist() == [0, 1]


def test_aggregates_and_intervals_match_scipy(result):
    matrix, intervals = result.to_rliable(), result.compute_intervals(0.9, 4000)
    assert matrix.shape == (31, 5)
    for name, statistic in {
        "mean": lambda *games, axis: np.mean(np.mean(games, axis=-1), axis=0),
        "median": lambda *games, axis: np.median(np.mean(games, axis=-1), axis=0),
        "iqm": lambda *games, axis: stats.trim_mean(np.concatenate(games, axis=-1), 0.25, axis=-1),
    }.items():
        assert getattr(result, name) == pytest.approx(statistic(*matrix.T, axis=-1))
        expected = stats.bootstrap(
            tuple(matrix.T), statistic, confidence_level=0.9, method="percentile", random_state=0
        ).confidence_interval
        assert intervals[name] == pytest.approx(tuple(expected), abs=0.06 * (expected.high - expected.low))


def test_the_table_and_the_plot_show_the_games(result):
    assert all(text in str(result) for text in ("BattleZone", "n/a", f"{result.iqm:.3f}"))
    axes = Figure().subplots()
    assert result.plot(axes) is axes.figure
    expected = [result.mean, result.median, result.iqm, *sorted(result.to_rliable().mean(axis=0))]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(expected)


def test_aggregates_need_a_standard_game():
    result = create_result({"et": np.ones(2)})
    assert "Et" in str(result)
    with pytest.raises(ValueError, match="no random and human scores are published for Et"):
        result.compute_intervals()
