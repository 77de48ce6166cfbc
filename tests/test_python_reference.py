"""docs/python.md names every public function, parameter and field."""

import dataclasses
import inspect
import pkgutil
import re
import typing

import pytest
from support import ROOT

import pipeline
from data.records import Labels, Video
from data.store.store import Store
from workflows.inputs import CountOptions
from workflows.outputs.files import Outputs
from workflows.streaming import events
from workflows.streaming.stream import Stream

PAGE = (ROOT / "docs/python.md").read_text(encoding="utf-8")
CALLS = dict(re.findall(r"`(\w+(?:\.\w+)+)\((.*?)\)`", PAGE))
CLASSES = {"Counter": pipeline.Counter, "Stream": Stream, "Store": Store}
INTERNAL_PARAMETERS = {
    "after_epoch",
    "by_project",
    "frames_of",
    "names_store",
    "propose",
    "suffixes",
}
INTERNAL_METHODS = {"count_inputs", "namer"}
INTERNAL_FIELDS = {"deferred", "observations", "others", "unmarked"}
# These are described where their parent is, or on the page of their command.
DESCRIBED_ELSEWHERE = {
    *("Constant", "Dataset", "FeatureSpec", "LabelledSet", "LeftOut", "Listed", "Needs"),
    *("RevisionSummary", "Rule", "SplitInfo", "Timeline", "ViewInfo"),
}


def resolve(name):
    owner, attribute = name.split(".", 1)
    return getattr(CLASSES[owner], attribute) if owner in CLASSES else pkgutil.resolve_name(name)


def fields_of(kind):
    if dataclasses.is_dataclass(kind):
        names = {field.name for field in dataclasses.fields(kind)}
        return names.union(getattr(kind, "_PROPERTIES", ())) - INTERNAL_FIELDS
    return set(getattr(kind, "__struct_fields__", ())) - INTERNAL_FIELDS


def records_in(kind):
    """Yield the records that a type holds, at any depth."""
    if not fields_of(kind):
        for argument in typing.get_args(kind):
            yield from records_in(argument)
    elif kind.__name__ not in DESCRIBED_ELSEWHERE:
        yield kind
        for name, field in typing.get_type_hints(kind).items():
            if name in fields_of(kind):
                yield from records_in(field)


def words_about(name):
    """The words in backticks in the section or the table row that `name` heads."""
    section = rf"^#+ `?{name}`?\n(.*?)(?=^#)"
    found = re.search(section, PAGE, re.S | re.M) or re.search(rf"^\| `{name}` (.*)", PAGE, re.M)
    assert found, f"{name} has no section and no row"
    return set(re.findall(r"`(\w+)[`(]", found[1]))


def test_every_public_name_is_listed():
    assert [name for name in pipeline._PUBLIC if f"`pipeline.{name}" not in PAGE] == []
    methods = {name for name in vars(pipeline.Counter) if name[0] != "_"} - INTERNAL_METHODS
    assert {f"Counter.{name}" for name in methods} <= CALLS.keys()
    for module in ("data.upkeep", "data.transfer"):
        for name, function in inspect.getmembers(resolve(module), inspect.isfunction):
            assert name[0] == "_" or function.__module__ != module or f"{module}.{name}" in CALLS


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_shown_with_its_parameters(name):
    parameters = inspect.signature(resolve(name)).parameters
    expected = [one for one in parameters if one not in {"self", *INTERNAL_PARAMETERS}]
    assert re.findall(r"\w+", CALLS[name]) == expected


def test_every_option_of_a_count_is_listed():
    assert words_about("Options") >= fields_of(CountOptions) | set(Outputs.OPTIONS)


def test_every_field_of_a_result_is_listed():
    returned = [inspect.signature(resolve(name)).return_annotation for name in CALLS]
    records = {one for kind in [*returned, events.Event, Video, Labels] for one in records_in(kind)}
    assert {"Repetition", "GapEvent", "VideoScore", "StageState"} <= {r.__name__ for r in records}
    # A record need not repeat the fields of another that its description points to.
    shared = {"Prediction": "Subject", "RepetitionEvent": "Repetition", "SetEvent": "Set"}
    missing = {}
    for record in records:
        name = record.__name__
        listed = words_about(name) | words_about(shared.get(name, name))
        listed |= {"event", "count", "at"} if name.endswith("Event") else set()
        if absent := fields_of(record) - listed:
            missing[name] = absent
    assert missing == {}
