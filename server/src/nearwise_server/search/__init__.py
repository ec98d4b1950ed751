"""Queries, and the two plans that answer them."""
