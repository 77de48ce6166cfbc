"""The options of `pipeline train`, as one record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from data.defaults import CURVES
from data.errors import UsageError

RUNS = Path("runs")


@dataclass(frozen=True)
class TrainRequest:
    store: str
    head: str = "htrm"
    out: Path | None = None
    labels: str | None = None
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # nested or dotted keys
    curves: Sequence[str] = ()  # This is not a setting, so a config cannot send data anywhere.

    def __post_init__(self) -> None:
        for name in set(self.curves) - set(CURVES):
            raise UsageError(f"Curves cannot go to '{name}'. List some of {', '.join(CURVES)}.")

    @property
    def folder(self) -> Path:
        return Path(self.out).expanduser() if self.out else RUNS / self.head
