"""Changing a few cells of a manifest, and nothing else in it."""
