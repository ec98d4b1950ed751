"""The search of a server, in this process."""
