"""One reader for each labelling tool. Each returns None for another tool's table or JSON."""
