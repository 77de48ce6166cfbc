"""Stage two: counting heads, their training and their scores."""
