"""Limits on input, so that it cannot exhaust time or memory. docs/limits.md lists them too."""

PICTURE_PIXELS = 8192 * 8192
VIDEO_SECONDS = 6 * 3600
VIDEO_FRAMES = 5_000_000
GRID = 64
CYCLE_TOKENS = 8192
COUNT = 1_000_000
ENTRY_BYTES = 6 << 30  # The longest video's `dense` view fits, with any size of Swin.
METADATA_BYTES = 256 << 20
TABLE_BYTES = 64 << 20
CONFIG_BYTES = 1 << 20
FOLDS = 100
RUNS = 10_000  # in one pipeline.yaml
