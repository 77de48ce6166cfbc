"""Whether a stage's result still follows from its inputs."""

from typing import Literal

import msgspec


class Freshness(msgspec.Struct, frozen=True):
    state: Literal["fresh", "stale", "missing"]
    reason: str


FRESH = Freshness("fresh", "up to date")


class LabelsOnly(Freshness, frozen=True):
    """Stale in its labels alone, which the checks of later stages already see."""
