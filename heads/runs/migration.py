"""Reading runs of format version 1. No other module knows how they differ from today's."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from heads.runs.records import RunRecord

if TYPE_CHECKING:
    from torch import Tensor

    from heads.base import Head

_PROJECT_MARK = ".made-by-pipeline-run"
_NEW_DENSE_TENSORS = "network.embed_cues.", "network.calibration"
_CUE_OUTPUT = "network.embed_cues.2."


def upgrade_record(record: RunRecord, folder: Path) -> RunRecord:
    """Version 1 has a folder in place of `by_project`."""
    if record.format_version > 1:
        return record
    return replace(record, by_project=(folder / _PROJECT_MARK).is_dir())


def upgrade_weights(
    tensors: "dict[str, Tensor]", record: RunRecord, head: "Head"
) -> "dict[str, Tensor]":
    """A dense head of version 1 has no cues and no calibration.

    It gets the shipped ones from the untrained `head`, with the cues' output set to zero.
    """
    if record.format_version > 1 or record.recipe.head != "dense":
        return tensors
    added = {
        name: tensor.new_zeros(tensor.shape) if name.startswith(_CUE_OUTPUT) else tensor
        for name, tensor in head.state_dict().items()
        if name.startswith(_NEW_DENSE_TENSORS)
    }
    return added | tensors
