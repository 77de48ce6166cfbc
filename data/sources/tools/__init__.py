"""One reader for each labelling tool. Each gives marks, or None for a file that is not its own."""
