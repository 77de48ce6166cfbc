"""Running an encoder over jobs: batches, lanes and clusters."""
