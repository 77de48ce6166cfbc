"""What a study needs: folds, localisation, and paired differences."""

import csv
import io
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from head_helpers import make_store, make_video, make_videos, relabel
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats
from scipy.optimize import linear_sum_assignment
from support import DATASETS, ask, invoke, needs_shared
from torch import nn, tensor

from data.errors import PipelineError
from data.sources.content import content_hash
from heads import catalog
from heads.base import Count, Head
from heads.evaluation import builtin, compare, evaluate
from heads.evaluation.localisation import localise, match
from heads.evaluation.metrics import paired_difference
from heads.request import TrainRequest
from heads.runs.run import open_run
from heads.training import train
from heads.training.checkpoint import Checkpoint
from workflows.project.freshness import run_freshness

STORE, RUN = Path("features.zarr"), Path("runs/tally")
VIDEOS = [
    replace(video, labels=replace(video.labels, group=f"person {number // 2}"))
    for number, video in enumerate(make_videos(train=14, test=4))
]
NUMBER = {video.content: number for number, video in enumerate(VIDEOS)}


class Tally(Head):
    """It notes each video that training shows it, and counts 99 for those, else how many it saw."""

    def __init__(self, settings, channels, grid):
        super().__init__(settings, channels, grid)
        self.idle = nn.Parameter(tensor(1.0))
        self.register_buffer("met", tensor([False] * (len(VIDEOS) + 1)))

    def loss(self, samples, rng):
        self.met[[NUMBER[sample.content] for sample in samples]] = True
        return self.idle.abs()

    def count(self, sample):
        answer = 99 if self.met[NUMBER.get(sample.content, -1)] else self.met.sum().item()
        return Count(np.array([float(answer)]), sample.edges[[0, -1]])


@pytest.fixture
def tally(here, monkeypatch):
    spec = catalog.HeadSpec("fca", f"{__name__}:Tally", "heads.settings:Settings")
    monkeypatch.setitem(catalog.HEADS, "tally", spec)
    make_store(STORE, VIDEOS, ["fca"])
    return TrainRequest(str(STORE), "tally", RUN, settings={"epochs": 2, "folds": 3})


