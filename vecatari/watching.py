"""Exports `tile` under its public import path."""

from vecatari.rendering.tiling import tile

__all__ = ["tile"]
