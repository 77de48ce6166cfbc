"""Names and phrases. A fake model sees red as squats, green as lunges, and blue as unknown."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import figures
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ask, fill, invoke, record, write_video

import pipeline
from data.errors import PipelineError, UsageError
from data.prediction import Alternative, Density, Prediction
from data.sets import SetSpans, subject_of
from extract.encoders import image_text
from workflows.arrays import read_array
from workflows.naming.namer import Namer
from workflows.naming.poses import pose_pictures
from workflows.naming.sets import only_matching
from workflows.naming.vocabulary import read_names
from workflows.outputs.files import Counted
from workflows.review.session import open_review

RED, GREEN, BLUE = range(3)
FPS = 30  # of `record`


class Colours:
    def __init__(self, *_):
        pass

    def of_pictures(self, pictures):
        return np.eye(4)[pictures.mean(axis=(1, 2)).argmax(axis=1)]

    def of_texts(self, texts):
        seen = [RED if "squat" in t else GREEN if "lunge" in t else 3 for t in texts]
        return np.eye(4)[seen]


@pytest.fixture
def colours(monkeypatch):
    monkeypatch.setattr(image_text, "ImageTextModel", Colours)


def subject(actions, names=(), region=None):
    """A set of two repetitions in each second."""
    parts = [
        SetSpans(np.array([[0.1, 0.4], [0.4, 0.8]]) + i, action, dict(names).get(i), 0.9)
        for i, action in enumerate(actions)
    ]
    return replace(subject_of(parts), region=region)


def named(columns, subjects, names=True, action=None):
    """`columns` holds the colour of each second, for each part of the picture from the left."""
    pixels = (255 * np.eye(3, dtype=np.uint8))[np.transpose(columns)]
    frames = pixels[:, None].repeat(FPS, 0).repeat(32, 1).repeat(32, 2)
    video = record("a", len(frames))
    assert video.duration == len(columns[0])
    found = Prediction.of(subjects, id="a", span=video.span)
    counted = Counted(
        found, SimpleNamespace(video=video), SimpleNamespace(source=read_array(frames))
    )
    return Namer(Colours(), names, action).apply(counted).prediction


def described(found):
    return [(one.action, one.name) for one in found.sets]


def test_sets_of_one_name_are_one_action_and_an_unknown_one_has_no_name():
    found = named([[RED, GREEN, RED, BLUE, BLUE]], [subject("aabbc")])
    expected = [("A", "squat"), ("B", "lunge"), ("A", "squat"), ("A", None), ("C", None)]
    assert described(found) == expected and found.count == 10


def test_the_tempo_is_that_of_the_named_action_with_the_most_repetitions():
    whole = subject("abc")
    sets = [replace(one, tempo=tempo) for one, tempo in zip(whole.sets, (10, 30, 60), strict=True)]
    assert named([[GREEN, RED, RED]], [replace(whole, sets=sets)]).tempo == 40  # 4 in 6 seconds


def test_the_users_list_names_only_what_it_holds():
    found = named([[RED, GREEN]], [subject("ab")], ["deep lunges"])
    assert described(found) == [("A", None), ("B", "deep lunges")]


def test_a_given_name_is_kept_and_decides_what_matches():
    subjects = [subject("abc", {0: "Lunges", 1: "bow"})]
    found = named([[RED, GREEN, GREEN]], subjects)
    assert [one.name for one in found.sets] == ["Lunges", "bow", "lunge"]
    found = named([[RED, GREEN, GREEN]], subjects, False, "lunge")
    assert [(one.start, one.name) for one in found.sets] == [(0.1, "Lunges"), (2.1, None)]


def test_an_action_keeps_its_sets_and_offers_the_whole_count():
    recounts = [Alternative(8, "twice", (0, 1)), Alternative(5, "half", (1, 2))]
    whole = replace(subject("aba"), alternatives=recounts)
    found = named([[RED, GREEN, RED]], [whole], False, "squats")
    assert [one.set for one in found.repetitions] == [1, 1, 2, 2]
    assert (found.sets[0].rest, found.estimate, found.confidence) == (1.3, 4, 0.81)
    assert [one.count for one in found.alternatives] == [6, 6]
    assert found.alternatives[0].reason == "twice" and not found.doubt


def test_an_action_chooses_the_subject_by_its_region():
    pair = [subject("aa", region=(0, 0, 32, 32)), subject("a", region=(32, 0, 32, 32))]
    found = named([[RED, RED], [GREEN, GREEN]], pair, action="lunges")
    assert [(one.region, one.count) for one in found.subjects] == [((32, 0, 32, 32), 2)]
    [other] = found.alternatives
    assert other.count == 4 and "--crop 0,0,32,32" in other.reason


def test_a_set_matches_the_name_that_it_would_be_given():
    """The fake model does not know this spelling."""
    assert named([[RED, GREEN]], [subject("ab")], False, "SQUATS").count == 2


def test_an_absent_action_is_stated():
    found = named([[RED, GREEN]], [subject("ab")], action="push-ups")
    assert (found.count, found.subjects, found.tempo) == (0, [], None)
    assert "looks like 'push-ups'" in found.doubt and found.alternatives[0].count == 4


@given(st.lists(st.booleans(), min_size=1, max_size=6))
def test_what_is_kept_and_what_is_offered_agree_with_the_count(matches):
    seconds = len(matches)
    density = Density(np.full(seconds, 2.0), np.arange(seconds + 1.0))
    [kept] = only_matching([replace(subject("a" * seconds), density=density)], matches, "x", 1)
    assert [int(one.start) for one in kept.sets] == np.flatnonzero(matches).tolist()
    assert kept.density.values == pytest.approx(2 * np.array(matches))
    assert [one.count for one in kept.alternatives] == ([] if all(matches) else [2 * seconds])


def test_the_pictures_are_those_of_the_start_and_the_turn():
    frames = np.arange(60, dtype=np.uint8)[:, None, None].repeat(32, 1).repeat(32, 2)
    [one] = subject_of([SetSpans(np.array([[0.2, 1], [1, 1.8]]))]).sets
    turned = replace(one, repetitions=[replace(one.repetitions[0], turn=0.3), one.repetitions[1]])
    shown = [replace(subject("a"), sets=[turned])]
    pictures = pose_pictures(read_array(frames), record("a", 60), shown)
    assert pictures[0, :, 0, 0, 0].tolist() == [6, 9, 30, 42]


def test_a_list_is_read_however_it_is_given(here):
    Path("my names.txt").write_text("\ufeffsquat\r\n\r\n star  jump \r\n", "utf-8")
    for names in (
        "squat, star jump,",
        "my names.txt",
        Path("my names.txt"),
        ["squat", "star jump"],
    ):
        assert read_names(names) == ["squat", "star jump"]
    for names, cause in [("absent.txt", "Cannot read"), (" , ", "0 names"), ([], "0 names")]:
        with pytest.raises(UsageError, match=cause):
            read_names(names)


def test_names_reach_every_output_and_the_review(here, colours):
    frames = np.array(figures.film((figures.timeline([("squat", 5, 5)]), 0.5, 0.7), seed=0))
    write_video("a.mp4", frames // np.uint8([1, 2, 2]), fps=figures.FPS)
    files = {"csv": "r.csv", "summary": "s.csv", "manifest": "m.csv", "report": "p.html"}
    options = [f"--{option}={name}" for option, name in files.items()]
    assert "Squats" in invoke("predict", "--name-list=Squats,lunges", "a.mp4", *options).stdout
    assert all("Squats" in Path(name).read_text("utf-8") for name in files.values())
    assert ask("predict", "--names", "a.mp4")["predictions"][0]["sets"][0]["name"] == "squat"
    plain, with_names = pipeline.count("a.mp4"), pipeline.count("a.mp4", names=True)
    assert with_names == replace(plain, sets=[replace(one, name="squat") for one in plain.sets])
    text = invoke("predict", "a.mp4", "--action", "lunges", *options).stdout
    assert "0 repetitions" in text and "nothing that repeats looks like 'lunges'" in text
    review = open_review("a.mp4", pipeline.Counter(), names=True)
    [draft] = review.drafts.count(list(review.manifest.rows.values()))
    assert draft.sets[0].name == "squat"


def test_what_has_no_pictures_or_no_words_is_refused(here, colours):
    signal = np.sin(np.arange(200) / 3)
    with pytest.raises(UsageError, match="signal has no pictures"):
        pipeline.count(signal, fps=25, names=True)
    np.save("s.npy", signal)
    [failed] = pipeline.predict("s.npy", fps=25, action="squats").failed
    assert "signal has no pictures" in failed.reason
    fill("s.zarr", [record("a")])
    with pytest.raises(UsageError, match="store has no pictures"):
        pipeline.predict(store="s.zarr", names=True)
    with pytest.raises(UsageError, match="no words"):
        pipeline.predict("s.npy", fps=25, action=" ")


def test_a_plain_count_imports_no_model_for_names():
    script = (
        "import sys, numpy, pipeline; pipeline.count(numpy.sin(numpy.arange(99.0)), fps=25)\n"
        "assert not {'transformers', 'extract.encoders.image_text'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_model_gives_what_transformers_gives(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    import tokenizers

    layers = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    layers["intermediate_size"] = 16
    config = transformers.SiglipConfig(vision_config=layers, text_config=layers)
    torch.manual_seed(0)
    reference = transformers.SiglipModel(config).eval()
    for parameter in reference.parameters():  # Biases and norms would all start alike.
        parameter.data += torch.randn(parameter.shape) / 20
    reference.save_pretrained(tmp_path)
    words = tokenizers.models.WordLevel({"?": 0, "</s>": 1, "squat": 2}, "?")
    tokenizers.Tokenizer(words).save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(image_text, "hub_file", lambda _, __, name: tmp_path / name)
    pictures = np.random.default_rng(0).integers(256, size=(2, 224, 224, 3), dtype=np.uint8)
    pixels = (torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255 - 0.5) / 0.5
    with torch.no_grad():
        expected = reference(torch.tensor([[2] + [1] * 63]), pixels)
    model = image_text.ImageTextModel(torch.device("cpu"), "fp32")
    assert model.of_pictures(pictures) == pytest.approx(expected.image_embeds.numpy(), abs=1e-5)
    assert model.of_texts(["squat"]) == pytest.approx(expected.text_embeds.numpy(), abs=1e-3)
    assert ask("download", "names")["downloaded"][0]["path"] == str(tmp_path)
    (tmp_path / "model.safetensors").unlink()  # A known text needs no weights.
    again = image_text.ImageTextModel(torch.device("cpu"), "fp32")
    assert (again.of_texts(["squat"]) == model.of_texts(["squat"])).all()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(PipelineError, match="'hf' extra"):
        pipeline.Counter().namer(True)