def test_each_video_is_scored_by_the_fold_that_saw_nothing_of_its_group(tally, monkeypatch):
    count, shown = Tally.count, {}

    def noting(self, sample):
        shown.setdefault(self, set()).add(NUMBER[sample.content])
        return count(self, sample)

    with monkeypatch.context() as patch:
        patch.setattr(Tally, "count", noting)
        assert "3 folds" in invoke("train", "--head", "tally", "--epochs", 2, "--folds", 3).stdout
    result = ask("evaluate")
    rows = {row["id"]: row for row in result["predictions"]}
    assert (len(rows), result["seen"], result["split"]) == (18, 0, "all")
    for fold, (head, choosers) in enumerate(list(shown.items())[:3], start=1):
        scored = [n for n, video in enumerate(VIDEOS) if rows[video.id]["fold"] == fold]
        trained = choosers | set(head.met.nonzero().flatten().tolist())
        assert len(scored) == 6 and len(trained) == 12 and choosers
        assert {n // 2 for n in scored}.isdisjoint(n // 2 for n in trained)
        assert {rows[VIDEOS[n].id]["count"] for n in scored} == {12 - len(choosers)}
    assert "By fold" in Path(ask("report")["report"]).read_text()

    # Elsewhere, a known file or group keeps its fold. The weights trained on all count the rest.
    sibling, stranger = (make_video(number, None) for number in (50, 51))
    sibling = replace(sibling, labels=replace(sibling.labels, group="person 0"))
    make_store(Path("other.zarr"), [replace(VIDEOS[0], id="copy"), sibling, stranger], ["fca"])
    own = rows[VIDEOS[0].id]
    found = {row.id: (row.fold, row.count) for row in evaluate(RUN, "other.zarr").predictions}
    assert found.pop(stranger.id) == (None, 16)
    assert set(found.values()) == {(own["fold"], own["count"])}

    # Two groups that turn out to be one have trained every fold.
    other = next(video for video in VIDEOS if rows[video.id]["fold"] != own["fold"])
    relabel(STORE, other.id, group="person 0")
    assert {one.id for one in evaluate(RUN).left_out} == {VIDEOS[0].id, VIDEOS[1].id, other.id}
    assert run_freshness(tally).state == "stale"


def test_folds_resume_are_replaced_whole_and_notice_damage(tally, monkeypatch):
    save, saved = Checkpoint.save, []

    def save_and_stop_once(self, path):
        save(self, path)
        saved.append(path)
        if len(saved) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(tally)
    assert len(train(tally).folds) == 3 and len(saved) == 8  # No epoch was done twice.
    assert train(tally).state == "up to date"
    (RUN / "fold-2.safetensors").write_bytes(b"")
    assert "fold-2" in run_freshness(tally).reason
    with pytest.raises(PipelineError, match=r"fold-2\.safetensors is damaged"):
        evaluate(RUN)
    invoke("train", "--head", "tally", "--epochs", 1, "--folds", 2, "--force")
    assert len(list(RUN.glob("fold-*"))) == len(open_run(RUN).record.folds) == 2

    assert "in 9 groups" in invoke("train", "--head", "tally", "--folds", 10, status=1).output
    assert "2 or more" in invoke("train", "--folds", 1, status=2).output
    record = json.loads((RUN / "run.json").read_text())
    (RUN / "run.json").write_text(json.dumps(record | {"folds": record["folds"][:1]}))
    with pytest.raises(PipelineError, match="damaged"):
        evaluate(RUN)


def test_folds_of_dense_keep_their_starting_weights_and_show_builtin(here, monkeypatch):
    videos = make_videos(unsplit=4)[2:]
    make_store(STORE, videos, ["dense", "fca"])
    options = "--head", "dense", "--epochs", 1, "--set", "lr=0.05", "--folds", 2
    assert "kept the starting weights, the starting weights" in invoke("train", *options).stdout
    table = compare(["builtin", "runs"])
    shipped, run = table.rows
    assert (run.builtin.mae, run.builtin.videos, run.folds) == (shipped.mae.mean, 2, 2)
    assert (run.difference.mae, run.f1, run.is_held_out) == (0, shipped.f1, True)

    monkeypatch.setattr(builtin, "BUILTIN_VIDEOS", here / "seen.txt")
    builtin.list_videos(here / "seen.txt", [videos[0].content])
    text = invoke("compare", "builtin", "runs").stdout
    assert text.count("(not held out)") == 2 and "builtin was trained on 1 of" in text
    assert "rule" not in text.splitlines()[0]

    invoke("train", "--head", "fca", "--epochs", 1, "--folds", 2, "--out", "other")
    text = invoke("evaluate", "other").stdout
    assert text.startswith("other on features.zarr,") and "builtin (not held out)" in text
    row = invoke("compare", "other").stdout.splitlines()[-1]
    assert row.endswith("(not held out)") and "trained on" not in text + row


@needs_shared
def test_builtin_knows_the_videos_that_it_was_trained_on():
    clips = [next((DATASETS / name).rglob("*.mp4")) for name in ("quva", "repcount")]
    listed = builtin.BUILTIN_VIDEOS.read_text().split()
    assert all(content_hash(clip).startswith(tuple(listed)) for clip in clips)


def test_a_project_saves_its_tables_with_builtin_on_the_runs_own_videos(tally):
    videos = make_videos(unsplit=5)
    make_store(Path("few.zarr"), videos, ["fca", "dense"])
    Path("pipeline.yaml").write_text(
        "datasets: {features: {}, few: {}}\n"
        "runs:\n"
        "  a: {dataset: features, head: tally, folds: 2, settings: {epochs: 1}}\n"
        "  b: {dataset: few, head: tally, settings: {epochs: 1}}\n"
        "evaluations: {../t: {runs: [builtin, b]}, lacking: {runs: [a, builtin]}, a: {runs: [a]}}\n"
        "reports: false\n"
    )
    result = ask("run", status=1)
    (failed,) = (stage for stage in result["stages"] if stage["action"] == "failed")
    assert failed["name"] == "table:lacking" and "--plan dense" in failed["error"]
    first, second = result["tables"]
    assert "all, 2 folds" in second["text"]
    assert sorted(map(Path, first["files"])) == sorted(Path("runs/pipeline.tables").glob("_t.*"))
    saved = Path("runs/pipeline.tables/_t.csv").read_text()
    assert saved == invoke("compare", "builtin", "runs/b", "--format", "csv").stdout
    shipped, run = csv.DictReader(io.StringIO(saved))
    assert (shipped["run"], shipped["store"], shipped["videos"]) == ("builtin", "few.zarr", "1")
    assert float(run["mae_difference"]) == pytest.approx(float(run["mae"]) - float(shipped["mae"]))


def test_a_dry_run_says_what_a_store_that_is_used_as_it_is_lacks(tally):
    Path("pipeline.yaml").write_text(
        "datasets: {features: {}}\n"
        "runs: {a: {dataset: features}, b: {dataset: features, head: fca, folds: 10}}\n"
    )
    views, groups = ask("run", "--dry-run")["needs"]["missing"]
    assert "--plan htrm" in views and "in 9 groups" in groups


def test_a_difference_pairs_videos_by_footage_and_averages_seeds(project):
    one = evaluate("runs/htrm")

    def shifted(by, **fields):
        rows = [replace(r, id=f"{r.id}2", count=r.truth + by) for r in one.predictions[:0:-1]]
        return replace(one, predictions=rows, weights=f"{by}", head="other", **fields)

    exact = replace(one, predictions=[replace(r, count=r.truth) for r in one.predictions])
    gap = compare([exact, shifted(1), shifted(3)]).rows[1].difference
    errors = [2 / row.truth for row in one.predictions[1:]]
    assert (gap.against, gap.videos, gap.obo, gap.obo_interval) == (0, 3, -0.5, (-0.5, -0.5))
    assert gap.mae == pytest.approx(np.mean(errors))
    assert min(errors) - 1e-9 <= gap.mae_interval[0] < gap.mae < gap.mae_interval[1]


def test_a_run_is_set_against_the_baseline_s_row_that_has_all_its_videos(project):
    whole = evaluate("runs/htrm")
    part = replace(whole, predictions=whole.predictions[:1], inputs="fewer")
    gap = compare([part, whole, replace(whole, run="other", head="other")]).rows[2].difference
    assert (gap.against, gap.videos) == (1, 4)


def test_the_paired_interval_is_that_of_the_differences_between_groups():
    rng = np.random.default_rng(0)
    theirs = rng.normal(0, 5, 200)
    ours = theirs + rng.normal(0.2, 1, 200)
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    for copies in (1, 4):  # A group's copies are no more evidence.
        groups = np.arange(200).repeat(copies).astype(str)
        _, interval = paired_difference(ours.repeat(copies), theirs.repeat(copies), groups)
        assert interval == pytest.approx(expected, abs=0.02)


SPANS = st.sets(st.integers(0, 30), max_size=14).map(sorted)


@settings(max_examples=100, derandomize=True)
@given(SPANS, SPANS)
def test_matching_finds_as_many_pairs_as_an_optimal_assignment(ours, theirs):
    labelled, found = (list(itertools.pairwise(ends)) for ends in (ours, theirs))
    frames = [[set(range(*span)) for span in spans] for spans in (labelled, found)]
    close = [[2 * len(a & b) >= len(a | b) for b in frames[1]] for a in frames[0]]
    close = np.reshape(close, (len(labelled), len(found)))
    assert len(match(labelled, found)) == close[linear_sum_assignment(close, maximize=True)].sum()


def test_localisation_by_hand():
    video = make_video(0, None)  # at 25 frames a second

    def labelled(count, *cycles):
        return replace(video, labels=replace(video.labels, count=count, cycles=cycles))

    videos = [labelled(3, (0, 50), (50, 100), (100, 150)), labelled(0), labelled(5)]
    found = [[(0, 1), (1, 2), (2.5, 4), (5.5, 7)], [(0, 1)], [(0, 1)]]
    score = localise(videos, found)
    assert (score.precision, score.recall, score.f1, score.videos) == (2 / 5, 2 / 3, 1 / 2, 2)
    assert (score.boundary_seconds, score.boundary_error) == (0.375, 0.1875)
    assert localise(videos[1:], found[1:]) is None and localise(videos[:1], [[]]).f1 == 0
