"""A study's table, and the agreement of its counts with the labels."""

import csv
import datetime
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from support import ask, invoke

import pipeline
from data.errors import PipelineError
from data.prediction import Prediction, Predictions
from data.sets import SetSpans, subject_of
from data.sources.reading import read_source
from data.sources.rows import Row
from workflows.outputs import repetition_table, summary
from workflows.outputs.agreement import agreement_of, intraclass_correlation
from workflows.outputs.text import measures_line, predictions_text

MANIFEST = [
    ["video", "Subject", "visit", "change", "note", "group", "count", "draft", "fps"],
    ["six.npy", "007", "1", "-3", "=1+1", "Ann", "7", "", "30"],
    ["gone.npy", "8", "2", "2.5", "Zoë, late", "Bo", "4", "", "30"],
    ["still.npy", "9", "2", "", "", "", "0", "", "30"],
    ["nine.npy", "10", "3", "0", "", "Bo", "2", "yes", "30"],
]


@pytest.fixture
def study(here):
    for name, cycles in {"six": 6, "nine": 9, "still": 0}.items():
        phases = np.linspace(0, 2 * np.pi * cycles, 270)
        np.save(name, 2 + np.stack([np.cos(phases), np.sin(phases)], axis=1))
    with Path("m.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(MANIFEST)


def columns(name):
    if name.endswith(".xlsx"):
        rows = openpyxl.load_workbook(name, data_only=True).active.values
    else:
        rows = csv.reader(Path(name).read_text(encoding="utf-8-sig").splitlines())
    return {header: cells for header, *cells in zip(*rows, strict=True)}


def test_every_recording_has_a_row_with_the_users_columns(study):
    result = ask("predict", "m.csv", "--summary", "s.csv", status=1)
    table = columns("s.csv")
    assert table["video"] == ["six.npy", "gone.npy", "still.npy", "nine.npy"]
    assert table["Subject (source)"] == ["007", "8", "9", "10"]
    assert table["change"] == ["-3", "2.5", "", "0"] and table["group"] == ["Ann", "Bo", "", "Bo"]
    assert table["note"][:2] == ["'=1+1", "Zoë, late"]
    assert table["count"] == ["6", "", "0", "9"] and table["labelled"] == ["7", "4", "0", ""]
    assert table["difference"] == ["-1", "", "0", ""]
    assert [bool(error) for error in table["error"]] == [False, True, False, False]
    assert float(table["tempo (per minute)"][0]) == pytest.approx(40, rel=0.05)
    assert float(table["mean_duration (s)"][3]) == pytest.approx(1, rel=0.1)
    [measured] = result["predictions"][0]["sets"]
    assert float(table["duration_cv (fraction)"][0]) == measured["duration_cv"]
    assert all(row.draft or row.count is None for row in read_source("s.csv").rows)

    assert [one["labelled"] for one in result["predictions"]] == [7, 0, None]
    assert result["agreement"] == {
        "videos": 2,
        "bias": -0.5,
        "limits": pytest.approx([-0.5 - 1.96 * 0.5**0.5, -0.5 + 1.96 * 0.5**0.5], abs=1e-5),
        "icc": pytest.approx(42 / 42.5, abs=1e-5),
        "mean_absolute_error": 0.5,
        "exact": 0.5,
        "within_one": 1,
    }
    text = invoke("predict", "m.csv", status=1).stdout
    assert "; labelled 7" in text and "Bias: -0.50" in text
    assert ask("predict", "six.npy", "--fps", 30)["agreement"] is None


def test_a_store_gives_its_groups_and_counts(study):
    invoke("store", "import", "m.csv", "--store", "s.zarr", "--plan", "dense", status=1)
    assert pipeline.predict(store="s.zarr", summary="s.csv").agreement.videos == 2
    table = columns("s.csv")
    assert ("six.npy", "Ann", "7") in zip(
        table["video"], table["group"], table["labelled"], strict=True
    )


def test_a_workbook_keeps_text_numbers_and_dates(study):
    book = openpyxl.Workbook()
    for row, day in zip(MANIFEST, ["day", *[datetime.date(2024, 3, 1)] * 4], strict=True):
        book.active.append([*row, day])
    book.active["E2"].data_type = "s"
    book.save("m.xlsx")
    pipeline.predict("m.xlsx", summary="s.xlsx")
    table = columns("s.xlsx")
    assert table["Subject (source)"] == ["007", "8", "9", "10"] and table["note"][0] == "=1+1"
    assert table["change"] == [-3, 2.5, None, 0] and table["count"] == [6, None, 0, 9]
    assert table["day"] == ["2024-03-01"] * 4


@pytest.mark.parametrize("name", ["s.csv", "s.xlsx"])
def test_only_an_unchanged_summary_is_replaced(name, study, monkeypatch):
    def refused(sources, target, option="summary"):
        before = Path(target).read_bytes()
        with pytest.raises(PipelineError, match="left as it is"):
            pipeline.predict(sources, **{option: target})
        return Path(target).read_bytes() == before

    pipeline.predict("mistyped.csv", summary=name)
    assert columns(name)["error"] == ["no such file or folder. Check the path."]
    pipeline.predict("m.csv", summary=name, manifest=f"drafts-{name}", csv=f"each-{name}")
    monkeypatch.setattr(summary, "_COLUMNS", ("new", *summary._COLUMNS))
    pipeline.predict("m.csv", summary=name)
    pipeline.predict("mistyped.csv", summary=name)
    assert len(columns(name)["new"]) == 4
    assert all(refused("m.csv", other) for other in ("m.csv", f"drafts-{name}", f"each-{name}"))
    assert refused(["m.csv", f"./{name}"], name) and refused("m.csv", name, "manifest")
    assert refused(f"each-{name}", f"each-{name}", "csv")

    for path in Path().glob("*.npy"):
        path.unlink()
    pipeline.predict("m.csv", summary=name)
    assert all("missing" in error for error in columns(name)["error"])
    if name.endswith(".csv"):
        Path(name).write_bytes(Path(name).read_bytes().replace(b"Ann", b"Anne"))
    else:
        openpyxl.load_workbook(name).save(name)
    assert refused("m.csv", name)


def test_subjects_have_rows_and_sets_have_names(here):
    spans = np.arange(8.0)[:, None] + [0, 1]
    sets = [SetSpans(spans[:2], "a", "squat"), SetSpans(spans[3:] * 2, "b", "star jump")]
    right = replace(subject_of(sets), region=(50, 0, 50, 90))
    left = replace(subject_of(sets[:1]), region=(0, 0, 50, 90), doubt="faint")
    result = Predictions([Prediction.of([right, left], id="a", span=(0, 16), labelled=7)], [])
    summary.write_summary(Path("s.xlsx"), [Row("a", Path("a"))], result)
    table = columns("s.xlsx")
    expected = {"subject": [1, 2], "place": ["right", "left"], "doubt": [None, "faint"]}
    expected |= {"count": [7, 2], "labelled": [7, None], "mean_duration (s)": [2, 1]}
    expected |= {"set_names": ["squat, star jump", "squat"], "measured_set": [2, 1]}
    assert {header: table[header] for header in expected} == expected
    repetition_table.write_csv(Path("each.csv"), result.predictions)
    assert columns("each.csv")["name"] == ["squat"] * 2 + ["star jump"] * 5 + ["squat"] * 2
    assert predictions_text(result).count("Set 1, squat") == 2


def test_a_workbook_shows_a_long_name_whole(here):
    name = "recordings/P01 second visit, left leg.mp4"
    result = Predictions([Prediction.of([subject_of([])], id=name, span=(0, 1))], [])
    summary.write_summary(Path("s.xlsx"), [Row(name, Path(name))], result)
    assert openpyxl.load_workbook("s.xlsx").active.column_dimensions["A"].width > len(name)


@pytest.mark.parametrize(
    ("size", "duration", "said"),
    [
        (1.86, 0.8, "got 186% larger and took 80% more time."),
        (0.05, -0.2, "kept their size but took 20% less time."),
        (0, 0, "kept their size and speed."),
    ],
)
def test_each_trend_has_its_own_verb(size, duration, said):
    [one] = subject_of([SetSpans(np.arange(3.0)[:, None] + [0, 1])]).sets
    one = replace(one, range_trend=size, duration_trend=duration, duration_cv=0, mean_rate=60)
    assert f"the repetitions {said}" in measures_line(one)[0]


def test_the_icc_of_shrout_and_fleisss_example():
    """Their Table 2, for which their Table 4 gives ICC(2,1) as 0.29."""
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert round(intraclass_correlation(np.array(ratings, float)), 2) == 0.29


def test_what_is_undefined_is_null():
    one, equal = agreement_of([(5, 4)]), agreement_of([(5, 5)] * 3)
    assert (one.bias, one.limits, one.icc) == (1, None, None)
    assert (equal.limits, equal.icc, equal.exact) == ((0, 0), None, 1)
    assert agreement_of([(3, 4), (4, 3)]).icc is None and agreement_of([]) is None
    assert agreement_of([(3, 3), (9, 9)]).icc == 1 and agreement_of([(3, 5), (3, 5)]).icc == 0
