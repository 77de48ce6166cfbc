"""The heads by name: our own, and those of installed packages. Nothing here imports torch."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from data import defaults
from data.errors import PipelineError, UsageError, nearest_hint

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

BUILTIN = "builtin"
ENTRY_POINTS = "repcount_pipeline.heads"


class HeadSpec(NamedTuple):
    """A head's plan, and its `Head` and `Settings` classes, each as `module:name`."""

    plan: str
    head: str
    settings: str
    any_features: bool = False  # It sees only distances between tokens.
    pretrained: bool = False  # It counts before it is trained, so training has that to beat.


class UnknownHeadError(UsageError):
    """No installed package has a head of that name."""


class PluginError(PipelineError):
    """Another package's head is missing or broken. The other heads can still be used."""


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
        "heads.dense.settings:DenseSettings",
        any_features=True,
        pretrained=True,
    ),
}
PAPER_HEADS = ("htrm", "transrac", "fca", "fc-v", "v-v")


@functools.cache
def spec_of(head: str) -> HeadSpec:
    """A name is only ever looked up, so a run or a config can reach no other code."""
    if head in HEADS:
        return HEADS[head]
    installed = _installed()
    if head not in installed.names:
        hint = nearest_hint(head, [*HEADS, *installed.names])
        raise UnknownHeadError(
            f"There is no head '{head}'. {hint} If it is another package's, install that."
        )
    with blaming_plugin(head):
        if len(installed.select(name=head)) > 1:
            raise ValueError("several packages register this name")
        spec = installed[head].load()
        if not isinstance(spec, HeadSpec):
            raise TypeError(f"{installed[head].value} is not a HeadSpec")
        if spec.plan not in defaults.PLANS:
            raise ValueError(f"its plan must be one of {', '.join(defaults.PLANS)}")
    return spec


def package_of(head: str) -> str:
    """The installed package behind a head that is not ours."""
    points = () if head in HEADS else _installed().select(name=head)
    return " and ".join(sorted(point.dist.name for point in points if point.dist))


@contextmanager
def blaming_plugin(head: str) -> Iterator[None]:
    """Turn whatever another package's code raises into one message."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if head in HEADS or isinstance(error, PipelineError | MemoryError):
            raise
        raise PluginError(
            f"The head '{head}' of {package_of(head)} is broken ({type(error).__name__}: "
            f"{error}). Repair, upgrade or uninstall that package."
        ) from error


def plan_of(head: str) -> str:
    return spec_of(head).plan


def needs_first_cycle(head: str) -> bool:
    return plan_of(head) == "fca"


def _installed() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINTS)
