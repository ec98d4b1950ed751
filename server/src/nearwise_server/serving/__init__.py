"""Processes and ports: what puts the calls of rpc/ on a network."""
