"""Opening, measuring and decoding videos."""
