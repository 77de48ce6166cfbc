"""Finding the rows that `dataset check` would fail, and noticing when a video file changes."""

from pathlib import Path

from data.errors import PipelineError
from data.records import Video
from data.sources.content import stamp
from data.sources.editing.manifest import OpenManifest
from data.sources.placement import resolve
from data.sources.rows import Row
from data.sync.survey import Length, timeline_of
from data.views import CYCLE
from extract.video.probe import probe


def file_version(path: Path) -> str:
    """A text that changes when the file is replaced. It is empty if there is no such file."""
    try:
        # A folder's own time changes with its list of frames, and is quick to read.
        return str(path.stat().st_mtime_ns if path.is_dir() else stamp(path))
    except (OSError, ValueError, PipelineError):
        return ""


class Checks:
    def __init__(self, manifest: OpenManifest) -> None:
        self._manifest = manifest
        self.versions: dict[Path, str] = {}  # of the files that have been examined
        self._lengths: dict[Path, Length | str] = {}  # or why the file cannot be read
        self._problems: dict[str, tuple[Row, str, str | None]] = {}

    def examine(self, path: Path) -> None:
        """Measure a file, unless it has not changed since the last time."""
        if (version := file_version(path)) != self.versions.get(path):
            try:
                self._lengths[path] = probe(path) if version else "the video is missing"
            except (OSError, ValueError, PipelineError) as error:
                self._lengths[path] = getattr(error, "strerror", None) or str(error)
            self.versions[path] = version

    def problem(self, key: str, row: Row) -> str | None:
        """Why a row cannot be used. Until its file is examined, only its cells are judged."""
        if row.fault or (version := self.versions.get(row.path)) is None:
            return row.fault and row.explain(row.fault)
        if self._problems.get(key, ())[:2] != (row, version):
            try:
                CYCLE.check(self.placed(row))
                self._problems[key] = row, version, None
            except PipelineError as error:
                self._problems[key] = row, version, row.explain(error)
        return self._problems[key][2]

    def placed(self, row: Row, length: Length | None = None) -> Video:
        """Convert the row's positions to frames of its file, which must have been examined."""
        if isinstance(measured := length or self._lengths[row.path], str):
            raise PipelineError(measured)
        return resolve(row, self._manifest.dataset, "", timeline_of(row, measured))[0]
