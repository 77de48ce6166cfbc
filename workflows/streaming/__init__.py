"""Counting frames as they arrive.

A repetition passes through these modules in order:

- `live` reads a source's frames, and `stream` encodes them into features.
- `counting` keeps the features in a `history`, finds the subjects, and returns their `events`.
- `subjects` passes one subject's features through the next three.
- `windows` counts the last few seconds again and again, and decides what can be announced.
- `merging` turns those overlapping counts into one series of repetitions.
- `sets` groups the repetitions, and has `measuring` measure each one.
"""
