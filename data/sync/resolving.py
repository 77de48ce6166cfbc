"""Turning a source's rows into videos, and deciding how they change the store's labels."""

import functools
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from data.errors import VideoError
from data.labels.by_content import LabellingByContent
from data.labels.by_name import VideosByName
from data.labels.field_merge import Author, merge_from_source
from data.labels.source_identity import identify, sources_in_place
from data.records import ContentKey, FrameRange, Video
from data.sources.placement import resolve
from data.sources.rows import Dataset, Row, normalise_split
from data.store.label_set import LabelSet, Revision, source_name, with_fields, with_proposal
from data.store.store import Store
from data.support.console import log
from data.support.words import counted
from data.sync.request import SyncRequest
from data.sync.survey import Length, Probe, survey
from data.views import View

_BY_NAME = "if it is the same video, 'pipeline store labels --from FILE' labels it by name"


def refuse_probe(path: Path) -> Length:
    """A probe that opens no file, so that only the files known to the store are found."""
    raise VideoError("it is new, replaced, or could not be read")


class ResolvedSource:
    """A source's rows as videos. The contents in `remeasure` are probed even if they are stored.

    `videos` also has the rows that were not selected, or whose files are missing, where the store
    knows their content. Their labels are updated, but they are not encoded.
    """

    def __init__(
        self,
        request: SyncRequest,
        dataset: Dataset,
        store: Store,
        views: Collection[View],
        probe: Probe,
        remeasure: Collection[str],
    ) -> None:
        self._dataset = dataset
        self._decided: tuple[int, Revision] | None = None  # with the number of revisions before it
        self.selected = request.select(dataset)
        # The label set in use comes last, so that its frame rates are the ones kept.
        self._label_sets = [store.label_set(n) for n in store.label_sets() if n != store.labels]
        self._label_sets.append(store.label_set())
        stored = (video for labels in self._label_sets for video in labels.videos())
        known = {v.content: v.timeline for v in stored if v.content not in remeasure}
        self.survey = survey(dataset, self.selected, probe, known, views)
        # This survey hashes files and decodes none, so it finds only what the store already holds.
        self._recognise = functools.partial(
            survey, dataset, probe=refuse_probe, known=known, views=views
        )
        self._sources = [identify(dataset.location, store, self._share_found)]
        self._sources += [identify(dataset.first_cycles, store)] if dataset.first_cycles else []
        self._author = Author(
            dataset,
            self._sources[0].key,
            first_cycles_key=self._sources[1].key if dataset.first_cycles else "",
            replace=request.replace,
            prune=request.prune,
            split=normalise_split(request.split) if request.split else None,
            sources_in_place=sources_in_place(store),
        )

        corrected = self._unselected_corrections()
        unselected = self._recognise(corrected)
        self.videos = self.survey.found | unselected.found
        self.failed = dict(self.survey.failed)
        self._withdrawn = {*self.failed, *(row.id for row in corrected if row.fault)}
        if missing := self.survey.missing | unselected.missing:
            self._resolve_missing(missing)

    def relabel(self, labels: LabelSet) -> Revision:
        """Return the revision to write, and set `labelling`."""
        if not self._decided or self._decided[0] != labels.revisions:
            self.labelling = LabellingByContent(labels, self._author, self.videos, self._withdrawn)
            sources = self._sources if self.labelling.accepted else []
            cause = source_name(self._author.key)
            revision = labels.revision_to(self.labelling.result, sources, cause=cause)
            self._decided = labels.revisions, revision
        return self._decided[1]

    def add_proposals(self, proposals: Mapping[ContentKey, FrameRange]) -> None:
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
        return same / len(recorded) if recorded else 0.5  # With no videos, it is undecided.

    def _videos_of(self, author: Author) -> dict[str, Video]:
        return {
            name: video
            for labels in self._label_sets
            for name, stored in author.own_rows(labels).items()
            if (video := labels.video(stored))
        }

    def _unselected_corrections(self) -> list[Row]:
        """The rows that were not selected, but that change a stored row and are allowed to."""
        author, labels = self._author, self._label_sets[-1]
        selected = {row.id for row in self.selected}
        own, corrected = author.own_rows(labels), []
        for row in self._dataset.rows:
            if row.id in selected or not (old := labels.video(own.get(row.id, row.id))):
                continue
            if row.id in own:
                with suppress(VideoError):
                    if with_proposal(self._resolve_on(row, old), old.labels.proposed_cycle) == old:
                        continue
            if row.id in own or author.replace or author.prune:
                corrected.append(row)
        return corrected

    def _resolve_missing(self, missing: Collection[str]) -> None:
        """A row whose file is missing keeps the content that this source stored for it earlier."""
        earlier, unknown = self._videos_of(self._author), []
        for row in self._dataset.rows:
            if row.id in missing and row.id in earlier:
                try:
                    self.videos[row.id] = self._resolve_on(row, earlier[row.id])
                except VideoError as error:
                    self.failed[row.id] = row.explain(error)
                    self._withdrawn.add(row.id)
            elif row.id in self.survey.missing:
                unknown.append(row)
        self._refuse_stored_names(unknown)

    def _refuse_stored_names(self, rows: list[Row]) -> None:
        """Fail the missing rows whose labels were probably meant for stored videos."""
        here, anywhere = VideosByName(self._label_sets[-1:]), VideosByName(self._label_sets)
        reason = f"the file is missing, and another source stored a video of its name; {_BY_NAME}"
        elsewhere = 0
        for row in rows:
            if any(self._changes_nothing(row, video) for video in here.find(row)):
                continue
            if here.find(row) or (anywhere.find(row) and not self.videos):
                self.failed[row.id] = row.explain(reason)
            elif anywhere.find(row):
                elsewhere += 1
        if elsewhere:
            videos = counted(elsewhere, "missing video")
            log.warning("Another label set has the names of %s; %s.", videos, _BY_NAME)

    def _changes_nothing(self, row: Row, stored: Video) -> bool:
        claims = self._label_sets[-1].claims_on(stored.id)
        with suppress(VideoError):
            video = self._resolve_on(row, stored)
            fields = merge_from_source(self._author, row, video, stored, claims)[0]
            return video.content_key == stored.content_key and with_fields(stored, fields) == stored
        return False

    def _resolve_on(self, row: Row, stored: Video) -> Video:
        return resolve(row, self._dataset, stored.content, stored.timeline)[0]
