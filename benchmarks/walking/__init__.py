"""Walking: a reference written from docs/walking.md, and benchmarks beside SciPy and pandana."""
