"""The settings of the suites that have command-line options of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vecatari.benchmark.suite import Settings
from vecatari.config.presets import PRESETS


@dataclass(frozen=True)
class ExtendedSettings(Settings):
    """`Settings`, and a field for each option that `bench.cli` adds."""

    presets: Sequence[str] = tuple(PRESETS)
    playthroughs: Path | None = None
    against: Path | None = None
