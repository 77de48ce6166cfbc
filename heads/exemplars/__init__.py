"""Checked videos, kept as exemplars: a video of the same action is counted as its exemplar was."""
