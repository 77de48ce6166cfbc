"""A store as a torch `Dataset`, for training loops of your own."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from data.errors import PipelineError, UsageError, nearest_hint
from data.sources.reading import AnyPath
from data.sources.rows import normalise_split
from data.store.store import Store, open_store
from data.views import PLANS, view_named
from heads.inputs.samples import read_sample

Item = dict[str, Any]


class StoreDataset(Dataset[Item]):
    """The videos that have `views`, in the order of their ids. docs/store.md lists an item's keys.

    With `labelled`, those without a checked count are left out. `grid` pools finer features.
    """

    def __init__(
        self,
        store: AnyPath,
        views: str | Sequence[str] = "uniform4",
        split: str | None = None,
        *,
        grid: int | None = None,
        labels: str | None = None,
        labelled: bool = True,
    ) -> None:
        self.views = [view_named(name) for name in ([views] if isinstance(views, str) else views)]
        if not (self.views and any(set(self.views) <= set(plan) for plan in PLANS.values())):
            raise UsageError("Name the views of one plan: only those have the same tokens.")
        if grid is not None and grid < 1:
            raise UsageError(f"The grid is 1 or more, not {grid}.")
        self._store, self._process = open_store(store, labels), os.getpid()
        videos = self._store.videos()
        if split is not None:
            splits = {video.split for video in videos if video.split}
            if (split := normalise_split(split)) not in splits:
                raise UsageError(f"{store} has no split '{split}'. {nearest_hint(split, splits)}")
        self.videos = [
            video
            for video in videos
            if split in {None, video.split}
            and (video.labels.truth is not None or not labelled)
            and all(self._store.has(video, view) for view in self.views)
        ]
        if not self.videos:
            wanted = ", ".join(map(str, self.views)) + " and a count" * labelled
            among = f" in {split}" if split else ""
            raise PipelineError(f"No video of {store}{among} has {wanted}.")
        coarsest = min(map(self._store.grid, self.views))
        if grid and grid > coarsest:
            raise UsageError(f"{store} has a grid of {coarsest}, which cannot grow to {grid}.")
        self.grid = grid or coarsest

    def __len__(self) -> int:
        return len(self.videos)

    def __getitem__(self, index: int) -> Item:
        video = self.videos[index]
        sample = read_sample(self._own_store(), video, self.views, self.grid)
        target = sample.target()
        return {
            "id": video.id,
            "features": torch.stack(sample.features, 1).float(),
            "mask": torch.ones(sample.tokens, dtype=torch.bool),
            "seconds": torch.from_numpy(np.stack([sample.edges[:-1], sample.edges[1:]], 1)).float(),
            "count": torch.tensor(torch.nan if sample.count is None else float(sample.count)),
            "density": torch.tensor(np.zeros(sample.tokens) if target is None else target).float(),
            "has_density": torch.tensor(target is not None),
            "first_token": torch.tensor(-1 if sample.first_token is None else sample.first_token),
        }

    @staticmethod
    def collate(items: Sequence[Item]) -> Item:
        """A `collate_fn` that pads videos with zeros to the most tokens among them."""
        batch: Item = {key: [item[key] for item in items] for key in items[0]}
        for key, values in batch.items():
            if torch.is_tensor(values[0]):
                batch[key] = pad_sequence(values, True) if values[0].ndim else torch.stack(values)
        return batch

    def _own_store(self) -> Store:
        """A forked worker must not share its parent's connections."""
        if self._process != os.getpid():
            self._store, self._process = self._store.reopened(), os.getpid()
        return self._store
