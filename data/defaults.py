"""Names that the commands share. Nothing here is slow to import."""

STORE = "features.zarr"
LABELS = "default"
PLANS = {
    "htrm": ("uniform1", "uniform4", "uniform8"),
    "fca": ("cycle",),
    "dense": ("dense",),
}
DEFAULT_PLANS = ("htrm", "fca")
NAMED_WEIGHTS = ("kinetics400", "imagenet")
