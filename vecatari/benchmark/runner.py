"""Measures the cases of the selected suites in order, and prints and saves each result when it is complete."""

import dataclasses
import itertools
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tqdm import tqdm

from vecatari.backends.cpu.resource_limits import get_cpu_count
from vecatari.benchmark import formatting
from vecatari.benchmark.results import BenchmarkResults
from vecatari.benchmark.suite import Case, Settings, Suites
from vecatari.benchmark.throughput import close_workers
from vecatari.benchmark.timing import Schedule

_RECORDED_SETTINGS = ("threads", "engines", "peers", "warm_steps", "schedule")
"""The settings that affect a row's samples. The others only select the rows."""

SaveResults = Callable[[BenchmarkResults], None]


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

    def __init__(self, suites: Suites, overrides: Mapping[str, Any]) -> None:
        suite_settings = {name: resolve_settings(suite.DEFAULTS, overrides) for name, suite in suites.items()}
        self._cases = [
            case._replace(group=f"{name}: {case.group}")
            for name, settings in suite_settings.items()
            for case in suites[name].create_cases(settings)
        ]
        if not self._cases:
            raise ValueError(f"these settings leave nothing to compare in --suite {' '.join(suite_settings)}")
        self.results = BenchmarkResults({name: _serialize_settings(suite_settings[name]) for name in suite_settings})
        self.failure_count = 0

    def measure_cases(self, save_results: SaveResults) -> None:
        """Measures the cases that are not in `results` yet, and calls `save_results` after each.

        A case that fails is reported on stderr and counted in `failure_count`, and the remaining cases still run.
        """
        tqdm.write(formatting.format_machine(self.results.machine))
        try:
            with tqdm(total=len(self._cases), unit="case", leave=False, disable=None) as progress_bar:
                for title, table_cases in itertools.groupby(self._cases, lambda case: case.group):
                    self._measure_table(title, list(table_cases), progress_bar, save_results)
        finally:
            close_workers()

    def _measure_table(
        self, title: str, table_cases: list[Case], progress_bar: tqdm, save_results: SaveResults
    ) -> None:
        label_width, column_names = max(len(case.label) for case in table_cases), None
        for case in table_cases:
            progress_bar.set_description(f"{title}: {case.label}")
            if case.label not in self.results.tables.get(title, {}) and self._measure_case(case):
                save_results(self.results)
            if row := self.results.tables.get(title, {}).get(case.label):
                if list(row.samples) != column_names:  # The first row, or one with a different set of targets.
                    column_names = list(row.samples)
                    tqdm.write(formatting.format_header(title, row, label_width))
                tqdm.write(formatting.format_row(case.label, row, label_width))
                sys.stdout.flush()
            progress_bar.update()
        for line in formatting.format_summaries(self.results.tables.get(title, {})):
            tqdm.write(line)

    def _measure_case(self, case: Case) -> bool:
        """Adds the row of `case` to `results`, and returns whether the measurement succeeded."""
        try:
            row = case.measure()
        except (RuntimeError, ValueError, ImportError) as error:
            self.failure_count += 1
            _print_error(case, error)
            return False
        start_errors: Any = row.notes.get("absent", ())
        for start_error in start_errors:
            _print_error(case, start_error)
        self.results.tables.setdefault(case.group, {})[case.label] = row
        return True


def _print_error(case: Case, error: object) -> None:
    tqdm.write(f"vecatari: {case.group}: {case.label}: {error}", file=sys.stderr)


def _serialize_settings(settings: Settings) -> dict[str, Any]:
    """Returns `_RECORDED_SETTINGS` after a round trip through JSON, so that they compare equal to loaded ones."""
    fields = dataclasses.asdict(settings)
    return json.loads(json.dumps({name: fields[name] for name in _RECORDED_SETTINGS}))
