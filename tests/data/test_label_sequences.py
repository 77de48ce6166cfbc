"""Random sequences of commands, against a small model of the rules in docs/labels.md."""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from data import open_store
from data.errors import PipelineError
from data.importing import import_features
from data.labels.editing import store_labels
from data.transfer import copy_store, merge_stores
from data.upkeep import clean_store
from data.views import DENSE

NAMES = st.sampled_from([0, 1, 2])
COUNTS = st.sampled_from([None, 1, 2])
# A file's number, with which of two takes it holds and its count.
ROWS = st.dictionaries(NAMES, st.tuples(st.sampled_from([0, 0, 0, 1]), COUNTS), min_size=1)
SOURCES = st.sampled_from(["ann", "bo"])
STORES = st.sampled_from(["main", "main", "side"])


@dataclass
class Row:
    take: int
    listers: set
    count: int | None = None
    givers: list = field(default_factory=list)  # The first owns the count.


def after_stating(old, source, take, count, has_column):
    """The row once a source has listed it, or None if that is refused."""
    is_foreign = old and old.givers and old.givers[0] != source
    if old and old.take != take:
        if source not in old.listers or is_foreign:
            return None
        old = None
    row = Row(take, old.listers | {source}, old.count, old.givers) if old else Row(take, {source})
    if count is None:
        if row.givers == [source] and not has_column:
            return None
        return without_count_of(row, source)
    if count == row.count:
        return Row(take, row.listers, count, list(dict.fromkeys([*row.givers, source])))
    return None if old and is_foreign else Row(take, row.listers, count, [source])


def without_count_of(row, source):
    givers = [giver for giver in row.givers if giver != source]
    return Row(row.take, row.listers, row.count if givers else None, givers)


class Commands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.rows = {"main": {}, "side": {}}
        self.shown = {}  # What each store should show: (take, count) by file.
        self.edited = set()  # in the copy

    def teardown(self):
        shutil.rmtree(self.folder)

    def store(self, name):
        return self.folder / f"{name}.zarr"

    def write(self, path, header, rows):
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join([header, *rows]).replace("None", ""))
        return path

    @rule(
        store=STORES,
        source=SOURCES,
        rows=ROWS,
        has_column=st.sampled_from([True, True, False]),
        option=st.sampled_from([None, None, None, "replace", "prune"]),
    )
    def import_(self, store, source, rows, has_column, option):
        lines = [f"{n}.npy,{c}" if has_column else f"{n}.npy" for n, (_, c) in rows.items()]
        header = "video,count" if has_column else "video"
        manifest = self.write(self.folder / source / "labels.csv", header, lines)
        model, refused = self.rows[store], set()
        for name, (take, count) in rows.items():
            np.save(manifest.with_name(f"{name}.npy"), np.tile([name, take], (20, 1)))
            old = None if option else model.get(name)
            if row := after_stating(old, source, take, count if has_column else None, has_column):
                model[name] = row
            else:
                refused.add(f"{name}.npy")
        for name in model.keys() - rows.keys():
            model[name] = without_count_of(model[name], source)
            model[name].listers = model[name].listers - {source}
            if option == "prune" or not model[name].listers:
                del model[name]
        before = self.shown.get(store, {})
        after = self.shown[store] = {name: (row.take, row.count) for name, row in model.items()}

        options = {option: True} if option else {}
        result = import_features(manifest, self.store(store), 10, ["dense"], **options)
        assert {problem.id for problem in result.failed} == refused
        assert result.labels.added == len(after.keys() - before.keys())
        assert result.labels.dropped == len(before.keys() - after.keys())
        assert result.labels.changed == sum(before.get(n, row) != row for n, row in after.items())

    @precondition(lambda self: self.shown.get("copy"))
    @rule(place=st.integers(0, 2), count=COUNTS, delete=st.booleans())
    def edit_the_copy(self, place, count, delete):
        shown = self.shown["copy"]
        name = sorted(shown)[place % len(shown)]
        if delete and len(shown) > 1:
            del shown[name]
            self.edited.add(name)
        elif shown[name][1] != count:
            shown[name] = shown[name][0], count
            self.edited.add(name)
        lines = [f"{name}.npy,{count}" for name, (_, count) in shown.items()]
        fixes = self.write(self.folder / "fixes.csv", "video,count", lines)
        assert not store_labels(self.store("copy"), source=fixes, prune=True).failed

    @precondition(lambda self: "main" in self.shown)
    @rule(option=st.sampled_from([None, "force", "keep_own"]))
    def copy(self, option):
        origin, copy = self.shown["main"], self.shown.get("copy", {})
        own = {name for name in self.edited if origin.get(name) != copy.get(name)}
        if own and not option:
            with pytest.raises(PipelineError, match="of its own"):
                copy_store(self.store("main"), self.store("copy"))
            return
        copy_store(self.store("main"), self.store("copy"), **({option: True} if option else {}))
        self.edited = own if option == "keep_own" else set()
        rows = origin | {name: copy.get(name) for name in self.edited}
        self.shown["copy"] = {name: row for name, row in rows.items() if row}

    @precondition(lambda self: {"main", "side"} <= self.shown.keys())
    @rule()
    def merge(self):
        main, side = self.shown["main"], self.shown["side"]
        stores = [self.store("main"), self.store("side")], self.store("merged")
        if main | side == side | main:
            merge_stores(*stores)
            self.shown["merged"] = main | side
        else:
            with pytest.raises(PipelineError, match="disagree"):
                merge_stores(*stores)

    @precondition(lambda self: self.shown)
    @rule()
    def clean(self):
        for name, shown in self.shown.items():
            clean_store(self.store(name))
            assert len(open_store(self.store(name)).keys(DENSE)) == len(shown)

    @invariant()
    def each_label_lies_on_its_own_features(self):
        for name, shown in self.shown.items():
            store = open_store(self.store(name))
            found = {
                video.id: (*store.read(video, DENSE).features[0, 0, 0], video.labels.count)
                for video in store.videos()
            }
            assert found == {f"{file}.npy": (file, *row) for file, row in shown.items()}


@pytest.fixture(autouse=True)
def quick_writes():
    with mock.patch("os.fsync"), mock.patch("time.sleep"):
        yield


TestCommands = Commands.TestCase
TestCommands.settings = settings(max_examples=30, stateful_step_count=20)
