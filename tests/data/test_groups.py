"""One person's name, typed in two ways, is one group."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from support import record

from data.checking import check_dataset
from data.records import group_key
from data.sources.reading import read_source
from heads.inputs.splits import groups_by_content

ALIKE = [
    ("Ann", "ann"),
    ("Ann Lee", "ann  lee"),
    ("Ann\u00a0Lee", "AnnLee"),
    ("Zo\u00eb", "ZOE\u0308"),
    ("Stra\u00dfe", "STRASSE"),
    ("\uff30\uff11", "p 1"),
    ("Ann\u200b", "Ann"),
]


@pytest.mark.parametrize(("one", "other"), ALIKE)
def test_a_group_cannot_be_in_two_splits_under_two_spellings(one, other, here):
    text = f"video,split,group\na.mp4,train,{one}\nb.mp4,test,{other}\n"
    Path("m.csv").write_text(text, encoding="utf-8")
    checked = check_dataset(read_source("m.csv"), probe=None, skip_missing=True)
    assert not checked.usable
    assert ["more than one split" in problem.reason for problem in checked.problems] == [True] * 2


@pytest.mark.parametrize(("one", "other"), ALIKE)
def test_stored_spellings_are_held_out_together(one, other):
    groups = {"a": one, "b": other, "c": "Bo"}
    videos = [replace(record(name, group=group), content=name) for name, group in groups.items()]
    assert groups_by_content(videos) == {"a": min(one, other), "b": min(one, other), "c": "Bo"}


def test_different_names_stay_apart():
    names = ["1 11", "11 1", "111", "1-11", "11-1", "Zoe", "Zo\u00eb", "Ann", "Anna"]
    assert len({*map(group_key, names)}) == len(names)
