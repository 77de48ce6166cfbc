"""The list of videos, with those that most need a look first."""

from typing import Literal

import msgspec

from data.prediction import Prediction
from data.sources.rows import Row
from workflows.review.drafts import is_checked

State = Literal["draft", "waiting", "failed", "checked"]

_ORDER = {"draft": 0, "waiting": 1, "failed": 2, "checked": 3}


class Listed(msgspec.Struct):
    key: str
    id: str
    state: State
    count: int | None = None
    sureness: float = 1
    doubtful: bool = False

    @property
    def place(self) -> tuple[int, bool, float]:
        return _ORDER[self.state], not self.doubtful, self.sureness


def listed(key: str, row: Row, draft: Prediction | str | None) -> Listed:
    count = len(row.cycles) or row.count
    if row.fault:
        return Listed(key, row.id, "failed", count)
    if is_checked(row):
        return Listed(key, row.id, "checked", count)
    if draft is None or isinstance(draft, str):
        return Listed(key, row.id, "waiting" if draft is None else "failed", count)
    sureness = draft.confidence
    if sureness is None:  # A head that states none is surest where its estimate is whole.
        sureness = 1 - 2 * abs(draft.estimate - round(draft.estimate))
    count = draft.count if count is None else count
    return Listed(key, row.id, "draft", count, sureness, draft.is_doubtful)
