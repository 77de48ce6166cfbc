"""The three-way merge that extraction, `store labels --from`, copies and the review all use."""

from collections.abc import Collection, Mapping
from typing import TypeVar

# A count and the fields that describe it must agree, so they merge as one value.
COUNT_FIELDS = ("count", "cycles", "sets", "crop", "draft")

T = TypeVar("T")


def merge(
    base: Mapping[str, T],
    ours: Mapping[str, T],
    theirs: Mapping[str, T],
    together: Collection[str] = COUNT_FIELDS,
) -> tuple[dict[str, T], list[str]]:
    """Apply the changes from `base` to `theirs` to `ours`. Return the result and the conflicts.

    Each name is merged by itself, except that those in `together` all come from one side.
    Removing a name is a change. Where both sides made different changes, the result keeps
    `ours`, and the conflicts list the names whose values differ between the two sides.
    """
    if ours == base:
        return dict(theirs), []
    merged, conflicts = dict[str, T](), list[str]()
    alone = [[name] for name in {**ours, **theirs} if name not in together]
    for names in (together, *alone):
        old, our, their = (
            {n: side[n] for n in names if n in side} for side in (base, ours, theirs)
        )
        merged |= their if our == old else our
        if old not in (our, their):
            conflicts += [n for n in names if (n in our, our.get(n)) != (n in their, their.get(n))]
    return merged, conflicts
