"""The ALE engine, which implements the console ABI with one ale-py instance for each env."""
