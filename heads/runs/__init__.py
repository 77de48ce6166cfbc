"""A trained run: its folder, its record and its head."""
