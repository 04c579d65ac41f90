"""Draws results as a bar chart, with a panel for each table. Long tables are split into columns to stay legible."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from vecatari.benchmark.formatting import format_machine, format_number
from vecatari.benchmark.results import BenchmarkResults, Table, summarize_table
from vecatari.benchmark.timing import Comparison

_MAX_ROWS_PER_COLUMN = 35
_FIGURE_WIDTH, _PANEL_MARGIN, _BAR_HEIGHT = 11, 1.3, 0.19  # In inches.


def save_chart(results: BenchmarkResults, output_path: Path) -> None:
    panel_heights = [
        _PANEL_MARGIN + _BAR_HEIGHT * _count_rows_per_column(table) * len(_list_subjects(table))
        for table in results.tables.values()
    ]
    figure = Figure(figsize=(_FIGURE_WIDTH, sum(panel_heights)), layout="constrained")
    panels = figure.subfigures(len(panel_heights), squeeze=False, height_ratios=panel_heights)[:, 0]
    for panel, (title, table) in zip(panels, results.tables.items(), strict=True):
        _draw_table(panel, title, table)
    figure.supxlabel(format_machine(results.machine), fontsize=8, color="dimgray")
    figure.savefig(output_path, dpi=110)


def _count_rows_per_column(table: Table) -> int:
    return math.ceil(len(table) / math.ceil(len(table) / _MAX_ROWS_PER_COLUMN))


def _list_subjects(table: Table) -> list[str]:
    return list(dict.fromkeys(name for row in table.values() for name in row.subjects))


def _draw_table(panel: SubFigure, title: str, table: Table) -> None:
    """Draws the ratios to the best baseline, or the samples themselves if `table` has no baselines."""
    subjects, summaries, row_count = _list_subjects(table), summarize_table(table), _count_rows_per_column(table)
    bars = {label: _compute_bars(row, subjects, bool(summaries)) for label, row in table.items()}
    labels = sorted(bars, key=lambda label: -np.nan_to_num(bars[label][0, 0]))
    columns = [labels[start : start + row_count] for start in range(0, len(labels), row_count)]
    for axes, column in zip(panel.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
        for index, subject in enumerate(subjects):
            _draw_bars(axes, np.array([bars[label][index] for label in column]), index, len(subjects))
            if subject in summaries:
                axes.axvline(summaries[subject].geometric_mean, color=f"C{index}", linestyle="--", linewidth=0.8)
        if summaries:
            axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(column)), column)
        axes.set(xlim=(0, 1.12 * np.nanmax(list(bars.values()))), ylim=(row_count - 0.5, -0.5))
        axes.set_xlabel("ratio to the best baseline" if summaries else table[column[0]].unit, fontsize=9)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)

    if summaries:
        means = ", ".join(f"{name} {summary.geometric_mean:.2f}x" for name, summary in summaries.items())
        baselines = sorted({ratio.rival for row in table.values() for ratio in row.compute_ratios().values()})
        title += f"\nagainst {'the best of ' * (len(baselines) > 1)}{' and '.join(baselines)}; geometric mean: {means}"
    panel.suptitle(title, fontsize=11)
    if len(subjects) > 1:
        panel.legend(axes.containers, subjects, loc="upper right", fontsize=8, frameon=False)


def _compute_bars(row: Comparison, subjects: list[str], as_ratios: bool) -> np.ndarray:
    """Returns each subject's median, minimum and maximum, of shape (len(subjects), 3). Missing subjects are NaN."""
    if as_ratios:
        bars = {name: (ratio.median, ratio.low, ratio.high) for name, ratio in row.compute_ratios().items()}
    else:
        bars = {name: (row.compute_median(name), min(samples), max(samples)) for name, samples in row.samples.items()}
    return np.array([bars.get(name, (math.nan,) * 3) for name in subjects])


def _draw_bars(axes: Axes, bars: np.ndarray, subject_index: int, subject_count: int) -> None:
    medians, minima, maxima = bars.T
    thickness = 0.8 / subject_count
    y_positions = np.arange(len(bars)) + (subject_index - (subject_count - 1) / 2) * thickness
    axes.barh(y_positions, medians, thickness, color=f"C{subject_index}", alpha=0.7)
    axes.hlines(y_positions, minima, maxima, color="black", linewidth=0.7)
    for y, median, maximum in zip(y_positions, medians, maxima, strict=True):
        axes.annotate(format_number(median), (maximum, y), (3, 0), textcoords="offset points", va="center", fontsize=7)
