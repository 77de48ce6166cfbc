"""The list of videos, with those that most need a look first."""

import msgspec

from data.sources.rows import Row
from workflows.review.drafts import Draft

# A row is "verifying" if it has a checked label and its file has not been examined yet.
_STATES = ["doubtful", "draft", "waiting", "failed", "verifying", "checked", "set aside"]


class ListEntry(msgspec.Struct):
    key: str
    id: str
    state: str
    count: int | None = None
    confidence: float = 1

    @property
    def rank(self) -> tuple[int, float]:
        return _STATES.index(self.state), self.confidence


def list_entry(key: str, row: Row, draft: Draft | None, state: str | None) -> ListEntry:
    """`state` is given where it does not follow from the row's label and its draft."""
    count = len(row.cycles) or row.count
    if state or row.is_checked:
        return ListEntry(key, row.id, state or "checked", count)
    if draft is None or isinstance(draft, str):
        return ListEntry(key, row.id, "waiting" if draft is None else "failed", count)
    confidence = draft.confidence
    if confidence is None:  # For a head that states none, a whole estimate counts as sure.
        confidence = 1 - 2 * abs(draft.estimate - round(draft.estimate))
    count = draft.count if count is None else count
    return ListEntry(key, row.id, "doubtful" if draft.doubt else "draft", count, confidence)
