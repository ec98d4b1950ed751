"""What the numba kernels stand on: how they are compiled and how they are handed data."""
