"""The log of a review's edits: a file beside the manifest, with one JSON object on each line."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from data.records import Crop
from data.sources.writing import LabelText
from data.support import files


class Edit(msgspec.Struct, omit_defaults=True):
    """One change to a row: to its labels, to whether it is set aside, or a further subject."""

    key: str
    video: str
    before: LabelText = {}
    after: LabelText = {}
    set_aside: bool | None = None
    subject: Crop | None = None  # the region of a further subject, which this key now names
    time: str = msgspec.field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")


class EditLog:
    def __init__(self, manifest: Path) -> None:
        self.path = manifest.resolve().with_name(f"{manifest.resolve().name}.edits.jsonl")
        # Each row's labels before and after each edit.
        self.versions: dict[str, list[LabelText]] = {}
        self.latest: dict[str, LabelText] = {}  # by row, the edited labels as last saved
        self.set_aside: set[str] = set()
        self.subjects: dict[str, Crop] = {}
        content = self.path.read_bytes() if self.path.exists() else b""
        self._size, self._ends_whole = len(content), content[-1:] in (b"", b"\n")
        for line in content.splitlines():
            with suppress(msgspec.DecodeError, UnicodeError):  # A crash may cut a line short.
                self._note(msgspec.json.decode(line, type=Edit))

    def is_current(self) -> bool:
        return self._size == (self.path.stat().st_size if self.path.exists() else 0)

    def append(self, edits: list[Edit]) -> None:
        lines = (b"" if self._ends_whole else b"\n") + msgspec.json.Encoder().encode_lines(edits)
        with self.path.open("ab") as stream:
            stream.write(lines)
        files.sync(self.path)
        files.sync(self.path.parent)
        self._size, self._ends_whole = self._size + len(lines), True
        for edit in edits:
            self._note(edit)

    def base_of(self, key: str, saved: LabelText) -> LabelText:
        """The base for a merge: those of a row's `saved` labels that match a logged version."""
        earlier = (text for text in self.versions[key] if text.items() <= saved.items())
        return {name: value for text in earlier for name, value in text.items()}

    def _note(self, edit: Edit) -> None:
        if edit.after:
            self.versions.setdefault(edit.key, []).extend((edit.before, edit.after))
            self.latest.setdefault(edit.key, {}).update(edit.after)
        if edit.set_aside is not None:
            (self.set_aside.add if edit.set_aside else self.set_aside.discard)(edit.key)
        if edit.subject:
            self.subjects[edit.key] = edit.subject
