"""The `nearwise` command. numba and pyarrow are imported only by what reads data."""
