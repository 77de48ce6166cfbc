"""What is kept of a checked video. A run has its `Rule` in JSON, and its signature as tensors."""

from typing import Annotated, NamedTuple

import msgspec

from data.prediction import Signature

TENSOR_PREFIX = "exemplars."
MOST_PARTS = 100  # A repetition is at most this many counted cycles, or this many in one.


class Rule(msgspec.Struct, frozen=True):
    """How a label relates to the network's own count of one action in a video."""

    id: str  # of the video
    period: Annotated[float, msgspec.Meta(gt=0)]  # the seconds of a counted cycle
    # Repetitions for each counted cycle: 1 confirms the count, and 0 leaves the action out.
    factor: Annotated[float, msgspec.Meta(ge=0, le=MOST_PARTS)]
    missed: bool = False  # The rhythm was too faint to be counted, and the label counts it.
    name: str | None = None

    @property
    def is_correction(self) -> bool:
        return self.factor != 1 or self.missed


class Exemplar(NamedTuple):
    rule: Rule
    signature: Signature


def tensor_name(number: int, part: str) -> str:
    """The name, in a run's weights file, of one part of an exemplar's signature."""
    return f"{TENSOR_PREFIX}{number}.{part}"
