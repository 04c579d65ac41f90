"""Runs the `vecatari` command as `python -m vecatari`."""

from vecatari.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
