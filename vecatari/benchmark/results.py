"""The results of a benchmark run, their summaries, and their JSON format."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vecatari.backends.cpu.resource_limits import get_cpu_count
from vecatari.benchmark.timing import Comparison
from vecatari.games import STANDARD_57
from vecatari.jit import target

_PACKAGES = "vecatari ale-py envpool gymnasium numba llvmlite numpy opencv-python opencv-python-headless scikit-image"
_PACKAGES += " stable-baselines3 torch torchrl tianshou ray jax pillow"
_ENVIRONMENT_VARIABLES = ("NUMBA_BOUNDSCHECK", "VECATARI_TRANSLATE", "VECATARI_ALE_PORTABLE")
_FORMAT_VERSION = 1

Table = dict[str, Comparison]
"""The rows of one group of cases, by label."""


@dataclass(frozen=True)
class Summary:
    """Statistics of one subject's median ratios over the rows of a table. The field names are JSON keys."""

    rows: int
    geometric_mean: float
    minimum: float
    minimum_at: str  # The label of the row with the minimum ratio.


def summarize_table(table: Table) -> dict[str, Summary]:
    """Returns a summary for each subject. A table with more than the 57 standard games gets a second one for those."""
    summaries = _summarize_rows(table)
    if set(STANDARD_57) < set(table):
        standard_summaries = _summarize_rows({game: table[game] for game in STANDARD_57})
        summaries |= {f"{subject} (standard games)": summary for subject, summary in standard_summaries.items()}
    return summaries


def _summarize_rows(table: Table) -> dict[str, Summary]:
    subject_ratios: dict[str, dict[str, float]] = {}
    for label, row in table.items():
        for subject, ratio in row.compute_ratios().items():
            subject_ratios.setdefault(subject, {})[label] = ratio.median
    return {
        subject: Summary(
            rows=len(ratios),
            geometric_mean=statistics.geometric_mean(ratios.values()),
            minimum=min(ratios.values()),
            minimum_at=min(ratios, key=ratios.__getitem__),
        )
        for subject, ratios in subject_ratios.items()
    }


def describe_machine() -> dict[str, Any]:
    """Returns the processor, compilation target, environment variables and package versions."""
    processor, versions = platform.processor(), {"python": platform.python_version()}
    with contextlib.suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    for package in _PACKAGES.split():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {
        "processor": processor,
        "cores": get_cpu_count(),
        "system": platform.platform(),
        "compiled_for": target.CPU,
        "features": [feature[1:] for feature in target.FEATURES.split(",") if feature.startswith("+")],
        "environment": {name: os.environ[name] for name in _ENVIRONMENT_VARIABLES if name in os.environ},
        "versions": versions,
    }


@dataclass
class BenchmarkResults:
    """The tables measured so far, by title, and the conditions of their measurement."""

    settings: dict[str, Any] = field(default_factory=dict)
    """The settings that affect the samples, by suite name."""
    machine: dict[str, Any] = field(default_factory=describe_machine)
    tables: dict[str, Table] = field(default_factory=dict)

    def to_json(self) -> str:
        tables = {
            title: {
                "summary": summarize_table(table),
                "rows": {label: _encode_row(row) for label, row in table.items()},
            }
            for title, table in self.tables.items()
        }
        content = {"format": _FORMAT_VERSION, "machine": self.machine, "settings": self.settings, "tables": tables}
        return json.dumps(content, indent=1, default=dataclasses.asdict) + "\n"


def _encode_row(row: Comparison) -> dict[str, Any]:
    """Returns the fields of `row`, after the medians and ratios that are derived from them."""
    medians = {name: row.compute_median(name) for name in row.samples}
    return {"medians": medians, "ratios": row.compute_ratios(), **dataclasses.asdict(row)}
