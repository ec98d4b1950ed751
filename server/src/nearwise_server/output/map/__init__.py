"""Hits as one HTML file that needs no network. Python packs the data, and the scripts draw it."""
