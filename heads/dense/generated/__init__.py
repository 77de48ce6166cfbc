"""What the shipped weights are trained on."""
