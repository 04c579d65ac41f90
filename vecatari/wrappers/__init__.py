"""Wrappers for any Gymnasium vector env."""

from vecatari.wrappers.preprocess import Preprocess
from vecatari.wrappers.record import RecordFrames

__all__ = ["Preprocess", "RecordFrames"]
