"""Walks through the streets: from one object, or from all the matches of a wish."""
