"""Benchmark vecatari against the peer libraries that are installed."""

import argparse
import sys
from functools import partial

from vecatari.benchmark.runner import BenchmarkRunner
from vecatari.benchmark.standalone.targets import PEER_MODULES, find_installed_peers
from vecatari.benchmark.suite import Suites
from vecatari.benchmark.suites import memory, speed, startup
from vecatari.cli.arguments import GAMES_HELP, create_number_parser, parse_path, resolve_game_names
from vecatari.cli.files import check_destination
from vecatari.config.options import ENGINE_CHOICES, MAX_ENVS, MAX_THREADS

SUITES = {"speed": speed, "startup": startup, "memory": memory}
INSTALL_COMMAND = "pip install 'vecatari[bench]'"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, SUITES)
    parser.add_argument("--chart", "--resume", nargs="*", dest="checkout_option", help=argparse.SUPPRESS)


def add_shared_arguments(parser: argparse.ArgumentParser, suites: Suites) -> None:
    """Adds the arguments that bench/run.py has too."""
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
    output_group.add_argument("--force", action="store_true", help="overwrite existing files")


def run_command(arguments: argparse.Namespace) -> int:
    if arguments.checkout_option is not None:
        raise ValueError("--chart and --resume need a source checkout: pass the same arguments to python bench/run.py")
    if arguments.json:
        check_destination(arguments.json, force=arguments.force)
    runner = create_runner(arguments, SUITES)
    runner.measure_cases()
    return 1 if runner.failure_count else 0


def create_runner(arguments: argparse.Namespace, suites: Suites) -> BenchmarkRunner:
    """Returns the runner of those `suites` that `arguments` select, and prints a hint about any missing peers."""
    overrides = {
        name: list(dict.fromkeys(value)) if isinstance(value, list) else value
        for name, value in vars(arguments).items()
    }
    overrides["games"] = resolve_game_names(arguments.games) or None
    missing_peers = [peer for peer in PEER_MODULES if peer not in find_installed_peers()]
    for peer in arguments.peers or ():
        if peer in missing_peers:
            raise ImportError(f"{peer} needs the module {PEER_MODULES[peer]}: {INSTALL_COMMAND}")
    runner = BenchmarkRunner({name: suites[name] for name in arguments.suite}, overrides, arguments.json)
    if missing_peers and arguments.peers is None:
        print(f"vecatari: to compare with {', '.join(missing_peers)} too: {INSTALL_COMMAND}", file=sys.stderr)
    return runner


def _parse_suite(suites: Suites, name: str) -> str:
    if name in suites:
        return name
    message = f"expected one of {', '.join(suites)}, got {name!r}"
    if suites is SUITES:
        message += f"; the other suites run from a source checkout: python bench/run.py --suite {name}"
    raise argparse.ArgumentTypeError(message)
