"""Naming each set, and counting only the action that a phrase describes."""
