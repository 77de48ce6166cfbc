"""Bringing a store up to date with a source, for `extract` and `store import`."""
