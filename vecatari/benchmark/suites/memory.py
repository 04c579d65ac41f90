"""Resident memory per env, in a new process."""

from vecatari.benchmark.standalone.probes import measure_kib_per_env
from vecatari.benchmark.suite import Cases, Settings
from vecatari.benchmark.suites import startup

DEFAULTS = startup.DEFAULTS


def create_cases(settings: Settings) -> Cases:
    return startup.create_probe_cases(settings, measure_kib_per_env, "KiB/env")
