"""Changing a store's labels: from a source, by name, from another store, or by undoing."""
