"""Turns names, texts and keywords into words."""
