"""Validates options and presets, and resolves them to a `BatchSpec`."""
