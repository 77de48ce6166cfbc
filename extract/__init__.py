"""Stage one: decoding, the frozen encoders, and filling a store."""
