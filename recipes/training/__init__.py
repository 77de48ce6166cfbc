"""Training examples for the period network, and the loop that learns from them."""
