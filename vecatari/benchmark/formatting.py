"""Formats results as a text table whose lines can be printed one at a time."""

from collections.abc import Iterator
from typing import Any

from vecatari.benchmark.results import Table, summarize_table
from vecatari.benchmark.timing import Comparison, Ratio

_VALUE_WIDTH = 11
_RATIO_WIDTH = 25


def format_machine(machine: dict[str, Any]) -> str:
    return f"{machine['processor']}, {machine['cores']} usable cores; compiled for {machine['compiled_for']}"


def format_header(title: str, row: Comparison, label_width: int) -> str:
    """Returns the title line, and a line with the column names of `row`."""
    ratio_cells = [f"{name} ratio" if len(row.subjects) > 1 else "ratio" for name in row.compute_ratios()]
    legend = "; ratios to the best baseline, above 1 if better" if ratio_cells else ""
    column_line = _align_cells("", label_width, {name: name for name in row.samples}, ratio_cells)
    return f"\n{title} ({row.unit}{legend})\n{column_line}"


def format_row(label: str, row: Comparison, label_width: int) -> str:
    value_cells = {name: format_number(row.compute_median(name)) for name in row.samples}
    ratio_cells = [_format_ratio(ratio) for ratio in row.compute_ratios().values()]
    return _align_cells(label, label_width, value_cells, ratio_cells)


def format_summaries(table: Table) -> Iterator[str]:
    """Yields a line for each subject that has a ratio in more than one row."""
    for subject, summary in summarize_table(table).items():
        if summary.rows > 1:
            minimum_text = f"minimum {summary.minimum:.2f}x ({summary.minimum_at})"
            yield f"{subject}: geometric mean {summary.geometric_mean:.2f}x over {summary.rows}, {minimum_text}"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def _format_ratio(ratio: Ratio) -> str:
    return f"{ratio.median:.2f}x" + (f" ({ratio.low:.2f}-{ratio.high:.2f})" if ratio.low < ratio.high else "")


def _align_cells(label: str, label_width: int, value_cells: dict[str, str], ratio_cells: list[str]) -> str:
    values = "".join(cell.rjust(max(_VALUE_WIDTH, len(name) + 2)) for name, cell in value_cells.items())
    return label.ljust(label_width) + values + "".join(cell.rjust(_RATIO_WIDTH) for cell in ratio_cells)
