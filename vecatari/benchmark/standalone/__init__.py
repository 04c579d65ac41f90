"""Worker-side code that runs without importing vecatari, so that a peer's start-up does not include that import.

A worker process imports this directory as the top-level package `standalone`. Its modules must therefore import each
other by relative imports, and must import only the standard library at module level.
"""
