"""Measures the cases of the selected suites in order, and prints and saves each result when it is complete."""

import dataclasses
import itertools
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from vecatari.backends.cpu.resource_limits import get_cpu_count
from vecatari.benchmark import formatting
from vecatari.benchmark.results import BenchmarkResults
from vecatari.benchmark.suite import Case, Settings, Suites
from vecatari.benchmark.throughput import close_workers
from vecatari.benchmark.timing import Schedule
from vecatari.jit.atomic_write import write_atomically

_RECORDED_SETTINGS = ("threads", "engines", "peers", "warm_steps", "schedule")
"""The settings that affect a row's samples. The others only select the rows."""


def resolve_settings(defaults: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Returns `defaults`, with each field of `Settings` and `Schedule` that is not None in `overrides`."""

    def apply_overrides(instance: Any) -> Any:
        names = [field.name for field in dataclasses.fields(instance) if overrides.get(field.name) is not None]
        return dataclasses.replace(instance, **{name: overrides[name] for name in names})

    settings: Settings = apply_overrides(defaults)
    schedule: Schedule = apply_overrides(settings.schedule)
    return dataclasses.replace(settings, schedule=schedule, threads=settings.threads or get_cpu_count())


class BenchmarkRunner:
    """Holds the cases of `suites` under the settings in `overrides`, and the results measured so far."""

    def __init__(self, suites: Suites, overrides: Mapping[str, Any], json_path: Path | None) -> None:
        suite_settings = {name: resolve_settings(suite.DEFAULTS, overrides) for name, suite in suites.items()}
        self._cases = [
            case._replace(group=f"{name}: {case.group}")
            for name, settings in suite_settings.items()
            for case in suites[name].create_cases(settings)
        ]
        if not self._cases:
            raise ValueError(f"these settings leave nothing to compare in --suite {' '.join(suite_settings)}")
        self.results = BenchmarkResults()
        for name, settings in suite_settings.items():
            self.results.settings[name] = {field: getattr(settings, field) for field in _RECORDED_SETTINGS}
        self._json_path = json_path
        self.failure_count = 0

    def measure_cases(self) -> None:
        """Measures the cases that are not in `results` yet, and rewrites the file `json_path` after each.

        A case that fails is reported on stderr and counted in `failure_count`, and the remaining cases still run.
        """
        tqdm.write(formatting.format_machine(self.results.machine))
        try:
            with tqdm(total=len(self._cases), unit="case", leave=False, disable=None) as progress_bar:
                for title, table_cases in itertools.groupby(self._cases, lambda case: case.group):
                    self._measure_table(title, list(table_cases), progress_bar)
        finally:
            close_workers()

    def _measure_table(self, title: str, table_cases: list[Case], progress_bar: tqdm) -> None:
        label_width, column_names = max(len(case.label) for case in table_cases), None
        for case in table_cases:
            progress_bar.set_description(f"{title}: {case.label}")
            if case.label not in self.results.tables.get(title, {}):
                self._measure_case(case)
            if row := self.results.tables.get(title, {}).get(case.label):
                if list(row.samples) != column_names:  # The first row, or one with a different set of targets.
                    column_names = list(row.samples)
                    tqdm.write(formatting.format_header(title, row, label_width))
                tqdm.write(formatting.format_row(case.label, row, label_width))
                sys.stdout.flush()
            progress_bar.update()
        for line in formatting.format_summaries(self.results.tables.get(title, {})):
            tqdm.write(line)

    def _measure_case(self, case: Case) -> None:
        """Adds the row of `case` to `results` and to the JSON file, unless the measurement fails."""
        try:
            row = case.measure()
        except (RuntimeError, ValueError, ImportError) as error:
            self.failure_count += 1
            _print_error(case, error)
            return
        start_errors: Any = row.notes.get("absent", ())
        for start_error in start_errors:
            _print_error(case, start_error)
        self.results.tables.setdefault(case.group, {})[case.label] = row
        if self._json_path:
            with write_atomically(self._json_path) as temporary_path:
                temporary_path.write_text(self.results.to_json())


def _print_error(case: Case, error: object) -> None:
    tqdm.write(f"vecatari: {case.group}: {case.label}: {error}", file=sys.stderr)
