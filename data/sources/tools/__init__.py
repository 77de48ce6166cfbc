"""One reader for each labelling tool. Each returns None for a file that another wrote."""
