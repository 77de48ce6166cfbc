"""The `dense` head: counts from distances between tokens, with no labels."""
