"""Cameras, network streams and pipes, read as their frames arrive."""
