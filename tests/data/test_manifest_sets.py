"""The manifest's `sets` column."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.errors import VideoError
from data.records import LabelledSet
from data.sources.placement import resolve
from data.sources.positions import Seconds, format_sets, parse_sets
from data.sources.reading import read_source
from data.timeline import Timeline


def labels_of(sets, cycles="0-60 60-119 119-210", start=""):
    Path("m.csv").write_text(f'video,cycles,sets,start\na.mp4,{cycles},"{sets}",{start}\n')
    dataset = read_source("m.csv")
    assert "sets" in dataset.fields
    return resolve(dataset.rows[0], dataset, "", Timeline.constant(300, 10))[0].labels


@pytest.mark.parametrize(
    "text",
    [
        "0-119 squat; 119-210 star jump",
        "119-210 star jump;0-119   squat;",
        "0s-11.9s squat\n0:11.9 \u2013 0:21: star jump",
        "[0-119 squat; 119-210 star jump]",
        "[0-119] [squat]; [119-210] [star%20jump]",
    ],
)
def test_sets_are_read_however_they_are_typed(text, here):
    assert labels_of(text).sets == (
        LabelledSet(0, 119, "squat"),
        LabelledSet(119, 210, "star jump"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0-130; 119-210", "sets 0-130 and 119-210 overlap"),
        ("0-119", "cycle 119-210 lies in no set"),
        ("0-301", "outside frames 0-300"),
        ("210-0", "reversed"),
        ("0-210; 250-250", "empty"),
        ("3", "rename the column"),
        ("0-119 squat, 119-210 jump", "semicolon between sets"),
        ("0-119 119-210", "semicolon between sets"),
    ],
)
def test_faulty_sets_fail_their_row(text, message, here):
    with pytest.raises(VideoError, match=message):
        labels_of(text)


def test_sets_lie_in_the_segment_and_in_frames_of_the_whole_file(here):
    assert labels_of("100-200", "120-180", start=100).sets == (LabelledSet(100, 200),)
    with pytest.raises(VideoError, match="outside frames 100-300"):
        labels_of("0-200", "120-180", start=100)


NAMES = st.none() | st.text(min_size=1, max_size=8) | st.text("sS 1-;:,[]%\n", min_size=1)
FRAMES, TIMES = st.integers(0, 999), st.integers(0, 999).map(lambda n: Seconds(n / 4))


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.tuples(FRAMES, FRAMES, NAMES) | st.tuples(TIMES, TIMES, NAMES), max_size=3))
def test_any_name_survives_a_round_trip(sets):
    assert parse_sets(format_sets(sets)) == tuple(sets)
