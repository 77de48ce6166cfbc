"""The rules of docs/labels.md, through the commands."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, ask, contents, invoke, write_array

from data import open_store
from data.records import LabelledSet
from data.store.label_log import LabelLog

ANN = "video,split,count\n0.npy,train,2\n1.npy,train,3\n2.npy,test,4\n"
COUNTS = {"0.npy": 2, "1.npy": 3, "2.npy": 4}
UNCHANGED = {"added": 0, "changed": 0, "dropped": 0}


@pytest.fixture(autouse=True)
def ann(here, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    dataset("ann", ANN)
    assert load("ann/labels.csv")["labels"] == UNCHANGED | {"added": 3}


def dataset(folder, rows, seed=0):
    for i in range(3):
        write_array(f"{folder}/{i}.npy", seed + i)
    Path(folder, "labels.csv").write_text(rows)


def load(source, *options, rows=None, status=0):
    if rows:
        Path(source).write_text(rows)
    return ask("store", "import", source, "--fps", 10, "--plan", "dense", *options, status=status)


def by_name(rows, *options, store="features.zarr", status=0):
    Path("fix.csv").write_text(rows)
    return ask("store", "labels", store, "--from", "fix.csv", *options, status=status)


def counts(store="features.zarr", labels=None):
    return {video.id: video.labels.count for video in open_store(store, labels).videos()}


def stored(name):
    return open_store("features.zarr").info(name)


def remove_arrays(folder):
    for path in Path(folder).glob("*.npy"):
        path.unlink()


@pytest.mark.parametrize("absent", [False, True])
def test_a_namesake_s_labels_never_reach_other_videos(absent):
    before = contents("features.zarr")
    dataset("bo", ANN.replace(",2", ",7").replace(",3", ",8").replace(",4", ",9"), seed=10)
    if absent:
        remove_arrays("bo")
    failed = load("bo/labels.csv", "--skip-missing", status=1)["failed"]
    assert len(failed) == 3 and ("--from" if absent else "--replace") in failed[0]["reason"]
    assert contents("features.zarr") == before


@pytest.mark.parametrize("source", ["ann/list.csv", "ann"])
def test_a_list_without_labels_erases_nothing(source):
    before = contents("features.zarr")
    Path("ann/list.csv").write_text("video\n0.npy\n1.npy\n2.npy\n")
    assert load(source)["labels"] == UNCHANGED and contents("features.zarr") == before


def test_a_source_that_lost_a_column_erases_it_only_when_told():
    failed = load("ann/labels.csv", rows="video\n0.npy\n1.npy\n2.npy\n", status=1)["failed"]
    assert "--replace" in failed[0]["reason"] and counts() == COUNTS
    assert load("ann/labels.csv", "--replace")["labels"]["changed"] == 3
    assert set(counts().values()) == {None}


def test_a_source_corrects_blanks_and_withdraws_its_own_rows():
    Path("ann/labels.csv").write_text("video,split,count\n0.npy,train,5\n1.npy,train,\n")
    result = invoke("store", "import", "ann/labels.csv", "--fps", 10, "--plan", "dense")
    assert counts() == {"0.npy": 5, "1.npy": None}
    assert "0 added, 2 changed, 1 dropped" in result.stdout
    assert "0.npy (count 2 → 5)" in result.stderr and "--restore 0" in result.stderr


@pytest.mark.parametrize(("source", "prefix"), [("ann/bo.csv", ""), ("bo.csv", "ann/")])
def test_a_second_annotator_replaces_the_first_only_when_told(source, prefix):
    rows = f"video,count\n{prefix}0.npy,2\n{prefix}1.npy,9\n"
    [failed] = load(source, rows=rows, status=1)["failed"]
    assert "count is 9" in failed["reason"] and counts() == COUNTS
    load("ann/labels.csv", rows=ANN.replace(",2", ",6"))  # Agreeing took nothing from the first.
    load(source, "--labels", "bo")
    assert list(counts(labels="bo").values()) == [2, 9] and counts()["0.npy"] == 6
    load(source, "--replace")
    assert counts() == {f"{prefix}0.npy": 2, f"{prefix}1.npy": 9, "2.npy": 4}


def test_datasets_with_a_clip_in_common_stay_two():
    write_array("bo/0.npy"), write_array("bo/x.npy", 10)
    load("bo/labels.csv", rows="video,count\n0.npy,2\nx.npy,7\n")
    assert counts() == COUNTS | {"x.npy": 7}
    load("ann/labels.csv", rows=ANN.replace("0.npy,train,2\n", ""))
    assert (stored("0.npy").labels.count, stored("0.npy").split) == (2, None)
    assert not ask("store", "clean")["superseded"]


def test_first_cycles_outlast_a_command_that_does_not_give_them():
    Path("first.csv").write_text("video,first_cycle\n0.npy,0-8\n1.npy,0-9\n")
    load("ann/labels.csv", "--first-cycles", "first.csv")
    blank = ANN.replace("count", "count,first_cycle").replace(",2", ",5")
    assert load("ann/labels.csv", "--plan", "fca", rows=blank)["no_first_cycle"] == ["2.npy"]
    assert stored("0.npy").labels.first_cycle == (0, 8) and counts()["0.npy"] == 5
    Path("first.csv").write_text("video,first_cycle\n0.npy,0-6\n")
    load("ann/labels.csv", "--first-cycles", "first.csv")
    assert [stored(f"{i}.npy").labels.first_cycle for i in range(2)] == [(0, 6), None]


def test_a_count_never_parts_from_another_source_s_cycles():
    load("ann/cycles.csv", rows="video,cycles\n0.npy,0-9 9-20\n")
    assert "disagree" in str(load("ann/labels.csv", rows=ANN.replace(",2", ",5"), status=1))
    assert "cycles" in by_name("video,count\n0.npy,5\n", status=1)["failed"][0]["reason"]
    assert counts() == COUNTS


@pytest.mark.parametrize("order", [1, -1])
def test_a_folder_and_a_manifest_of_its_files_give_each_video_once(order):
    Path("all.csv").write_text(ANN.replace("\n", "\nann/", 3))
    for source in ["ann", "all.csv"][::order] * 2:
        assert not load(source, "--store", "s.zarr")["labels"]["dropped"]
    assert counts("s.zarr") == {f"ann/{name}": count for name, count in COUNTS.items()}


def test_a_project_that_moves_with_its_store_keeps_its_rows(here, monkeypatch):
    Path("moved").mkdir()
    shutil.move("ann", "moved"), shutil.move("features.zarr", "moved")
    monkeypatch.chdir("moved")
    load("ann/labels.csv", rows=ANN.replace(",2", ",6"))
    assert counts() == COUNTS | {"0.npy": 6}


def test_a_store_put_beside_a_namesake_keeps_its_rows(monkeypatch):
    shutil.copytree("features.zarr", "bo/features.zarr")
    monkeypatch.chdir("bo")
    dataset("ann", "video,count\n0.npy,7\n", seed=10)
    load("ann/labels.csv", status=1)
    assert counts() == COUNTS


def test_ownership_needs_no_cache(monkeypatch, here):
    monkeypatch.setenv("PIPELINE_CACHE", str(here / "another"))
    write_array("ann/0.npy", 10)
    assert load("ann/labels.csv")["labels"] == UNCHANGED | {"changed": 1}


def test_a_second_label_set_needs_no_videos():
    remove_arrays("ann")
    load("ann/labels.csv", "--labels", "again", "--skip-missing")
    assert counts(labels="again") == COUNTS
    Path("ann/fold2.csv").write_text(ANN.replace("0.npy,train", "0.npy,val"))
    failed = load("ann/fold2.csv", "--labels", "fold2", "--skip-missing", status=1)["failed"]
    assert "store labels --from" in failed[0]["reason"]
    result = ask("store", "labels", "--from", "ann/fold2.csv", "--labels", "fold2")
    assert result["labels"]["added"] == 3
    fold2 = open_store("features.zarr", "fold2")
    assert fold2.ids() == list(COUNTS) and fold2.info("0.npy").split == "val"
    assert stored("0.npy").split == "train"


def test_a_row_that_fails_is_said_to_have_failed():
    Path("ann/labels.csv").write_text(ANN.replace(",2", ",two"))
    result = invoke("store", "import", "ann/labels.csv", "--fps", 10, status=1)
    assert "Failed: 0.npy" in result.stdout and "no longer" not in result.output
    assert "0.npy" not in counts()


def test_labels_by_name_change_only_what_they_give():
    result = by_name("video,count\n0.npy,8\nx.npy,1\n", status=1)
    assert result["labels"] == UNCHANGED | {"changed": 1} and result["failed"][0]["id"] == "x.npy"
    assert counts() == COUNTS | {"0.npy": 8} and stored("0.npy").split == "train"
    by_name("video,count\n1.npy,9\n")
    assert len(load("ann/labels.csv", status=1)["failed"]) == 2  # Corrections are not undone.
    by_name("video\n0.npy\n1.npi\n", "--prune", status=1)
    assert by_name("video\n0.npy\n", "--prune")["labels"]["dropped"] == 2
    assert counts() == {"0.npy": 8}


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_labels_come_back_from_a_manifest_unchanged(name):
    rows = "video,start,end,cycles,action\n0.npy,1s,3s,10-15 15-30,=a\n0.npy,0,9,,\n0.npy,0,9,,b\n"
    load("ann/more.csv", "--skip-missing", rows=rows + "gone.npy,,,,\n")
    before = contents("features.zarr")
    invoke("store", "labels", "--out", name)
    assert ask("store", "labels", "--from", name)["labels"] == UNCHANGED
    assert contents("features.zarr") == before
    invoke("store", "labels", "--from", name, "--labels", "again")
    again, default = (open_store("features.zarr", labels) for labels in ("again", "default"))
    assert again.rows().keys() == default.rows().keys()
    for ours, theirs in zip(again.videos(), default.videos(), strict=True):
        assert (ours.content_key, ours.split, ours.labels) == (
            theirs.content_key,
            theirs.split,
            theirs.labels,
        )


def test_an_export_never_replaces_someone_s_labels():
    assert "left as it is" in invoke("store", "labels", "--out", "ann/labels.csv", status=1).stderr
    assert Path("ann/labels.csv").read_text() == ANN


def test_every_change_is_listed_and_can_be_undone():
    before = contents("features.zarr")
    load("ann/bo.csv", "--prune", rows="video,count\n0.npy,7\n")
    steps = ask("store", "labels", "--history")["history"]
    assert [(step["cause"], *step["labels"].values()) for step in steps] == [
        ("labels.csv", 3, 0, 0),
        ("bo.csv", 0, 1, 2),
    ]
    assert "count 2 → 7" in invoke("store", "labels", "--history").stdout
    invoke("store", "labels", "--restore", 0)
    assert contents("features.zarr") == before
    load("ann/labels.csv", rows=ANN.replace(",2", ",5"))  # Its rows are its own again.
    invoke("store", "labels", "--restore", 1)
    assert counts() == {"0.npy": 7}
    invoke("store", "labels", "--restore", 9, status=2)


@pytest.mark.parametrize("name", ["s.zarr", "s.h5", "s.zip"])
def test_a_writer_that_is_overtaken_decides_again(name, monkeypatch):
    dataset("bo", ANN, seed=10)
    append = LabelLog.append

    def overtaken(log, *arguments):
        monkeypatch.setattr(LabelLog, "append", append)
        load("ann/labels.csv", "--store", name)
        return append(log, *arguments)

    monkeypatch.setattr(LabelLog, "append", overtaken)
    assert len(load("bo/labels.csv", "--store", name, status=1)["failed"]) == 3
    assert contents(name) == contents("features.zarr")


def test_of_racing_imports_with_the_same_names_one_succeeds():
    dataset("bo", ANN, seed=10)
    script = (
        "import sys, pipeline, data.importing, zarr; print(flush=True); input()\n"
        "pipeline.main(['store', 'import', sys.argv[1], '--fps=10', '--store=s.zarr', '--json'])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", script]
    racers = [subprocess.Popen([*command, f"{who}/labels.csv"], **pipes) for who in ("ann", "bo")]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    results = [json.loads(racer.communicate()[0]) for racer in racers]
    assert sorted((r["extracted"], len(r["failed"])) for r in results) == [(0, 3), (3, 0)]
    assert open_store("s.zarr").ids() == list(COUNTS)


def test_a_copy_s_own_changes_are_kept_even_if_they_look_like_old_labels():
    invoke("store", "copy", "features.zarr", "b.h5")
    load("ann/labels.csv", rows=ANN.replace(",2", ",5"))
    invoke("store", "copy", "features.zarr", "b.h5")
    by_name("video,count\n0.npy,2\n2.npy,4\n", "--prune", store="b.h5")
    load("ann/labels.csv", rows=ANN.replace(",2", ",5").replace(",4", ",6"))
    refusal = invoke("store", "copy", "features.zarr", "b.h5", status=1).stderr
    assert "0.npy (count), 1.npy" in refusal and counts("b.h5") == {"0.npy": 2, "2.npy": 4}
    invoke("store", "copy", "features.zarr", "b.h5", "--keep-own")
    assert counts("b.h5") == {"0.npy": 2, "2.npy": 6}
    invoke("store", "copy", "features.zarr", "b.h5", "--force")
    assert contents("b.h5") == contents("features.zarr")


def test_copying_one_split_leaves_the_others_alone():
    invoke("store", "copy", "features.zarr", "b.zarr")
    load("ann/labels.csv", rows=ANN.replace(",2", ",5").replace(",4", ",6"))
    invoke("store", "copy", "features.zarr", "b.zarr", "--split", "test")
    assert counts("b.zarr") == COUNTS | {"2.npy": 6}


def test_a_merge_follows_what_its_origins_correct_and_withdraw():
    write_array("bo/x.npy", 10), write_array("bo/2.npy", 2)
    load("bo/labels.csv", "--store", "b.zarr", rows="video,split,count\nx.npy,,7\n2.npy,test,4\n")
    invoke("store", "merge", "features.zarr", "b.zarr", "all.zarr")
    load("ann/labels.csv", rows="video,split,count\n0.npy,train,5\n")
    result = ask("store", "merge", "features.zarr", "b.zarr", "all.zarr")
    assert counts("all.zarr") == {"0.npy": 5, "2.npy": 4, "x.npy": 7}
    assert result["labels"] == {"added": 0, "changed": 1, "dropped": 1}


def test_a_source_owns_its_rows_in_a_copy_too():
    invoke("store", "copy", "features.zarr", "far/b.zip")
    load("ann/labels.csv", "--store", "far/b.zip", rows=ANN.replace(",2", ",5"))
    invoke("store", "copy", "far/b.zip", "features.zarr")
    assert counts() == COUNTS | {"0.npy": 5}


@pytest.mark.parametrize("name", ["s.zarr", "s.h5", "s.zip"])
def test_a_store_of_version_1_is_corrected_and_extended_in_place(name):
    fixtures = ROOT / "tests/fixtures/imported-v1"
    shutil.copytree(fixtures, "old")
    store, rows = f"old/{name}", Path("old/labels.csv").read_text()
    before = contents(store)
    load("old/other.csv", "--store", store, rows=rows.replace(",2", ",9"), status=1)
    result = load("old/labels.csv", "--store", store, rows=rows.replace(",2", ",5"))
    assert (result["extracted"], result["labels"]) == (0, UNCHANGED | {"changed": 1})
    assert open_store(store).info("0.npy").labels.first_cycle == (0, 8)
    assert ask("store", "info", store)["format_version"] == 3
    invoke("store", "labels", store, "--restore", 0)
    assert contents(store) == before
    invoke("store", "verify", store)


def test_a_draft_gives_way_to_any_checked_count_and_never_replaces_one():
    write_array("ann/3.npy", 3), write_array("ann/4.npy", 4)
    drafts = "video,cycles,draft\n0.npy,0-9,yes\n3.npy,0-9,TRUE\n4.npy,0-9,yes\n"
    assert load("ann/drafts.csv", rows=drafts)["labels"] == UNCHANGED | {"added": 2}
    by_name(drafts)
    assert [video.labels.truth for video in open_store("features.zarr").videos()] == [
        2,
        3,
        4,
        None,
        None,
    ]
    invoke("store", "labels", "--out", "out.csv")
    assert ask("store", "labels", "--from", "out.csv")["labels"] == UNCHANGED
    load("ann/labels.csv", rows=ANN + "3.npy,test,7\n")
    by_name("video,count\n4.npy,8\n")
    assert load("ann/drafts.csv")["labels"] == UNCHANGED
    assert [(stored(n).labels.truth, stored(n).labels.cycles) for n in ("3.npy", "4.npy")] == [
        (7, ()),
        (8, ()),
    ]


def test_a_draft_that_is_checked_becomes_a_label():
    load("ann/drafts.csv", "--store", "s.zarr", rows="video,count,draft\n0.npy,3,yes\n")
    result = load("ann/drafts.csv", "--store", "s.zarr", rows="video,count,draft\n0.npy,3,\n")
    assert result["labels"]["changed"] == 1 and open_store("s.zarr").info("0.npy").labels.truth == 3


def test_the_source_of_a_version_1_store_keeps_all_its_rows():
    shutil.copytree(ROOT / "tests/fixtures/imported-v1", "old")
    options = "old/labels.csv", "--store", "old/s.zarr"
    write_array("bo/x.npy", 10), shutil.copy("old/0.npy", "bo")
    load("bo/labels.csv", *options[1:], rows="video,count\n0.npy,2\nx.npy,7\n")
    assert load(*options)["labels"] == UNCHANGED
    load(*options, rows="video,split,count,first_cycle\n0.npy,train,4,0-6\n")
    assert counts("old/s.zarr") == {"0.npy": 4, "x.npy": 7}


def test_a_merge_keeps_one_row_for_a_video_that_has_two_names():
    load("all.csv", "--store", "b.zarr", rows="video,split,count\nann/0.npy,test,7\n")
    assert (
        "ann/0.npy" in invoke("store", "merge", "features.zarr", "b.zarr", "m.h5", status=1).stderr
    )
    assert "ann/0.npy" in invoke("store", "copy", "b.zarr", "features.zarr", status=1).stderr
    load(".", "--store", "bare.zarr")
    for _ in range(2):
        invoke("store", "merge", "bare.zarr", "features.zarr", "m.h5")
        invoke("store", "copy", "features.zarr", "bare.zarr")
        assert counts("m.h5") == counts("bare.zarr") == COUNTS


def test_what_was_corrected_or_erased_by_name_outlasts_its_source():
    by_name("video,count\n0.npy,8\n1.npy,\n")
    load("ann/labels.csv", rows=ANN.replace(",2", ",typo"), status=1)
    assert len(load("ann/labels.csv", rows=ANN, status=1)["failed"]) == 2
    assert counts() == {"0.npy": 8, "1.npy": None, "2.npy": 4}
    assert len(by_name("video,count\n2.npy,1\n2.npy,5\n", status=1)["failed"]) == 2


def test_replacing_lets_a_source_give_a_stored_name_to_another_video():
    write_array("bo/0.npy", 10), write_array("bo/z.npy", 0)
    load("bo/labels.csv", "--replace", rows="video,count\n0.npy,7\nz.npy,8\n")
    assert counts() == COUNTS | {"0.npy": 7, "z.npy": 8}


DRAFTABLE = "video,split,count,draft\n0.npy,train,2,\n1.npy,train,3,\n2.npy,test,4,\n"
TAKEN_BACK = {
    "a blanked count": DRAFTABLE.replace(",2,", ",,"),
    "a draft flag": DRAFTABLE.replace(",2,", ",2,yes"),
    "a blanked split": DRAFTABLE.replace("train,2", ",2"),
}


@pytest.mark.parametrize("edit", TAKEN_BACK)
@pytest.mark.parametrize("is_read_first", [False, True])
@pytest.mark.parametrize("move", [("ann", "moved"), ("ann/labels.csv", "ann/renamed.csv")])
def test_what_a_moved_manifest_takes_back_is_refused_and_not_ignored(move, is_read_first, edit):
    shutil.move(*move)
    manifest, before = "ann/labels.csv".replace(*move), stored("0.npy")
    if is_read_first:
        assert load(manifest)["labels"] == UNCHANGED
    [failed] = load(manifest, rows=TAKEN_BACK[edit], status=1)["failed"]
    assert failed["id"] == "0.npy" and "moved" in failed["reason"] and stored("0.npy") == before
    load(manifest, "--replace")
    assert None in (stored("0.npy").labels.truth, stored("0.npy").split)


@pytest.mark.parametrize("edit", TAKEN_BACK)
def test_a_second_source_s_blank_or_draft_is_named_and_erases_nothing(edit, monkeypatch, here):
    before = contents("features.zarr")
    Path("ann/bo.csv").write_text(TAKEN_BACK[edit])
    result = invoke("store", "import", "ann/bo.csv", "--fps", 10, "--plan", "dense")
    assert "keeps those of 0.npy" in result.stderr and contents("features.zarr") == before
    monkeypatch.setenv("PIPELINE_CACHE", str(here / "another"))  # Now the first may have moved.
    load("ann/bo.csv", status=1)
    assert contents("features.zarr") == before


def test_a_manifest_that_moved_away_from_its_files_is_not_ignored_either():
    shutil.move("ann/labels.csv", "labels.csv")
    assert load("labels.csv", "--skip-missing")["labels"] == UNCHANGED
    for rows in TAKEN_BACK.values():
        [failed] = load("labels.csv", "--skip-missing", rows=rows, status=1)["failed"]
        assert failed["id"] == "0.npy" and "--from" in failed["reason"]


def test_a_blank_that_was_filled_later_stays_no_conflict():
    load("ann/labels.csv", rows=ANN.replace(",2", ","))
    by_name("video,count\n0.npy,8\n")
    Path("fix.csv").unlink()
    assert load("ann/labels.csv")["labels"] == UNCHANGED and counts()["0.npy"] == 8


def test_a_stored_label_can_be_flagged_as_a_draft_by_name():
    by_name("video,draft\n0.npy,yes\n", status=1)
    assert by_name("video,count,draft\n0.npy,2,yes\n")["labels"]["changed"] == 1
    assert stored("0.npy").labels.draft and counts() == COUNTS


def test_the_printed_undo_keeps_the_rows_that_the_command_added():
    for i in range(3, 8):
        write_array(f"ann/{i}.npy", i)
    added = {f"{i}.npy": 1 for i in range(3, 8)}
    rows = ANN.replace(",2", ",5").replace("2.npy,test,4\n", "")
    Path("ann/labels.csv").write_text(rows + "".join(f"{name},test,1\n" for name in added))
    shutil.move("features.zarr", store := "my store.zarr")
    said = invoke("store", "import", "ann/labels.csv", "--fps", 10, "--store", store).stderr
    [undo] = [line for line in said.splitlines() if "To undo" in line]
    assert "keep the 5 added rows" in undo
    invoke(*shlex.split(undo.partition(": pipeline ")[2]))
    assert counts(store) == COUNTS | added
    assert "Dropped 5 rows" in invoke("store", "labels", store, "--restore", 0).stderr
    assert counts(store) == COUNTS


WITH_SETS = "video,cycles,sets\n0.npy,0-9 20-30,0-9 squat; 20-30\n"
SETS = LabelledSet(0, 9, "squat"), LabelledSet(20, 30)


def test_sets_are_kept_by_every_command():
    load("ann/sets.csv", rows=WITH_SETS)
    assert stored("0.npy").labels.sets == SETS
    load("ann/labels.csv")
    invoke("store", "labels", "--out", "out.csv")
    invoke("store", "copy", "features.zarr", "b.h5")
    by_name(WITH_SETS.replace("squat", "lunge"))
    assert "squat, 20-30 → 0-9 lunge" in invoke("store", "labels", "--history").stdout
    assert open_store("b.h5").info("0.npy").labels.sets == SETS
    invoke("store", "merge", "features.zarr", "b.h5", "c.zip", status=1)
    invoke("store", "copy", "features.zarr", "b.h5")
    assert open_store("b.h5").info("0.npy").labels.sets[0].name == "lunge"
    invoke("store", "labels", "--from", "out.csv")
    assert stored("0.npy").labels.sets == SETS
    invoke("store", "labels", "--restore", 0)
    assert not stored("0.npy").labels.sets


def test_cycles_never_change_under_another_source_s_sets():
    cycles = "video,cycles\n0.npy,0-9 20-30\n"
    load("ann/cycles.csv", rows=cycles), load("ann/sets.csv", rows=WITH_SETS)
    moved = cycles.replace("20-30", "10-19")
    assert "sets.csv" in load("ann/cycles.csv", rows=moved, status=1)["failed"][0]["reason"]
    assert "sets" in by_name(moved, status=1)["failed"][0]["reason"]
    by_name("video,cycles,sets\n0.npy,0-9 10-19,\n")
    assert (stored("0.npy").labels.cycles[1], stored("0.npy").labels.sets) == ((10, 19), ())


def test_a_count_is_never_erased_from_under_another_source_s_cycles():
    by_name("video,cycles\n0.npy,0-9 9-20\n")
    load("ann/labels.csv", rows=ANN.replace(",2", ","))
    assert counts() == COUNTS


def test_of_a_video_s_two_names_a_copy_keeps_the_checked_one():
    load("all.csv", "--store", "b.zarr", rows="video,split,count,draft\nann/0.npy,train,2,yes\n")
    invoke("store", "copy", "b.zarr", "features.zarr")
    invoke("store", "copy", "features.zarr", "b.zarr")
    assert counts() == counts("b.zarr") == COUNTS
