"""Whether a stage's result still follows from its inputs."""

from typing import Literal

import msgspec


class Freshness(msgspec.Struct, frozen=True):
    state: Literal["fresh", "stale", "missing"]
    reason: str


FRESH = Freshness("fresh", "up to date")


class Foreseen(Freshness, frozen=True):
    """The stage is stale, and the checks of later stages already see what it will change."""
