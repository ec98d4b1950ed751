"""The client for Nearwise, which ranks places by what surrounds them."""

from nearwise.hits import Hit, Match

__all__ = ["Hit", "Match"]
