"""Finding the content that each row of a source means, since labels belong to content."""

import functools
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from data.errors import VideoError
from data.labels.by_content import LabellingByContent
from data.labels.by_name import VideosByName
from data.labels.fields import Author
from data.labels.sources import identify, sources_in_place
from data.records import ContentKey, FrameRange, Video
from data.sources.rows import Dataset, Row, normalise_split, resolve
from data.store.label_set import LabelSet, Revision, fields_of, source_name, with_proposal
from data.store.store import Store
from data.support.console import log
from data.support.words import counted
from data.sync.request import SyncRequest
from data.sync.survey import Length, Probe, survey
from data.views import View

_BY_NAME = "if it is the same video, 'pipeline store labels --from FILE' labels it by name"


def never_probe(path: Path) -> Length:
    raise VideoError("it is new, replaced, or could not be read")


class Placing:
    """One reading of a source against a store. The contents in `doubted` are measured anew."""

    def __init__(
        self,
        request: SyncRequest,
        dataset: Dataset,
        store: Store,
        views: Collection[View],
        probe: Probe,
        doubted: Collection[str],
    ) -> None:
        self._dataset = dataset
        self._decided: tuple[int, Revision] | None = None  # after so many revisions
        self.selected = request.select(dataset)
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
        # It hashes files and opens none, so it finds only what the store already holds.
        self._recognise = functools.partial(
            survey, dataset, probe=never_probe, known=known, views=views
        )
        self._sources = [identify(dataset.location, store, self._share_found)]
        self._sources += [identify(dataset.first_cycles, store)] if dataset.first_cycles else []
        keys = [source.key for source in self._sources]
        split = normalise_split(request.split) if request.split else None
        options = request.replace, request.prune, split, sources_in_place(store)
        self._author = Author(dataset, keys[0], "".join(keys[1:]), *options)

        corrected = self._corrected_among_the_rest()
        self._rest = self._recognise(corrected)
        self.videos = self.survey.found | self._rest.found
        self.failed = dict(self.survey.failed)
        self._withdrawn = {*self.failed, *(row.id for row in corrected if row.fault)}
        self._place_missing()

    def relabel(self, labels: LabelSet) -> Revision:
        """Decide what to write. It is asked again if another writer comes first."""
        if not self._decided or self._decided[0] != labels.revisions:
            self.relabelling = LabellingByContent(
                labels, self._author, self.videos, self._withdrawn
            )
            sources = self._sources if self.relabelling.accepted else []
            cause = source_name(self._author.key)
            revision = labels.revision_to(self.relabelling.result, sources, cause=cause)
            self._decided = labels.revisions, revision
        return self._decided[1]

    def take(self, proposals: Mapping[ContentKey, FrameRange]) -> None:
        """Give the videos that lack a first cycle those that were proposed."""
        for name, video in self.videos.items():
            if video.content_key in proposals and not video.labels.proposed_cycle:
                self.videos[name] = with_proposal(video, proposals[video.content_key])
        self._decided = None

    def _share_found(self, key: str) -> float:
        """The share of the videos recorded under a key that this source still has."""
        recorded = self._videos_of(Author(self._dataset, key))
        rows = [Row(r.id, r.path, fps=r.fps) for r in self._dataset.rows if r.id in recorded]
        found = self._recognise(rows).found
        same = sum(video.content == recorded[name].content for name, video in found.items())
        return same / len(recorded) if recorded else 0.5  # Without videos, nothing decides.

    def _videos_of(self, author: Author) -> dict[str, Video]:
        return {
            name: video
            for labels in self._sets
            for name, stored in author.own_rows(labels).items()
            if isinstance(video := labels.rows[stored], Video)
        }

    def _corrected_among_the_rest(self) -> list[Row]:
        """The rows that were not asked for, but would change a stored one that is theirs."""
        author, labels, selected = self._author, self._sets[-1], {row.id for row in self.selected}
        own, corrected = author.own_rows(labels), []
        for row in self._dataset.rows:
            old = labels.rows.get(own.get(row.id, row.id))
            if row.id in selected or not isinstance(old, Video):
                continue
            if row.id in own:
                with suppress(VideoError):
                    if with_proposal(self._on(row, old), old.labels.proposed_cycle) == old:
                        continue
            if row.id in own or author.replace or author.prune:
                corrected.append(row)
        return corrected

    def _place_missing(self) -> None:
        """A row whose file is gone means the content that this very source gave it before."""
        absent = self.survey.missing | self._rest.missing
        if not absent:
            return
        earlier = self._videos_of(self._author)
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
        here, anywhere = VideosByName(self._sets[-1:]), VideosByName(self._sets)
        elsewhere = []
        for row in rows:
            if namesakes := here.find(row):
                if not any(self._adds_nothing(row, video) for video in namesakes):
                    elsewhere.append(row)
                    self._refuse_by_name(row)
            elif anywhere.find(row):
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
            agrees = self._author.statement(row, video, had).items() <= had.items()
            return agrees and video.content_key == stored.content_key
        return False

    def _on(self, row: Row, stored: Video) -> Video:
        return resolve(row, self._dataset, stored.content, stored.timeline)[0]
