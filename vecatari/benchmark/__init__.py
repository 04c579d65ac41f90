"""Benchmarks vecatari against other libraries, its peers. `suite` describes how to add a measurement."""
