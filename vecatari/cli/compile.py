"""Fill the cache with checked machine code, for a container image or a cluster."""

import argparse
import tempfile

from vecatari.backends.cpu import build_check, builds
from vecatari.benchmark.suite import format_count
from vecatari.cli.arguments import GAMES_HELP, resolve_game_names
from vecatari.engines.native.engine import NativeEngine
from vecatari.games import GAMES
from vecatari.jit import cache, library, target
from vecatari.xla import kernels  # noqa: F401  Registers its library, which otherwise only `xla()` imports.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("games", nargs="*", metavar="GAME", help=f"{GAMES_HELP} (the default)")


def run_command(arguments: argparse.Namespace) -> int:
    """Builds every library and the games in `arguments`, checks them, and prunes the cache."""
    games = [GAMES[name] for name in resolve_game_names(arguments.games) or GAMES]
    jobs = [job for game in games for job in builds.list_build_jobs(NativeEngine, game)]
    jobs = list(dict.fromkeys([*jobs, *library.list_build_jobs()]))
    if any(job.entry.read() is None for job in jobs):
        _require_writable_cache()
    builds.build_in_parallel(jobs)
    build_check.check_all_engines(games)
    if missing_names := [job.entry.name for job in jobs if job.entry.read() is None]:
        raise OSError(f"cannot store {', '.join(missing_names)} in {cache.get_cache_directory()}")
    cache.prune_unused_entries()
    print(f"{format_count(len(games), 'game')} compiled for {target.CPU} in {cache.get_cache_directory()}")
    return 0


def _require_writable_cache() -> None:
    directory = cache.get_cache_directory()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        hint = "set VECATARI_CACHE_DIR to a writable directory"
        raise OSError(f"cannot write to {directory} ({error.strerror}); {hint}") from None
