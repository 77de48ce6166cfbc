"""The result of a training, as text for a terminal."""

import shlex

from data.support.console import lines
from data.support.words import counted, first_few
from heads.evaluation.summary import figure
from heads.exemplars.records import Rule
from heads.training import Trained

_RULES_SHOWN = 10


def training_text(result: Trained) -> str:
    if result.state == "up to date":
        return lines(f"{result.run} is up to date.")
    if not result.epochs:
        return lines(*_taught(result), *_folds_kept(result), _next_step(result))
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
        kept = "its starting weights: there are too few to hold any out and show a gain"
    return lines(
        f"Trained {result.head} on {counted(result.train, 'video')} and kept {kept}.",
        *_folds_kept(result),
        *(_taught(result) if result.exemplars else []),
        f"Score it with: pipeline evaluate {shlex.quote(str(result.run))}",
    )


def _taught(result: Trained) -> list[str]:
    corrections = [rule for rule in result.exemplars if rule.is_correction]
    videos = counted(result.train + result.validation, "checked video")
    shown = [f"Learned {counted(len(corrections), 'correction')} from {videos}."]
    shown += [f"  {rule.id}: {_rule_text(rule)}" for rule in corrections[:_RULES_SHOWN]]
    if corrections[_RULES_SHOWN:]:
        shown.append(f"  run.json lists all {len(corrections)} corrections.")
    corrected = {rule.id for rule in corrections}
    if ids := [v.id for v in result.left_out if v.before != v.labelled and v.id not in corrected]:
        shown.append(f"No rule follows from the corrections of {first_few(ids)}.")
    if result.before and result.after and result.left_out[1:]:
        before, after = (
            f"{score.obo:.0%} within one of your count, MAE {figure(score.mae)}"
            for score in (result.before, result.after)
        )
        # A lone correction is left out of its own video's score, so it cannot show a gain.
        if len(corrected) > 1 or before != after:
            shown.append("With each video taught only by the others:")
            shown += [f"  Before: {before}", f"  After: {after}"]
    return shown


def _rule_text(rule: Rule) -> str:
    if rule.missed:
        return "its faint rhythm is counted"
    if not rule.factor:
        return "this movement is not counted"
    if rule.factor > 1:
        return f"a cycle holds {rule.factor:.0f} repetitions"
    return f"{1 / rule.factor:.0f} cycles make one repetition"


def _next_step(result: Trained) -> str:
    return f"Count with it: pipeline predict VIDEO --run {shlex.quote(str(result.run))}"


def _folds_kept(result: Trained) -> list[str]:
    if not result.folds:
        return []
    kept = [
        f"epoch {best.epoch}" if best.epoch else "the starting weights" for best in result.folds
    ]
    return [f"Its {len(kept)} folds, which score those videos, kept {', '.join(kept)}."]
