"""The command line of bench/run.py, which adds the developers' suites and their options to `vecatari bench`."""

import importlib
import pkgutil
from collections.abc import Sequence
from functools import partial

from bench import suites
from vecatari.cli import bench
from vecatari.cli.arguments import parse_path
from vecatari.cli.main import SingleLineErrorParser, run_parser
from vecatari.config.presets import PRESETS

SUITES = bench.SUITES | {
    module.name: importlib.import_module(f"{suites.__name__}.{module.name}")
    for module in pkgutil.iter_modules(suites.__path__)
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the suites that `argv` selects, and returns the exit status."""
    parser = SingleLineErrorParser(prog="bench/run.py", description=bench.__doc__)
    bench.add_arguments(parser, SUITES)
    group = parser.add_argument_group("options of individual suites")
    group.add_argument(
        "--presets", nargs="+", choices=PRESETS, metavar="NAME", help="for presets and options (default: all)"
    )
    group.add_argument("--playthroughs", type=parse_path, metavar="DIRECTORY", help="GAME.npz files, for playthroughs")
    group.add_argument("--against", type=parse_path, metavar="DIRECTORY", help="another checkout, for interfaces")
    parser.set_defaults(handler=partial(bench.run_command, suites=SUITES))
    return run_parser(parser, argv)
