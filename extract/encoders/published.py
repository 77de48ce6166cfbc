"""The kinds that pinned weights give, known without torch. Each is checked as it is loaded."""

from dataclasses import replace

from data.records import Kind
from extract.encoders.choice import Choice

KINDS = (
    Kind(
        "484b5ab559697c3319e9f1468f00da12d637aeabb8e97beb63927b1865b2f273",
        "upright RGB, whole picture to 224x224 bilinear, ImageNet mean and deviation",
        channels=768,
        weights="imagenet",
    ),
    Kind(
        "0198ec1ffd915990175d393959993a3a7a3ca85266ee2c46fab61be8eba7457f",
        "upright RGB, whole picture to 160x160 bilinear, ImageNet mean and deviation",
        channels=512,
        weights="",
        name="light",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        picture=160,
        frames_per_token=1,
        grid=5,
        dense_rate=15,
    ),
)


def with_known_kind(choice: Choice) -> Choice:
    """Let decoding, and the cache of features, go ahead of loading the weights."""
    known = {(kind.name, kind.weights or None): kind for kind in KINDS}
    return replace(choice, kind=choice.kind or known.get((choice.name, choice.weights)))
