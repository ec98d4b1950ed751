"""The Nearwise server. pyproject.toml lists the order in which its packages import."""
