"""Kinds of place: the table of them, which features are of which, and what people call them."""
