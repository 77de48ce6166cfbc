"""Default values and choices that the commands share. Nothing here is slow to import."""

STORE = "features.zarr"
BUILTIN = "builtin"  # the run that ships with the package
TAUGHT = "runs/taught"
PROJECT = "pipeline.yaml"
LIVE_TIMEOUT = 10.0  # seconds without a frame
LABELS = "default"
NO_SPLIT = "none"
PLANS = ("htrm", "fca", "dense")  # `data.views.PLANS` lists the views of each.
DEFAULT_PLANS = ("htrm", "fca")
PRECISIONS = ("auto", "fp32", "bf16", "fp16")
ENGINES = ("tuned", "mmaction2")
NAMED_WEIGHTS = ("kinetics400", "imagenet")
CURVES = ("tensorboard", "wandb", "mlflow")
TABLE_FORMATS = {"text": ".txt", "csv": ".csv", "markdown": ".md", "latex": ".tex"}
PAGE_SUFFIXES = (".html", ".htm")
