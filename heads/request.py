"""What a user asks of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

RUNS = Path("runs")


@dataclass(frozen=True)
class TrainRequest:
    store: str
    head: str = "htrm"
    out: Path | None = None
    labels: str | None = None
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # nested or dotted keys

    @property
    def folder(self) -> Path:
        return Path(self.out).expanduser() if self.out else RUNS / self.head
