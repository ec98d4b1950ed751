"""What a search returns: hits in columns, and how they are gathered from the index."""
