"""Running an encoder over videos, in batches, on threads, on several GPUs or on a cluster."""
