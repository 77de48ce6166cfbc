"""The movement curve of a set, and the measures of its repetitions."""
