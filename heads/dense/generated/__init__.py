"""Generated trajectories, which the `dense` head is trained on beside real ones."""
