"""One module for each value of `vecatari bench --suite`. `vecatari.benchmark.suite` describes their interface."""
