"""Estimate the time and disk space of a training, before its features exist."""

import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass

from data.records import Video
from data.sources.rows import Row
from data.store.store import Store
from data.support import timings
from data.support.parallel import cores
from data.support.stage_status import Needs
from data.support.words import counted
from heads.catalog import plan_of
from heads.settings import Settings, recorded, resolve

# For a video in an epoch, on the CPU of docs/speed.md.
_CORE_SECONDS = {"light": 0.012, "paper": 1.9, "dense": 0.1}
_CORES_FOR_LIGHT_WORK = 2
_SWIN_CHANNELS = 768


@dataclass(frozen=True)
class Workload:
    head: str
    settings: Settings
    videos: int

    @classmethod
    def of(cls, head: str, settings: Settings, rows: Iterable[Row | Video]) -> "Workload":
        splits = [row.split for row in rows]
        has_train = "train" in splits and not settings.folds
        return cls(head, settings, splits.count("train") if has_train else len(splits))

    @property
    def visits(self) -> int:
        """The passes over single videos. K folds and the final training cost K trainings in all."""
        settings = self.settings
        by_steps = settings.steps * min(settings.batch_size, self.videos)
        return max(settings.epochs * self.videos, by_steps) * max(settings.folds, 1)

    @property
    def cost(self) -> str:
        return "dense" if self.head == "dense" else getattr(self.settings, "stem", "light")

    @property
    def is_heavy(self) -> bool:
        """Whether it keeps every core busy by itself."""
        return self.cost == "paper"

    @property
    def kind(self) -> str:
        return f"training/{self.head}/{self.cost}/{self.settings.grid}/{self.settings.device}"

    @property
    def core_seconds(self) -> float:
        return self.visits * _CORE_SECONDS[self.cost]

    def needs(self, store: Store, asked_grid: int | None, processes: int) -> Needs:
        """The time is this training's share, if `processes` trainings run at once."""
        timed = timings.estimate_seconds(self.kind, self.visits)
        used = cores() if self.is_heavy else min(cores(), max(processes, _CORES_FOR_LIGHT_WORK))
        shape = {name: v for name, v in recorded(self.settings).items() if name != "seed"}
        channels, grids = _SWIN_CHANNELS, [self.settings.grid, asked_grid or self.settings.grid]
        if store.exists():
            views = set(self.settings.views(plan_of(self.head))) & set(store.views())
            channels, grids = store.kind.channels, [*grids, *map(store.grid, views)]
        weights = _weights_bytes(self.head, json.dumps(shape), channels, min(grids))
        return Needs(
            f"{self.visits:,} passes over {counted(self.videos, 'video')}",
            self.core_seconds / used if timed is None else timed,
            weights * (2 + self.settings.folds),
            timed is not None,
        )


@functools.cache
def _weights_bytes(head: str, settings: str, channels: int, grid: int) -> int:
    from heads.base import build_head

    built = build_head(head, resolve(head, json.loads(settings)), channels, grid)
    return sum(tensor.nbytes for tensor in built.state_dict().values())
