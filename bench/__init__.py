"""The benchmark suites and reference implementations for developers, which the wheel omits. `run` is the command."""
