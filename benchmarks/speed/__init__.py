"""The suites of `python -m benchmarks`, and the peers that they compare with."""
