"""What a head is given: samples, their targets, and the split that each video belongs to."""
