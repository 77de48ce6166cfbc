"""Reading older runs. No other module knows how they differ from today's."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from data.store.migrations import upgrade_feature_spec
from heads.runs.records import RunRecord

if TYPE_CHECKING:
    from torch import Tensor

    from heads.base import Head

Tensors = dict[str, "Tensor"]

_PROJECT_MARK = ".made-by-pipeline-run"
_REGRESSIONS = "network.classifier", "network.confidence"
_OLD_REGRESSIONS = *_REGRESSIONS, "network.calibration"
_NEW_IN_DENSE = (
    *_REGRESSIONS,
    "network.embed_cues.",
    "network.embed_poses.",
    "network.pose_embedding.",
)
_OUTPUTS = "network.embed_cues.2.", "network.embed_poses.2."
_RANK_BIAS, _STRENGTH = "fusion.rank_bias", "fusion.strength"


def upgrade_record(record: RunRecord, folder: Path) -> RunRecord:
    """Version 1 has a folder in place of `by_project`, and describes features as its stores do."""
    if record.format_version > 1:
        return record
    recipe = replace(record.recipe, kind=upgrade_feature_spec(record.recipe.kind))
    return replace(record, recipe=recipe, by_project=(folder / _PROJECT_MARK).is_dir())


def upgrade_weights(tensors: Tensors, record: RunRecord, head: "Head") -> Tensors:
    """Add the tensors that an older run lacks, without changing its network's output.

    `head` is a new one, with its starting weights.
    """
    untrained = head.state_dict()
    if record.recipe.head == "dense":
        # Older runs get the shipped layers that they lack, with their output at zero.
        # They also get the shipped regressions, as fine-tuning never fitted its own.
        added = {name: untrained[name] for name in untrained if name.startswith(_NEW_IN_DENSE)}
        zeros = {name: 0 * added[name] for name in added if name.startswith(_OUTPUTS)}
        is_current = added.keys() <= tensors.keys()
        own = {k: v for k, v in tensors.items() if is_current or k not in _OLD_REGRESSIONS}
        return added | zeros | own
    if record.recipe.head == "fca" and _RANK_BIAS in tensors and _STRENGTH not in tensors:
        # Version 1 and early runs of version 2 had no `strength`, which starts at zero.
        # With max pooling, they had K unused biases.
        bias = tensors[_RANK_BIAS][: len(untrained[_RANK_BIAS])]
        return {_STRENGTH: untrained[_STRENGTH]} | tensors | {_RANK_BIAS: bias}
    return tensors
