"""Benchmark vecatari against the peer libraries that are installed."""

import argparse
import importlib.util
import sys
from functools import partial
from pathlib import Path

from vecatari.benchmark.results import BenchmarkResults
from vecatari.benchmark.runner import BenchmarkRunner
from vecatari.benchmark.standalone.targets import PEER_MODULES, find_installed_peers
from vecatari.benchmark.suite import Suites
from vecatari.benchmark.suites import memory, speed, startup
from vecatari.cli.arguments import GAMES_HELP, create_number_parser, parse_path, resolve_game_names
from vecatari.cli.files import check_destination
from vecatari.config.options import ENGINE_CHOICES, MAX_ENVS, MAX_THREADS
from vecatari.jit.atomic_write import write_atomically

SUITES = {"speed": speed, "startup": startup, "memory": memory}

_CHART_FORMATS = (".png", ".svg", ".pdf")
_INSTALL_COMMAND = "pip install 'vecatari[bench]'"


def add_arguments(parser: argparse.ArgumentParser, suites: Suites = SUITES) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    summaries = {name: (module.__doc__ or "").partition("\n")[0] for name, module in suites.items()}
    parser.epilog = "suites:\n" + "\n".join(f"  {name:15}{summary}" for name, summary in summaries.items())
    add_list_argument = partial(parser.add_argument, nargs="+")
    parser.add_argument("games", nargs="*", metavar="GAME", help=f"{GAMES_HELP} (default: Breakout)")
    add_list_argument(
        "--suite", type=partial(_parse_suite, suites), default=list(SUITES), help=f"default: {' '.join(SUITES)}"
    )
    add_list_argument(
        "--envs", type=create_number_parser(int, 1, MAX_ENVS), metavar="N", help="batch sizes (default for speed: 64)"
    )
    parser.add_argument(
        "--threads", type=create_number_parser(int, 1, MAX_THREADS), metavar="N", help="default: the usable cores"
    )
    add_list_argument("--engines", choices=ENGINE_CHOICES, help="one benchmark target for each (default: auto)")
    parser.add_argument("--peers", nargs="*", choices=PEER_MODULES, help="default: all installed peers")

    timing_group = parser.add_argument_group("timing, for each row (the defaults shown are the speed suite's)")
    timing_group.add_argument(
        "--seconds", type=create_number_parser(float, 0.001, 86_400), help="total for all targets (1.5)"
    )
    timing_group.add_argument("--rounds", type=create_number_parser(int, 1, 10_000), help="samples per target (5)")
    timing_group.add_argument(
        "--warmup", type=create_number_parser(float, 0, 86_400), metavar="SECONDS", help="total for all targets (1)"
    )
    timing_group.add_argument(
        "--warm-steps", type=create_number_parser(int, 0, 10**7), metavar="N", help="per target, before --warmup (0)"
    )

    output_group = parser.add_argument_group("output")
    output_group.add_argument("--json", type=parse_path, metavar="FILE", help="every sample, rewritten after each row")
    output_group.add_argument(
        "--chart", type=parse_path, metavar="FILE", help=f"a bar for each row: {', '.join(_CHART_FORMATS)}"
    )
    output_group.add_argument("--resume", action="store_true", help="measure only the rows that the --json file lacks")
    output_group.add_argument("--force", action="store_true", help="overwrite existing files")


def run_command(arguments: argparse.Namespace, suites: Suites = SUITES) -> int:
    overrides = {
        name: list(dict.fromkeys(value)) if isinstance(value, list) else value
        for name, value in vars(arguments).items()
    }
    overrides["games"] = resolve_game_names(arguments.games) or None
    _check_outputs(arguments)
    missing_peers = [peer for peer in PEER_MODULES if peer not in find_installed_peers()]
    if unavailable_peers := [peer for peer in arguments.peers or () if peer in missing_peers]:
        raise ImportError(
            f"{unavailable_peers[0]} needs the module {PEER_MODULES[unavailable_peers[0]]}: {_INSTALL_COMMAND}"
        )

    runner = BenchmarkRunner({name: suites[name] for name in arguments.suite}, overrides)
    if arguments.resume and arguments.json.exists():
        runner.results.load_rows(arguments.json)
    if missing_peers and arguments.peers is None:
        print(f"vecatari: to compare with {', '.join(missing_peers)} too: {_INSTALL_COMMAND}", file=sys.stderr)
    runner.measure_cases(partial(_save_json, arguments.json))
    if arguments.chart and runner.results.tables:
        from vecatari.benchmark.chart import save_chart

        with write_atomically(arguments.chart) as temporary_path:
            save_chart(runner.results, temporary_path)
    return 1 if runner.failure_count else 0


def _parse_suite(suites: Suites, name: str) -> str:
    if name in suites:
        return name
    message = f"expected one of {', '.join(suites)}, got {name!r}"
    if suites is SUITES:
        message += f"; the other suites run from a source checkout: python bench/run.py --suite {name}"
    raise argparse.ArgumentTypeError(message)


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
            raise ImportError(f"--chart needs matplotlib: {_INSTALL_COMMAND}")
        check_destination(arguments.chart, force=arguments.force)


def _save_json(json_path: Path | None, results: BenchmarkResults) -> None:
    if json_path:
        with write_atomically(json_path) as temporary_path:
            temporary_path.write_text(results.to_json())
