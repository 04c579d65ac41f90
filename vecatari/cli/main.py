"""Parses the command line, runs the subcommand, and converts its exceptions to a one-line error and an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from vecatari import __version__, windows
from vecatari.cli import bench, compile, games, play, record, verify

_COMMAND_MODULES = (games, play, record, bench, verify, compile)
_SIGINT_STATUS, _SIGPIPE_STATUS = 130, 141  # 128 plus the signal number, as a shell reports them.


class SingleLineErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {_join_lines(message)} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command in `argv`, which defaults to `sys.argv[1:]`, and returns its exit status."""
    return run_parser(_create_parser(), argv)


def run_parser(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Parses `argv`, calls the `handler` that `parser` sets with the arguments, and returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A path may not be encodable in a pipe's legacy code page.
    try:
        arguments = parser.parse_args(argv)
        exit_status = arguments.handler(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _SIGINT_STATUS
    except (ValueError, TypeError, OSError, ImportError, RuntimeError, MemoryError) as error:
        if windows.is_broken_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again at exit.
            return _SIGPIPE_STATUS
        print(f"vecatari: {_join_lines(str(error) or type(error).__name__)}", file=sys.stderr)
        return 1
    return exit_status


def _create_parser() -> argparse.ArgumentParser:
    parser = SingleLineErrorParser(prog="vecatari", description="Atari 2600 games in lockstep.")
    parser.add_argument("--version", action="version", version=f"vecatari {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMAND_MODULES:
        summary = (module.__doc__ or "").partition("\n")[0]
        subparser = subparsers.add_parser(module.__name__.rpartition(".")[2], help=summary, description=summary)
        module.add_arguments(subparser)
        subparser.set_defaults(handler=module.run_command)
    return parser


def _join_lines(message: str) -> str:
    return " ".join(message.splitlines())
