"""The result of a training, as text for a terminal."""

import shlex

from data.support.console import lines
from data.support.words import counted
from heads.evaluation.summary import figure
from heads.training import Trained


def training_text(result: Trained) -> str:
    if result.state == "up to date":
        return lines(f"{result.run} is up to date.")
    validation = counted(result.validation, "validation video")
    if result.best.epoch:
        kept = f"epoch {result.best.epoch} of {result.epochs}"
        if not result.validation:
            kept += ", which no validation video has checked"
        elif result.best.mae is not None:
            kept += f" (MAE {figure(result.best.mae)} on the {validation})"
    elif result.validation:
        kept = f"its starting weights: no epoch was clearly better on the {validation}"
    else:
        kept = (
            "its starting weights: there are too few to hold any out and show a gain. "
            "--set holdout=0 keeps the last epoch, which may be worse"
        )
    return lines(
        f"Trained {result.head} on {counted(result.train, 'video')} and kept {kept}.",
        *_folds_kept(result),
        f"Score it with: pipeline evaluate {shlex.quote(str(result.run))}",
    )


def _folds_kept(result: Trained) -> list[str]:
    if not result.folds:
        return []
    kept = [
        f"epoch {best.epoch}" if best.epoch else "the starting weights" for best in result.folds
    ]
    return [f"Its {len(kept)} folds, which score those videos, kept {', '.join(kept)}."]
