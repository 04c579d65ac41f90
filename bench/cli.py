"""The command line of bench/run.py, which adds the developers' suites and options to `vecatari bench`."""

import argparse
import importlib
import importlib.util
import pkgutil
from collections.abc import Sequence

from bench import suites
from bench.resume import load_rows
from vecatari.cli import bench
from vecatari.cli.arguments import parse_path
from vecatari.cli.files import check_destination
from vecatari.cli.main import SingleLineErrorParser, run_parser
from vecatari.config.presets import PRESETS
from vecatari.jit.atomic_write import write_atomically

SUITES = bench.SUITES | {
    module.name: importlib.import_module(f"{suites.__name__}.{module.name}")
    for module in pkgutil.iter_modules(suites.__path__)
}

_CHART_FORMATS = (".png", ".svg", ".pdf")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the suites that `argv` selects, and returns the exit status."""
    parser = SingleLineErrorParser(prog="bench/run.py", description=bench.__doc__)
    bench.add_shared_arguments(parser, SUITES)
    group = parser.add_argument_group("long runs")
    group.add_argument("--chart", type=parse_path, metavar="FILE", help=f"a bar per row: {', '.join(_CHART_FORMATS)}")
    group.add_argument("--resume", action="store_true", help="measure only the rows that the --json file lacks")
    group = parser.add_argument_group("options of individual suites")
    group.add_argument(
        "--presets", nargs="+", choices=PRESETS, metavar="NAME", help="for presets and options (default: all)"
    )
    group.add_argument("--playthroughs", type=parse_path, metavar="DIRECTORY", help="GAME.npz files, for playthroughs")
    group.add_argument("--against", type=parse_path, metavar="DIRECTORY", help="another checkout, for interfaces")
    parser.set_defaults(handler=_run_command)
    return run_parser(parser, argv)


def _run_command(arguments: argparse.Namespace) -> int:
    _check_outputs(arguments)
    runner = bench.create_runner(arguments, SUITES)
    if arguments.resume and arguments.json.exists():
        load_rows(runner.results, arguments.json)
    runner.measure_cases()
    if arguments.chart and runner.results.tables:
        from bench.chart import save_chart

        with write_atomically(arguments.chart) as temporary_path:
            save_chart(runner.results, temporary_path)
    return 1 if runner.failure_count else 0


def _check_outputs(arguments: argparse.Namespace) -> None:
    if arguments.json:
        advice = "pass --resume to add to it, or --force to replace it"
        check_destination(arguments.json, force=arguments.force or arguments.resume, advice=advice)
    elif arguments.resume:
        raise ValueError("--resume needs --json FILE")
    if arguments.chart:
        if arguments.chart.suffix.lower() not in _CHART_FORMATS:
            raise ValueError(f"--chart must end in {', '.join(_CHART_FORMATS)}, got {arguments.chart.name!r}")
        if arguments.chart == arguments.json:
            raise ValueError("--chart and --json name the same file")
        if not importlib.util.find_spec("matplotlib"):
            raise ImportError(f"--chart needs matplotlib: {bench.INSTALL_COMMAND}")
        check_destination(arguments.chart, force=arguments.force)
