"""Runs `vecatari bench` from a checkout. docs/cli.md lists its options."""

import sys

from vecatari.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["bench", *sys.argv[1:]]))
