"""Loads the rows of an earlier run from its JSON file, so that the runner measures only the missing ones."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from vecatari.benchmark.results import BenchmarkResults
from vecatari.benchmark.timing import Comparison


def load_rows(results: BenchmarkResults, json_path: Path) -> None:
    """Loads into `results` the rows of an earlier run, which must have had its machine description and settings."""
    error_prefix = f"cannot resume from {json_path}"
    try:
        content = json.loads(json_path.read_bytes())
        machine, settings = content["machine"], dict(content["settings"])
        tables = {
            title: {label: _decode_row(row) for label, row in table["rows"].items()}
            for title, table in content["tables"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{error_prefix}: it does not contain benchmark results") from error
    if machine != results.machine:
        raise ValueError(f"{error_prefix}: it was measured on another processor or with other package versions")
    # After a round trip through JSON, the current settings have the same types as the loaded ones.
    for suite_name, current_settings in json.loads(results.to_json())["settings"].items():
        if settings.setdefault(suite_name, current_settings) != current_settings:
            raise ValueError(f"{error_prefix}: its {suite_name} suite was run with {settings[suite_name]}")
    results.settings, results.tables = settings, tables


def _decode_row(row: dict[str, Any]) -> Comparison:
    return Comparison(**{field.name: row[field.name] for field in dataclasses.fields(Comparison)})
