"""Scoring, comparing and predicting, through the commands where there is one."""

import csv
import json
import re
import statistics
from pathlib import Path

import pytest
from click.testing import CliRunner
from generated_features import KIND
from head_helpers import make_store, make_video, make_videos, small_request
from msgspec.structs import replace
from support import ask, invoke

from data.errors import DamagedError, PipelineError
from data.labels.history import set_rows
from data.records import Listed
from data.store.store import Store
from data.support import files
from heads import cli
from heads.counting import count_store
from heads.evaluation import compare, evaluate
from heads.models.density import DensityHead
from heads.runs.run import open_run
from heads.training import train
from workflows.cli import report
from workflows.outputs.text import predictions_text

STORE, RUN = Path("features.zarr"), Path("runs/htrm")


def run_command(command, *arguments):
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def edit_record(change):
    record = json.loads((RUN / "run.json").read_text())
    change(record)
    (RUN / "run.json").write_text(json.dumps(record))


def test_bare_commands_train_and_then_score_the_latest_run(project):
    set_rows(Store(STORE), [Listed(id="test/gone.mp4", split="test")])
    trained = run_command(cli.train, "--head", "fca", "--epochs", "1", "--set", "tka.k=2", "--json")
    assert (trained["run"], trained["epochs"]) == (str(Path("runs/fca")), 2)
    result = run_command(cli.evaluate, "--json")
    assert (result["head"], result["split"], result["videos"], result["listed"]) == (
        "fca",
        "test",
        4,
        5,
    )

    videos = [video for video in Store(STORE).videos() if video.split == "test"]
    truths = [video.labels.count for video in videos]
    assert [(p["id"], p["truth"]) for p in result["predictions"]] == [
        (video.id, video.labels.count) for video in videos
    ]
    rule = [round(v.end / (v.labels.cycles[0][1] - v.labels.cycles[0][0])) for v in videos]
    for found, answers in (
        (result, [row["count"] for row in result["predictions"]]),
        (result["constant"], [result["constant"]["answer"]] * 4),
        (result["first_cycle_rule"], rule),
    ):
        pairs = list(zip(answers, truths, strict=True))
        assert found["mae"] == pytest.approx(statistics.mean(abs(a - t) / t for a, t in pairs))
        assert found["obo"] == statistics.mean(abs(a - t) <= 1 for a, t in pairs)
    for groups in (result["by_action"], result["by_count"]):
        total = sum(group["mae"] * group["videos"] for group in groups.values())
        assert total == pytest.approx(4 * result["mae"])
    text = run_command(cli.evaluate)
    assert "split test: 4 of 5 listed videos" in text and "Left out test/gone.mp4" in text


def test_a_training_video_under_another_name_is_never_scored_as_unseen(project):
    copies = [make_video(0, "test", "copy.mp4"), make_video(9, "test", "chooser.mp4")]
    make_store(Path("other.zarr"), [*copies, make_video(50, "test")])
    result = evaluate(RUN, "other.zarr")
    assert [row.id for row in result.predictions] == ["test/050.mp4"]
    assert {problem.id for problem in result.left_out} == {"copy.mp4", "chooser.mp4"}
    make_store(Path("copies.zarr"), copies)
    with pytest.raises(PipelineError, match="trained on every test video"):
        evaluate(RUN, "copies.zarr")
    assert "Not held out: 8" in run_command(cli.evaluate, "--split", "train")


def test_a_run_keeps_to_the_label_set_that_it_was_trained_on(project):
    store = Store(STORE)
    swapped = {"train": "train", "val": "test", "test": "val"}
    set_rows(store, [replace(v, split=swapped[v.split]) for v in store.videos()], labels="open-set")
    run_command(cli.train, "--labels", "open-set", "--out", "open", "--epochs", "1")
    assert {row.id[:3] for row in evaluate("open").predictions} == {"val"}
    assert {row.id[:4] for row in evaluate(RUN).predictions} == {"test"}


def test_features_of_another_kind_or_a_coarser_grid_are_refused(project):
    Store("other.zarr").prepare(replace(KIND, encoder="f" * 64, weights="kinetics400"), {})
    with pytest.raises(PipelineError, match=r"another kind of feature.*kinetics400"):
        evaluate(RUN, "other.zarr")
    make_store(Path("fine.zarr"), make_videos(train=2, test=1), grid=3)
    train(small_request(Path("fine.zarr"), Path("fine"), epochs=1))
    with pytest.raises(PipelineError, match="needs a grid of 2"):
        evaluate("fine", str(STORE))
    make_store(Path("finer.zarr"), [v for v in Store(STORE).videos() if v.split == "test"], grid=2)
    assert evaluate(RUN, "finer.zarr").predictions == evaluate(RUN).predictions


def test_names_stay_text_in_the_csv_and_the_terminal(project):
    names = ['=HYPERLINK("x"),\n\x1b1.mp4', "\x1b[2J\nclear.mp4"]
    store = make_store(Path("odd.zarr"), [make_video(60, "test", names[0])])
    set_rows(store, [Listed(id=names[1], split="test")])
    text = run_command(cli.evaluate, "--store", "odd.zarr")
    assert "\x1b" not in text and r"\x1b[2J\nclear.mp4" in text
    assert "\n" not in predictions_text(count_store(open_run(RUN), store)).partition("1.mp4")[0]
    (path,) = RUN.glob("evaluations/*.csv")
    cells = [row["id"] for row in csv.DictReader(path.read_text().splitlines())]
    assert cells == ["'" + r'=HYPERLINK("x"),\n\x1b1.mp4']
    assert json.loads(path.with_suffix(".json").read_text())["predictions"][0]["id"] == names[0]


