"""Finding the content that each row of a source means, since labels belong to content."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from data.errors import VideoError
from data.filling.request import FillRequest
from data.filling.survey import Length, Probe, survey
from data.labels.by_name import Namesakes
from data.labels.ownership import Author, Relabelling
from data.labels.sources import identify
from data.records import Video
from data.sources.rows import Dataset, Row, normalise_split, resolve
from data.store.label_log import LabelSet, Revision, fields_of, name_in
from data.store.store import Store
from data.support.console import log
from data.support.words import counted
from data.views import View

_BY_NAME = "if it is the same video, 'pipeline store labels --from FILE' labels it by name"


def never_probe(path: Path) -> Length:
    raise VideoError("it is new, replaced, or could not be read")


class Placing:
    """One reading of a source against a store. The contents in `doubted` are measured anew."""

    def __init__(
        self,
        request: FillRequest,
        dataset: Dataset,
        store: Store,
        views: Collection[View],
        probe: Probe,
        doubted: Collection[str],
    ) -> None:
        self._dataset = dataset
        self._decided: tuple[int, Revision] | None = None  # after so many revisions
        self.selected, unselected = request.select(dataset)
        # The label set in use comes last, so that its frame rates are the ones kept.
        self._sets = [store.label_set(n) for n in store.label_sets() if n != store.labels]
        self._sets.append(store.label_set())
        known = {
            row.content: row.timeline
            for labels in self._sets
            for row in labels.rows.values()
            if isinstance(row, Video) and row.content not in doubted
        }
        self.survey = survey(dataset, self.selected, probe, known, views)
        # The other rows only bring stored videos' labels up to date, so no new file is read.
        stored = {*store.rows(), *(a for c in self._sets[-1].claims.values() for _, a in c.aliases)}
        unselected = [row for row in unselected if row.id in stored]
        unselected = [r for r in unselected if isinstance(store.rows().get(r.id), Video | None)]
        self._aside = survey(dataset, unselected, never_probe, known, views)
        self.videos = self.survey.found | self._aside.found
        self.failed = dict(self.survey.failed)

        self._sources = [identify(dataset.location, store, self._has_moved)]
        self._sources += [identify(dataset.first_cycles, store)] if dataset.first_cycles else []
        keys = [source.key for source in self._sources]
        split = normalise_split(request.split) if request.split else None
        self._author = Author(
            dataset, keys[0], "".join(keys[1:]), request.replace, request.prune, split
        )
        self._withdrawn = {*self.failed, *(row.id for row in unselected if row.fault)}
        own = self._author.own_rows(self._sets[-1])
        self.videos = {n: v for n, v in self.videos.items() if n in self.survey.found or n in own}
        self._place_missing()

    def relabel(self, labels: LabelSet) -> Revision:
        """Decide what to write. It is asked again if another writer comes first."""
        if not self._decided or self._decided[0] != labels.revisions:
            self.relabelling = Relabelling(labels, self._author, self.videos, self._withdrawn)
            notes = {"sources": self._sources, "cause": name_in(self._author.key)}
            self._decided = labels.revisions, labels.revision_to(self.relabelling.result, **notes)
        return self._decided[1]

    def _has_moved(self, key: str) -> bool:
        """Whether the files bear out that a source is the one recorded at another place."""
        listed, missing = {row.id for row in self._dataset.rows}, self.survey.missing
        same = other = 0
        for labels in self._sets:
            for name, stored in Author(self._dataset, key).own_rows(labels).items():
                old, video = labels.rows[stored], self.videos.get(name)
                if not isinstance(old, Video):
                    continue
                if video and video.content == old.content:
                    same += 1
                elif video or name in missing or name not in listed:
                    other += 1
        return same >= other

    def _place_missing(self) -> None:
        """A row whose file is gone means the content that this very source gave it before."""
        absent = self.survey.missing | self._aside.missing
        if not absent:
            return
        earlier = {
            name: video
            for labels in self._sets
            for name, stored in self._author.own_rows(labels).items()
            if isinstance(video := labels.rows[stored], Video)
        }
        unplaced = []
        for row in self._dataset.rows:
            if row.id in absent and row.id in earlier:
                try:
                    self.videos[row.id] = self._on(row, earlier[row.id])
                except VideoError as error:
                    self.failed[row.id] = row.explain(error)
                    self._withdrawn.add(row.id)
            elif row.id in self.survey.missing:
                unplaced.append(row)
        self._explain_namesakes(unplaced)

    def _explain_namesakes(self, rows: list[Row]) -> None:
        """Labels that were probably meant for stored videos must not be passed over in silence."""
        here, anywhere = Namesakes(self._sets[-1:]), Namesakes(self._sets)
        elsewhere = []
        for row in rows:
            if namesakes := here.of(row):
                if not any(self._adds_nothing(row, video) for video in namesakes):
                    elsewhere.append(row)
                    self._refuse_by_name(row)
            elif anywhere.of(row):
                elsewhere.append(row)
        if not self.videos:
            for row in elsewhere:
                self._refuse_by_name(row)
        elif passed := [row for row in elsewhere if row.id not in self.failed]:
            log.warning(
                "Another label set has the names of %s; %s.",
                counted(len(passed), "missing video"),
                _BY_NAME,
            )

    def _refuse_by_name(self, row: Row) -> None:
        reason = f"the file is missing, and another source stored a video of its name; {_BY_NAME}"
        self.failed[row.id] = row.explain(reason)

    def _adds_nothing(self, row: Row, stored: Video) -> bool:
        with suppress(VideoError):
            video, had = self._on(row, stored), fields_of(stored)
            said = self._author.statement(row, video)
            agrees = all(had.get(name) == value for name, (_, value) in said.items())
            return agrees and video.footage == stored.footage
        return False

    def _on(self, row: Row, stored: Video) -> Video:
        return resolve(row, self._dataset, stored.content, stored.timeline)[0]
