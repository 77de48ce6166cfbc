"""Features of a camera, a stream or a pipe, as its frames arrive."""
