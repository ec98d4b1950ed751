"""Durable data: a log of changes in SQLite or PostgreSQL, and the index that follows it."""

from nearwise_server.store.store import Store, open_store

__all__ = ["Store", "open_store"]
