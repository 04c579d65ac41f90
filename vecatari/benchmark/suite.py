"""The interface between the runner and a suite.

A suite is a module. The first line of its docstring is its help text. It defines `DEFAULTS`, the `Settings` that the
command line overrides, and `create_cases(settings) -> Cases`. The runner measures the cases in order, and produces the
progress bar, the table and the JSON.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from vecatari.benchmark.standalone.targets import BenchmarkTarget, find_installed_peers
from vecatari.benchmark.timing import Comparison, Schedule


@dataclass(frozen=True)
class Settings:
    """The parameters of one suite. Except for `schedule`, each field has the name of its command-line argument."""

    games: Sequence[str] = ("breakout",)  # ROM ids.
    envs: Sequence[int] = (64,)
    threads: int = 0  # The runner replaces 0 with the number of usable cores.
    engines: Sequence[str] = ("auto",)
    peers: Sequence[str] = field(default_factory=find_installed_peers)
    warm_steps: int = 0  # The number of steps that every target takes before the schedule's timed warm-up.
    schedule: Schedule = Schedule()  # noqa: RUF009

    @property
    def subject_engines(self) -> dict[str, str]:
        """The engine of each vecatari target, by the target's name in the results."""
        return {"vecatari" if engine == "auto" else f"vecatari-{engine}": engine for engine in self.engines}

    def create_targets(self, game: str, num_envs: int, **target_fields: Any) -> dict[str, BenchmarkTarget]:
        """Returns a target for each engine and then for each peer, by name. All other fields are equal."""
        num_threads = min(self.threads, num_envs)
        create_target = partial(BenchmarkTarget, game=game, num_envs=num_envs, num_threads=num_threads, **target_fields)
        subjects = {
            name: create_target(library="vecatari", options={"engine": engine})
            for name, engine in self.subject_engines.items()
        }
        return subjects | {peer: create_target(library=peer) for peer in self.peers}

    def iterate_batches(self) -> Iterator[tuple[str, str, int]]:
        """Yields (group, game, num_envs) for every batch size and game. The group names the size and thread count."""
        for num_envs in self.envs:
            group = f"{format_count(num_envs, 'env')}, {format_count(min(self.threads, num_envs), 'thread')}"
            for game in self.games:
                yield group, game, num_envs


class Case(NamedTuple):
    """One row of results. The rows of a `group` share a table and a geometric mean."""

    group: str
    label: str
    measure: Callable[[], Comparison]


Cases = Iterable[Case]
Suites = Mapping[str, ModuleType]


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
