"""Where each subject is among the others, in words such as "left" and "top right"."""

from collections.abc import Sequence
from itertools import combinations

from data.prediction import Subject
from data.records import Crop

_ACROSS, _DOWN = 0, 1


def places_of(subjects: Sequence[Subject]) -> list[str]:
    """A place is empty for a lone subject, and where the regions are not known."""
    regions = {i: subject.region for i, subject in enumerate(subjects) if subject.region}
    places, rows = [""] * len(subjects), list[list[int]]()
    has_rows = any(_in_line(*pair, _ACROSS) for pair in combinations(regions.values(), 2))
    for i in sorted(regions, key=lambda i: _middle(regions[i], _DOWN)):
        if not rows or (has_rows and not _in_line(regions[rows[-1][0]], regions[i], _DOWN)):
            rows.append([])
        rows[-1].append(i)
    for row, height in zip(rows, _words(len(rows), "top", "bottom"), strict=True):
        row.sort(key=lambda i: _middle(regions[i], _ACROSS))
        for i, side in zip(row, _words(len(row), "left", "right"), strict=True):
            separator = ", " if "from" in height + side else " "
            places[i] = separator.join(dict.fromkeys(filter(None, (height, side))))
    return places


def _middle(region: Crop, axis: int) -> float:
    return region[axis] + region[axis + 2] / 2


def _in_line(one: Crop, other: Crop, axis: int) -> bool:
    """Whether, along an axis, the middle of each region lies within the other."""
    return abs(_middle(one, axis) - _middle(other, axis)) < min(one[axis + 2], other[axis + 2]) / 2


def _words(count: int, first: str, last: str) -> list[str]:
    if count < 2:
        return [""] * count
    ordinals = ({2: "2nd", 3: "3rd"}.get(number, f"{number}th") for number in range(2, count))
    between = ["middle"] if count == 3 else [f"{nth} from the {first}" for nth in ordinals]
    return [first, *between, last]
