"""Training the shipped weights, given features. `benchmarks/rebuild.py` supplies them."""
