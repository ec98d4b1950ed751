"""One reader for each format. Each gives a file's own columns, with no meaning yet."""
