"""Bringing a store up to date with a source, for `extract` and `store import`.

`sync.Sync` runs the steps. `survey` hashes and measures the files, `resolving` matches the rows
with the stored labels, and `jobs` groups the entries that are still to be encoded.
"""