def test_one_video_is_not_called_videos(here):
    make_store(STORE, make_videos(train=1, val=1, test=1))
    texts = [invoke(*line).output for line in (["train", "--epochs", 1], ["evaluate"])]
    texts.append(Path(ask("report")["report"]).read_text())
    assert all(re.search(r"\b1 (listed )?video\b", text) for text in texts)
    assert not re.search(r"\b1 ([a-z-]+ )?(videos|others)", "".join(texts))


def test_a_run_that_cannot_be_written_is_still_scored(project, monkeypatch):
    def refuse(path, content):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(files, "write_whole", refuse)
    assert evaluate(RUN).videos == 4


def test_seeds_share_a_row_and_other_settings_get_their_own(project):
    runs = [RUN, Path("runs/sweep/seed"), Path("runs/sweep/plain")]
    train(small_request(STORE, runs[1], seed=1, cache_mb=5))
    train(small_request(STORE, runs[2], fusion=False))
    seeds, plain = compare([*runs, RUN]).rows
    errors = [evaluate(run).mae for run in runs]
    assert (seeds.mae.mean, seeds.mae.deviation) == pytest.approx(
        ((errors[0] + errors[1]) / 2, abs(errors[0] - errors[1]) / 2**0.5)
    )
    assert (plain.settings, plain.mae.mean, plain.mae.deviation) == (
        {"fusion": False},
        errors[2],
        None,
    )
    assert "htrm fusion=False" in run_command(cli.compare, "runs")


def test_predictions_give_each_repetitions_time_in_the_whole_file(project):
    train(small_request(STORE, Path("fca"), "fca"))
    whole = make_video(70, None)
    cycles = whole.labels.cycles[1:]
    labels = replace(whole.labels, count=None, cycles=(), first_cycle=cycles[0])
    segment = replace(whole, start=cycles[0][0], labels=labels)
    unmarked = replace(whole, id="unmarked.mp4", labels=replace(labels, first_cycle=None))
    store = make_store(Path("new.zarr"), [segment, unmarked], ["fca"])
    result = count_store(open_run("fca"), store).to_dict()
    (found,), (failed,) = result.pop("predictions"), result.pop("failed")
    assert list(result) == ["device", "agreement"] and "--first-cycle" in failed["reason"]
    times = [time for one in found["repetitions"] for time in (one["start"], one["end"])]
    assert len(times) == 2 * found["count"] > 0 and abs(found["count"] - found["estimate"]) <= 0.5
    assert times == sorted(times) and segment.start / 25 <= times[0] < times[-1] <= whole.end / 25
    seconds = sum(times[1::2]) - sum(times[::2])
    assert found["tempo"] == pytest.approx(60 * found["count"] / seconds, abs=0.1)


@pytest.mark.parametrize("hints", [False, True])
def test_a_head_sees_no_label_of_the_video_that_it_counts(project, monkeypatch, hints):
    shown, count = [], DensityHead.count
    monkeypatch.setattr(
        DensityHead, "count", lambda *given: shown.append(given[1]) or count(*given)
    )
    train(small_request(STORE, Path("new"), epochs=1))
    evaluate("new", hints=hints)
    assert [(sample.count, sample.cycles) for sample in shown] == [(None, None)] * 7
    assert [bool(sample.first_cycle) for sample in shown] == [False] * 3 + [hints] * 4


def test_builtin_scores_and_reports_any_features_and_takes_hints_only_if_asked(project):
    make_store(Path("dense.zarr"), make_videos(unsplit=2), ["dense"])
    result = run_command(cli.evaluate, "builtin", "--store", "dense.zarr", "--json")
    assert (result["split"], result["videos"], result["first_cycle_rule"]) == ("all", 2, None)
    assert evaluate("builtin", "dense.zarr", hints=True).first_cycle_rule.videos == 2
    assert run_command(report, "builtin", "--store", "dense.zarr") == "Wrote report.html\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(format_version=99, recipe=7), "version 99.*Upgrade"),
        (lambda record: record["recipe"].update(head="os:system"), "'os:system', which is not"),
        (lambda record: record["recipe"].update(grid=10**6), "damaged"),
        (lambda record: record["recipe"]["settings"].update(width=2**30), "<= 1024"),
        (lambda record: record["recipe"]["settings"].update(width=128), "damaged"),
        (lambda record: record["recipe"]["kind"].update(channels=2**40), "limit"),
    ],
)
def test_a_run_that_declares_too_much_or_is_too_new_is_refused(project, change, message):
    edit_record(change)
    with pytest.raises(PipelineError, match=message):
        open_run(RUN).head.eval()


def test_a_flipped_bit_in_the_weights_is_reported(project):
    weights = bytearray((RUN / "best.safetensors").read_bytes())
    weights[-5] ^= 1
    (RUN / "best.safetensors").write_bytes(weights)
    with pytest.raises(DamagedError, match=r"best\.safetensors is damaged"):
        evaluate(RUN)


def test_a_link_in_a_run_leads_no_write_out_of_it(project):
    Path("elsewhere").mkdir()
    (RUN / "evaluations").symlink_to(project / "elsewhere")
    with pytest.raises(PipelineError, match="link"):
        evaluate(RUN)
    assert not list(Path("elsewhere").iterdir())
