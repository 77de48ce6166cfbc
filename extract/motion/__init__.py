"""Optical flow, from which points are tracked later."""
