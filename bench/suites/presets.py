"""Each preset, compared with the wrapper stack that it replaces, in one process and with a process per env."""

from dataclasses import replace
from functools import partial

from bench.settings import ExtendedSettings
from bench.suites.dropin import PRESETS_BY_PEER
from vecatari.benchmark.standalone.targets import BenchmarkTarget
from vecatari.benchmark.suite import Case, Cases
from vecatari.benchmark.throughput import run_comparison

_REFERENCE_PEERS = ("gymnasium-sync", "gymnasium-async")
DEFAULTS = ExtendedSettings(envs=(8,), peers=_REFERENCE_PEERS, warm_steps=100)


def create_cases(settings: ExtendedSettings) -> Cases:
    settings = replace(settings, peers=[peer for peer in settings.peers if peer in _REFERENCE_PEERS])
    subjects = list(settings.subject_engines)
    for group, game, num_envs in settings.iterate_batches():
        for preset in settings.presets:
            if preset in PRESETS_BY_PEER.values():  # Its reference is a library, which the suite `dropin` measures.
                continue
            targets = {
                name.replace("gymnasium", "reference"): select_preset(target, preset)
                for name, target in settings.create_targets(game, num_envs).items()
            }
            yield Case(group, f"{game} {preset}", partial(run_comparison, targets, subjects, settings))


def select_preset(target: BenchmarkTarget, preset: str) -> BenchmarkTarget:
    """Returns `target` with `preset`, or with that preset's reference stack if it is a Gymnasium peer."""
    if target.library == "vecatari":
        return replace(target, options=target.options | {"preset": preset})
    from bench.references import create_reference_envs  # It needs OpenCV and Pillow.

    return replace(target, factory=partial(create_reference_envs, preset=preset))
