import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import record

from data.errors import VideoError
from data.timeline import Timeline
from data.views import CYCLE, DENSE, DENSE_RATE, VIEWS


@st.composite
def videos(draw):
    length = draw(st.integers(1, 2000))
    start = draw(st.integers(0, length - 1))
    end = draw(st.integers(start + 1, length))
    first = draw(st.integers(start, end - 1))
    video = record("a", length, first_cycle=(first, draw(st.integers(first + 1, end))))
    timeline = Timeline.constant(length, draw(st.sampled_from([5, 15, 23.976, 30, 240])))
    return msgspec.structs.replace(video, start=start, end=end, timeline=timeline)


@given(videos(), st.sampled_from(list(VIEWS)))
def test_tokens_tile_the_segment_and_see_only_its_frames(video, view):
    made = VIEWS[view].cut(video)
    assert len(made.edges) == len(made.frames) + 1
    assert (made.edges[0], made.edges[-1]) == (video.start, video.end)
    assert (np.diff(made.edges) >= 0).all() and (np.diff(made.clips) >= 0).all()
    assert video.start <= made.clips.min() and made.clips.max() < video.end


@given(videos(), st.sampled_from([1, 4, 8]))
def test_uniform_windows_are_the_stated_samples(video, size):
    n = video.n_frames
    samples = [video.start + (i * n // 64 if n >= 64 else min(i, n - 1)) for i in range(64)]
    starts = {1: range(64), 4: range(-1, 62, 2), 8: range(-2, 59, 4)}[size]
    expected = [[samples[min(max(i, 0), 63)] for i in range(s, s + size)] for s in starts]
    assert VIEWS[f"uniform{size}"].cut(video).clips.tolist() == expected


@given(videos())
def test_the_first_cycle_owns_exactly_four_tokens(video):
    made = CYCLE.cut(video)
    first, last = video.labels.first_cycle
    edges = made.edges[made.first_token : made.first_token + 5]
    np.testing.assert_allclose(edges[1:], np.linspace(first, last, 5)[1:])
    assert first - (last - first) / 4 < edges[0] <= first


@given(videos())
def test_dense_tokens_follow_time_and_not_frames(video):
    expected = video.duration * min(DENSE_RATE, video.fps)
    assert abs(len(DENSE.cut(video).frames) - expected) <= 1


def test_a_tiny_first_cycle_is_refused_before_it_is_cut():
    with pytest.raises(VideoError, match="16000000 tokens"):
        CYCLE.cut(record("a", 4_000_000, first_cycle=(0, 1)))


def test_only_the_cycle_view_depends_on_labels():
    one, other = record("a", count=3, first_cycle=(0, 9)), record("a", count=4, first_cycle=(0, 8))
    assert [v for v in VIEWS if VIEWS[v].key(one) != VIEWS[v].key(other)] == ["cycle"]


@given(st.lists(st.sampled_from([1 / 60, 1 / 30, 0.5]), min_size=1, max_size=200))
def test_a_timeline_keeps_every_timestamp(steps):
    times = np.cumsum([0, *steps])
    np.testing.assert_allclose(
        Timeline.from_times(times).time_of(range(len(times))), times, atol=0.002
    )
