"""Counts as text, tables, pages and overlays."""
