"""The heads by name. Nothing here imports torch."""

from typing import NamedTuple

from data.errors import UsageError, nearest_hint

BUILTIN = "builtin"


class Entry(NamedTuple):
    """A head's plan, its `Head` class and its `Settings` class, each as `module:name`."""

    plan: str
    head: str
    settings: str
    any_features: bool = False  # It sees only distances between tokens.


HEADS = {
    "htrm": Entry("htrm", "heads.models.htrm:HtrmNet", "heads.recipes:HtrmSettings"),
    "transrac": Entry("htrm", "heads.models.transrac:TransRac", "heads.recipes:TransRacSettings"),
    "fca": Entry("fca", "heads.models.fca:FcaRac", "heads.recipes:FcaSettings"),
    "fc-v": Entry("fca", "heads.models.baselines:FcV", "heads.recipes:BaselineSettings"),
    "v-v": Entry("fca", "heads.models.baselines:VV", "heads.recipes:BaselineSettings"),
    "dense": Entry(
        "dense", "heads.dense.head:DenseHead", "heads.dense.settings:DenseSettings", True
    ),
}
PAPER_HEADS = ("htrm", "transrac", "fca", "fc-v", "v-v")


def entry_of(head: str) -> Entry:
    if head not in HEADS:
        raise UsageError(f"There is no head '{head}'. {nearest_hint(head, HEADS)}")
    return HEADS[head]


def plan_of(head: str) -> str:
    return entry_of(head).plan


def needs_first_cycle(head: str) -> bool:
    return plan_of(head) == "fca"
