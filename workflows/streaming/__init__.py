"""Counting as frames arrive: the dense counter, asked again and again about the recent past."""
