"""The kernels that rank objects."""
