"""What a file's columns are for: which hold the id, the name, the position and the text."""
