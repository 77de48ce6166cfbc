"""Utilities that are not about videos: the console, files, caches, devices, processes, YAML."""
