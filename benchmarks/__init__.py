"""Run `python -m benchmarks --help`. docs/performance.md has the method and the figures."""
