"""The kinds that pinned weights give, known without torch. Each is checked as it is loaded."""

from dataclasses import replace

from data.records import FeatureSpec
from extract.encoders.choice import Choice

KINDS = (
    FeatureSpec(
        "484b5ab559697c3319e9f1468f00da12d637aeabb8e97beb63927b1865b2f273",
        "upright RGB, whole picture to 224x224 bilinear, ImageNet mean and deviation",
        channels=768,
        weights="imagenet",
    ),
    FeatureSpec(
        "a5713dba77e0838b24a7b222eba603f3d4fa2a260d30a1f8d7a93d539c232180",
        "upright RGB, whole picture to 160x160 bilinear, ImageNet mean and deviation",
        channels=112,
        weights="",
        name="light",
        revision="96f46a1c52932f27492dff66c72378eb99b443a7",
        picture=160,
        frames_per_token=1,
        grid=10,
        dense_rate=60,
    ),
)


def with_known_kind(choice: Choice) -> Choice:
    """Let decoding, and the cache of features, go ahead of loading the weights."""
    known = {(kind.name, kind.weights or None): kind for kind in KINDS}
    return replace(choice, kind=choice.kind or known.get((choice.name, choice.weights)))
