"""Counting similar drafts again when a label is checked, as `pipeline teach` would count them."""

import threading
from collections.abc import Callable
from dataclasses import replace

from data.errors import PipelineError
from data.prediction import Prediction
from data.sources.editing.manifest import OpenManifest
from data.sources.rows import Row
from data.support.words import counted
from heads.exemplars.learning import exemplars_of
from heads.exemplars.matching import find_match
from heads.exemplars.records import Exemplar
from workflows.counter import Counter
from workflows.review.checks import Checks
from workflows.review.drafts import Drafts

_IDLE_SECONDS = 1


class Teacher:
    """Makes exemplars from the labels that are checked or changed while the review runs."""

    def __init__(
        self,
        manifest: OpenManifest,
        counter: Counter,
        checks: Checks,
        drafts: Drafts,
        announce: Callable[[str], None],
    ) -> None:
        self._manifest, self._counter, self._checks = manifest, counter, checks
        self._drafts, self._announce = drafts, announce
        self._model, self._at_start = counter.model, dict(manifest.labels)
        self._learnt: dict[str, tuple[Row, list[Exemplar]]] = {}
        self._exemplars: list[Exemplar] | None = None  # None until the first is learnt
        self._compared: set[int] = set()  # the versions of drafts that agree with the exemplars
        self.edited = threading.Event()

    def run(self, ended: threading.Event) -> None:
        while not ended.is_set():
            self.edited.clear()
            self.update()
            self.edited.wait(_IDLE_SECONDS)

    def update(self) -> None:
        """Learn from new labels, and count again the drafts whose count or name that changes."""
        self._learn()
        if self._exemplars is None:
            return
        changed = 0
        for key, row in list(self._manifest.rows.items()):
            draft, version = self._drafts.of(row), self._drafts.version(row)
            if row.is_checked or version in self._compared or not isinstance(draft, Prediction):
                continue
            if not draft.hinted and _is_outdated(draft, self._exemplars):
                [again] = self._drafts.count([row])
                self._drafts.store(key, row, again)
                # A row with marks of its own shows those, and not its draft.
                is_shown = row.count is None and not row.cycles
                changed += is_shown and isinstance(again, Prediction) and again.count != draft.count
            self._compared.add(self._drafts.version(row))
        if changed:
            drafts = counted(changed, "similar draft")
            self._announce(f"To follow your checked labels, the count of {drafts} changed.")

    def _learn(self) -> None:
        labels, before = self._manifest.labels, self._learnt
        wanted = {
            key: row
            for key, row in self._manifest.rows.items()
            if row.is_checked and labels.get(key) != self._at_start.get(key)
        }
        if wanted == {key: row for key, (row, _) in before.items()}:
            return
        self._learnt = {
            key: before[key] if key in before and before[key][0] == row else (row, self._of(row))
            for key, row in wanted.items()
        }
        new = [exemplar for _, exemplars in self._learnt.values() for exemplar in exemplars]
        if new or self._exemplars is not None:
            replaced = {row.id for row in wanted.values()}
            self._exemplars = new + [e for e in self._model.exemplars if e.rule.id not in replaced]
            self._counter.model = self._model.with_exemplars(self._exemplars)
            self._compared.clear()

    def _of(self, row: Row) -> list[Exemplar]:
        unhinted = replace(row, first_cycle=None)
        if not isinstance(draft := self._drafts.of(unhinted), Prediction):
            [draft] = self._drafts.count([unhinted])
        if not isinstance(draft, Prediction):
            return []
        try:
            self._checks.examine(row.path)
            return exemplars_of(self._checks.placed(row), draft.observations)
        except PipelineError:  # The list shows this row as failed, with the reason.
            return []


def _is_outdated(draft: Prediction, exemplars: list[Exemplar]) -> bool:
    pairs = ((seen, find_match(seen, exemplars)) for seen in draft.observations)
    wanted = [(seen.count, len(match.spans), match.rule.name) for seen, match in pairs if match]
    shown = [(one.untaught, one.count, one.name) for one in draft.followed]
    effects = [[one for one in side if one[0] != one[1] or one[2]] for side in (wanted, shown)]
    return effects[0] != effects[1]
