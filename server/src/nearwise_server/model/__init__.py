"""What every floor speaks: rows, changes, queries, their limits, and errors."""
