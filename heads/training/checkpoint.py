"""What resuming needs, in one safetensors file that is replaced after every epoch."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
from torch import Tensor

from data.support import files
from data.support.console import log
from heads.runs.records import Epoch, Recipe, what_changed

Tensors = dict[str, Tensor]


class _Metadata(msgspec.Struct):
    recipe: Recipe
    history: list[Epoch]
    best_epoch: int


@dataclass
class Checkpoint:
    """No random state is kept: each epoch draws its own from the seed and its number."""

    recipe: Recipe
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    best: Tensors = field(default_factory=dict)
    last: Tensors = field(default_factory=dict)
    optimiser: Tensors = field(default_factory=dict)

    def save(self, path: Path) -> None:
        groups = {"best": self.best, "last": self.last, "optimiser": self.optimiser}
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous().clone()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        notes = msgspec.json.encode(_Metadata(self.recipe, self.history, self.best_epoch)).decode()
        files.write_whole(path, safetensors.torch.save(tensors, {"notes": notes}))


def resume(path: Path, recipe: Recipe) -> Checkpoint:
    """The checkpoint at `path` if it follows `recipe`, else an empty one."""
    if not path.is_file():
        return Checkpoint(recipe)
    groups: dict[str, Tensors] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = msgspec.json.decode(file.metadata()["notes"], type=_Metadata)
            for key in file.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        best, last, optimiser = groups["best"], groups["last"], groups["optimiser"]
        reason = what_changed(notes.recipe, recipe, finished=False)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError, ValueError):
        reason = "its checkpoint is damaged"
    if reason:
        log.warning("The unfinished training starts anew: %s.", reason)
        return Checkpoint(recipe)
    log.info("Resuming after epoch %d.", len(notes.history))
    return Checkpoint(recipe, notes.history, notes.best_epoch, best, last, optimiser)
