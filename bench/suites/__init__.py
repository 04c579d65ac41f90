"""One module for each suite that `vecatari bench` lacks. `vecatari.benchmark.suite` describes their interface."""
