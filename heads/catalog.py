"""The heads by name: our own, and those of installed packages. Nothing here imports torch."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from data import defaults
from data.errors import UsageError, nearest_hint
from data.support.plugins import Plugins

BUILTIN = defaults.BUILTIN

_PLUGINS = Plugins("head")


class HeadSpec(NamedTuple):
    """A head's plan, and its `Head` and `Settings` classes, each as `module:name`."""

    plan: str
    head: str
    settings: str
    any_features: bool = False  # It uses only distances between tokens, so any encoder will do.
    pretrained: bool = False  # It counts before it is trained, so training must improve on that.


class UnknownHeadError(UsageError):
    """No installed package has a head of that name."""


HEADS = {
    "htrm": HeadSpec("htrm", "heads.models.htrm:HtrmNet", "heads.recipes:HtrmSettings"),
    "transrac": HeadSpec(
        "htrm", "heads.models.transrac:TransRac", "heads.recipes:TransRacSettings"
    ),
    "fca": HeadSpec("fca", "heads.models.fca:FcaRac", "heads.recipes:FcaSettings"),
    "fc-v": HeadSpec("fca", "heads.models.baselines:FcV", "heads.recipes:BaselineSettings"),
    "v-v": HeadSpec("fca", "heads.models.baselines:VV", "heads.recipes:BaselineSettings"),
    "dense": HeadSpec(
        "dense",
        "heads.dense.head:DenseHead",
        "heads.recipes:DenseSettings",
        any_features=True,
        pretrained=True,
    ),
}
PAPER_HEADS = ("htrm", "transrac", "fca", "fc-v", "v-v")


@functools.cache
def spec_of(head: str) -> HeadSpec:
    """The name is looked up and never imported, so a run or a config cannot run other code."""
    if head in HEADS:
        return HEADS[head]
    if head not in _PLUGINS.names():
        hint = nearest_hint(head, [*HEADS, *_PLUGINS.names()])
        raise UnknownHeadError(
            f"There is no head '{head}'. {hint} If it is another package's, install that."
        )
    spec = _PLUGINS.load(head)
    with blaming_plugin(head):
        if not isinstance(spec, HeadSpec):
            raise TypeError("its entry point is not a HeadSpec")
        if spec.plan not in defaults.PLANS:
            raise ValueError(f"its plan must be one of {', '.join(defaults.PLANS)}")
    return spec


def package_of(head: str) -> str:
    """The package that a plug-in's head comes from. It is blank for our own heads."""
    return "" if head in HEADS else _PLUGINS.package_of(head)


def blaming_plugin(head: str) -> AbstractContextManager[None]:
    """Report an error in the block as a fault of the plug-in, if the head comes from one."""
    return nullcontext() if head in HEADS else _PLUGINS.blaming(head)


def plan_of(head: str) -> str:
    return spec_of(head).plan


def needs_first_cycle(head: str) -> bool:
    return plan_of(head) == "fca"
