"""Runs every benchmark suite on this checkout, with the options of `vecatari bench`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # Replaces the directory of this script.
    from bench.cli import main

    raise SystemExit(main())
