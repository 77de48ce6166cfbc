"""The study of docs/results.md: its split, its labels and its projects."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from support import DATASETS, ask, needs_shared

from benchmarks import real_video
from data.sources.positions import Seconds
from data.sources.reading import read_source
from data.sources.rows import Row
from recipes.datasets import WILD, Clip, real_clips


@pytest.mark.parametrize("project", sorted(real_video.PROJECTS.iterdir()), ids=lambda p: p.stem)
def test_every_setting_of_a_project_is_valid(project):
    assert any(stage["name"].startswith("train:") for stage in ask("status", project)["stages"])


@needs_shared
def test_no_group_is_on_both_sides_and_no_test_clip_of_wild_is_trained_on():
    training, test = real_video.split_clips(real_clips(DATASETS))
    assert len(training) > max(real_video.SIZES) and {c.row.split for c in training} == {"train"}
    ucf_groups = {c.row.path.stem.lower()[:-4] for c in test if c.row.path.stem.startswith("v_")}
    assert "v_bodyweightsquats_g01" in ucf_groups
    assert ucf_groups.isdisjoint(clip.row.group.lower() for clip in training)


def test_the_counter_s_cycles_are_used_only_where_its_count_is_the_label(here):
    clip = Clip(WILD, Row("wild/arm-raise-001.mp4", here / "a.mp4", count=2))  # 0.4-3.4:2
    spans = [SimpleNamespace(start=0.5, end=2), SimpleNamespace(start=2, end=3.5)]
    rows = [
        real_video.training_row(clip, SimpleNamespace(count=n, repetitions=spans[:n]))
        for n in (2, 1)
    ]
    real_video.write_manifests(here, {"m": rows})
    agreed, other = read_source(Path("m.csv")).rows
    assert agreed.cycles == ((Seconds(0.5), Seconds(2)), (Seconds(2), Seconds(3.5)))
    assert (other.count, other.cycles, other.first_cycle) == (2, (), (Seconds(0.4), Seconds(1.9)))
