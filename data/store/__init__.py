"""The feature store: entries, label sets, and the formats that hold them.

A store is a tree of nodes, as Zarr has groups and arrays. An entry is a node that holds the
features of one view of one video. A revision is a node that holds one change to a label set.
"""
