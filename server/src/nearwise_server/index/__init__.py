"""Immutable indexes over objects and features, and the snapshots that hold them."""
