"""Stage one: decoding, Video Swin, and filling a store."""
