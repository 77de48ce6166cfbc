import functools
import http.server
import itertools
import re
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import msgspec
import numpy as np
import obstore
import pytest
from botocore.credentials import RefreshableCredentials
from moto.server import ThreadedMotoServer
from support import KIND, ask, contents, features_of, fill, flip_byte, invoke, record

from data import open_store
from data.errors import PipelineError
from data.labels.history import set_rows
from data.store.store import Store
from data.views import DENSE

VIDEOS = [record(f"{i}.mp4", split="train" if i < 3 else "test", count=i + 2) for i in range(4)]


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="team")
    yield client
    server.stop()


@pytest.fixture
def web(here):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=here)
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_a_store_goes_through_every_format_unchanged(here, s3):
    fill("a.zarr", VIDEOS), fill("a.zarr", VIDEOS[:1], labels="other")
    chain = ["a.zarr", "b.h5", "c.zip", "s3://team/d.zarr", "e.zarr"]
    for source, target in itertools.pairwise(chain):
        assert ask("store", "copy", source, target)["copied"] == 8
        assert contents(target) == contents("a.zarr")
        assert ask("store", "copy", source, target)["copied"] == 0


def test_a_broken_upload_is_resumed(here, s3):
    fill("a.zarr", VIDEOS)
    invoke("store", "copy", "a.zarr", "s3://team/r")
    s3.delete_object(Bucket="team", Key=f"r/views/dense/{DENSE.key(VIDEOS[0])}/zarr.json")
    assert ask("store", "copy", "a.zarr", "s3://team/r")["copied"] == 1
    s3.put_object(Bucket="team", Key=f"r/views/dense/{DENSE.key(VIDEOS[1])}/c/0/0/0/0", Body=b"x")
    assert ask("store", "verify", "s3://team/r", "--repair")["problems"][0]["id"] == "1.mp4"
    assert ask("store", "copy", "a.zarr", "s3://team/r")["copied"] == 1
    assert contents("s3://team/r") == contents("a.zarr")
    assert "s3://nothing/r" in invoke("store", "info", "s3://nothing/r", status=1).stderr


def test_http_is_read_once_and_then_from_the_cache(web, monkeypatch, here):
    monkeypatch.setenv("PIPELINE_CACHE", str(here / "cache"))
    address, requests = web
    fill("a.zarr", VIDEOS)
    assert "store copy" in invoke("store", "info", f"{address}/a.zarr", status=1).stderr
    invoke("store", "copy", "a.zarr", "b.zarr")
    for _ in range(2):
        assert contents(f"{address}/b.zarr") == contents("a.zarr")
    assert sum("/c/" in path for path in requests) == 8


def test_a_teammate_with_only_the_store_gets_the_same_metrics(web, s3):
    fill("a.zarr", VIDEOS, ["uniform1", "uniform4", "uniform8"])
    for target in ("b.zarr", "b.h5", "b.zip", "s3://team/t"):
        invoke("store", "copy", "a.zarr", target)
    results = []
    for i, store in enumerate(["a.zarr", "b.h5", "b.zip", "s3://team/t", f"{web[0]}/b.zarr"]):
        invoke("train", "--store", store, "--epochs", 1, "--out", f"runs/{i}")
        results.append(ask("evaluate", f"runs/{i}")["predictions"])
    assert results == [results[0]] * 5 and len(results[0]) == 1


def test_a_copy_keeps_some_views_and_splits_on_a_pooled_grid(here):
    fill("a.zarr", VIDEOS)
    invoke("store", "copy", "a.zarr", "b.h5", "--view", "dense", "--split", "test", "--grid", 1)
    store = open_store("b.h5")
    assert (store.ids(), store.views()) == (["3.mp4"], [DENSE])
    expected = features_of(VIDEOS[3], "dense").astype(float).mean(axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(store.read("3.mp4", "dense").features, expected, atol=2e-3)
    assert "'dense'" in invoke("store", "copy", "a.zarr", "c.h5", "--view", "dens", status=2).stderr
    fill("unsplit.zarr", [record("a.mp4", split=None)])
    refused = invoke("store", "copy", "unsplit.zarr", "c.h5", "--split", "test", status=2)
    assert "no split 'test'. There are none." in refused.stderr


def test_a_copy_follows_corrections_but_never_overwrites_its_own(here):
    fill("a.zarr", VIDEOS)
    invoke("store", "copy", "a.zarr", "b.zarr")
    set_rows(fill("a.zarr", [record("0.mp4", count=9)]), [], dropped=["1.mp4"])
    invoke("store", "copy", "a.zarr", "b.zarr")
    assert contents("b.zarr") == contents("a.zarr")
    fill("b.zarr", [record("0.mp4", count=7)])
    assert "0.mp4" in invoke("store", "copy", "a.zarr", "b.zarr", status=1).stderr
    invoke("store", "copy", "a.zarr", "b.zarr", "--force")
    assert open_store("b.zarr").info("0.mp4").labels.count == 9


def test_damage_is_not_copied(here):
    fill("a.zarr", VIDEOS)
    flip_byte(Path("a.zarr/views/dense", DENSE.key(VIDEOS[2]), "c/0/0/0/0"))
    result = ask("store", "copy", "a.zarr", "b.zip", status=1)
    assert (result["copied"], result["failed"][0]["id"]) == (7, "2.mp4")
    assert not open_store("b.zip").has("2.mp4", "dense")


def test_a_folder_zipped_by_hand_opens(here):
    fill("a.zarr", VIDEOS)
    assert contents(shutil.make_archive("b", "zip", ".", "a.zarr")) == contents("a.zarr")


def test_merging_gives_the_whole(here):
    fill("a.zarr", VIDEOS[:3]), fill("b.h5", VIDEOS[2:]), fill("whole.zarr", VIDEOS)
    invoke("store", "merge", "a.zarr", "b.h5", "c.zarr")
    assert contents("c.zarr") == contents("whole.zarr")


@pytest.mark.parametrize(
    ("video", "options", "named"),
    [
        (record("0.mp4", count=9), {}, "0.mp4 (count"),
        (record("0.mp4", split="test", count=2), {}, "0.mp4 (split"),
        (record("0.mp4", content="other", count=2), {}, "0.mp4 (content"),
        (record("x"), {"grid": 1}, "grid of 1"),
        (record("x"), {"kind": msgspec.structs.replace(KIND, encoder="f")}, "encoder weights"),
    ],
)
def test_merging_refuses_conflicts_by_name(video, options, named, here):
    fill("a.zarr", VIDEOS[:1]), fill("b.zarr", [video], **options)
    assert named in invoke("store", "merge", "a.zarr", "b.zarr", "c.zarr", status=1).stderr
    assert not Path("c.zarr").exists()


def test_a_smaller_copy_keeps_the_grid_that_counting_needs(here):
    fill("a.zarr", VIDEOS, grid=7)
    invoke("store", "copy", "a.zarr", "b.zarr", "--grid", 2)
    grids = {name: view["grid"] for name, view in ask("store", "info", "b.zarr")["views"].items()}
    assert grids == {"dense": 3, "uniform4": 2}


def test_features_that_were_pooled_by_different_ways_never_mix(here):
    fill("three.zarr", VIDEOS, grid=3), fill("two.zarr", VIDEOS, ["uniform4"], grid=2)
    invoke("store", "copy", "three.zarr", "b.zarr", "--grid", 2, "--view", "uniform4")
    assert "3 then 2" in invoke("store", "merge", "b.zarr", "two.zarr", "c.zarr", status=1).stderr
    invoke("store", "copy", "two.zarr", "b.zarr", status=1)


def test_on_s3_the_second_of_two_racing_revisions_is_written_after_the_first(s3):
    fill("s3://team/race", VIDEOS[:1])
    first, second = (open_store("s3://team/race") for _ in range(2))
    assert first.rows() == second.rows()
    set_rows(first, VIDEOS[1:2]), set_rows(second, VIDEOS[2:3])
    assert open_store("s3://team/race").videos() == VIDEOS[:3]


def test_on_s3_the_first_of_two_racing_writers_keeps_its_kind_and_its_entry(s3):
    late = Store("s3://team/kind")
    late.exists = lambda: False  # It looked before the other wrote.
    assert not late.views()
    expected = contents(fill("s3://team/kind", VIDEOS[:1]).location)
    with pytest.raises(PipelineError, match="another kind"):
        late.prepare(msgspec.structs.replace(KIND, encoder="f"), {})
    other = features_of(VIDEOS[0], "dense") + 1
    late.write(VIDEOS[0], DENSE, DENSE.cut(VIDEOS[0]), other, {})
    assert contents("s3://team/kind") == expected


@pytest.mark.parametrize("overtaken_at", range(4))
def test_on_s3_two_writers_of_one_entry_leave_it_whole(overtaken_at, s3, monkeypatch):
    monkeypatch.setattr("data.store.formats.zarr_objects._CHUNK_BYTES", 512)
    location = f"s3://team/overtaken-{overtaken_at}"
    slow, quick = fill(location, VIDEOS[1:2], ["dense"]), Store(location)
    video, put, puts = VIDEOS[0], obstore.put, itertools.count()
    ours, cut = features_of(video, "dense"), DENSE.cut(video)

    def overtaken(*arguments, **options):
        if next(puts) == overtaken_at:  # before one of three chunks, or before the metadata
            quick.write(video, DENSE, cut, ours + 1, {})
        return put(*arguments, **options)

    monkeypatch.setattr(obstore, "put", overtaken)
    slow.write(video, DENSE, cut, ours, {})
    assert next(puts) == 8
    read = open_store(location).read(video, DENSE).features
    np.testing.assert_array_equal(read[: 7 * overtaken_at], ours[: 7 * overtaken_at])
    np.testing.assert_array_equal(read[7 * overtaken_at :], ours[7 * overtaken_at :] + 1)


def test_on_s3_an_unreadable_chunk_that_was_left_behind_is_replaced(s3):
    s3.put_object(Bucket="team", Key=f"u/views/dense/{DENSE.key(VIDEOS[0])}/c/0/0/0/0", Body=b"x")
    read = fill("s3://team/u", VIDEOS[:1], ["dense"]).read(VIDEOS[0], DENSE).features
    np.testing.assert_array_equal(read, features_of(VIDEOS[0], "dense"))


@pytest.fixture
def moody(here, monkeypatch):
    """A server of `here`, for HTTP and as S3, whose replies `answer(handler)` may take over."""
    for module in ("s3", "web"):
        monkeypatch.setattr(f"data.store.formats.{module}.FIRST_WAIT", 0.001)
        monkeypatch.setattr(f"data.store.formats.{module}.LONGEST_WAIT", 0.002)
    monkeypatch.setenv("PIPELINE_CACHE_MB", "0")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if not self.answer():
                super().do_GET()

        def do_HEAD(self):
            self.reply(200, {"x-amz-bucket-region": "eu-north-1"})

        def reply(self, status, headers, body=b""):
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            head = f"HTTP/1.1 {status} So\r\nConnection: close\r\n{lines}\r\n"
            return self.wfile.write(head.encode() + body)

        def log_message(self, *_):
            pass

    fill("a.zarr", VIDEOS[:1]), invoke("store", "copy", "a.zarr", "team/b.zarr")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        Handler.address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", Handler.address)
        yield Handler
        server.shutdown()


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_busy_server_is_asked_again_but_not_for_ever(scheme, moody):
    store = Store(f"{'s3:/' if scheme == 's3' else moody.address}/team/b.zarr")
    refusals = [503] * 9
    moody.answer = lambda self: refusals and self.reply(refusals.pop(), {"Content-Length": 0})
    assert store.kind == KIND and not refusals
    refusals += [503] * 50
    with pytest.raises(PipelineError, match=r"cannot be reached.*503"):
        store.grid(DENSE)


def test_chunked_replies_are_read_even_if_some_break_off_and_are_bounded(moody, monkeypatch):
    turns = itertools.cycle([b"", b"0\r\n\r\n"])

    def chunked(self):
        content = Path(self.path[1:]).read_bytes()
        body = b"".join(b"%x\r\n%b\r\n" % (len(p), p) for p in (content[:9], content[9:]))
        return self.reply(200, {"Transfer-Encoding": "chunked"}, body + next(turns))

    moody.answer = chunked
    assert contents(f"{moody.address}/team/b.zarr") == contents("a.zarr")
    monkeypatch.setattr("data.limits.METADATA_BYTES", 20)
    assert "limit" in invoke("store", "info", f"{moody.address}/team/b.zarr", status=1).stderr


def test_s3_is_signed_for_the_bucket_s_region_with_the_role_s_newest_keys(moody, monkeypatch):
    issued, signatures = itertools.count(), []

    def issue():
        expiry = datetime.now(UTC) + timedelta(seconds=30)
        keys = {"access_key": f"key{next(issued)}", "secret_key": "dummy", "token": "dummy"}
        return keys | {"expiry_time": expiry.isoformat()}

    role = RefreshableCredentials.create_from_metadata(issue(), issue, "test")
    monkeypatch.setattr(boto3.Session, "get_credentials", lambda _: role)
    moody.answer = lambda self: signatures.append(self.headers["Authorization"])
    store = Store("s3://team/b.zarr")
    assert store.kind == KIND
    time.sleep(0.2)  # obstore asks no more often than ten times a second.
    assert store.grid(DENSE) == 2
    first, second = (re.search(r"Credential=(\w+)/\d+/eu-north-1/", s)[1] for s in signatures)
    assert first != second


def test_a_forked_worker_is_told_how_to_read_s3_and_does_not_hang(moody, monkeypatch):
    store = Store("s3://team/b.zarr")
    monkeypatch.setattr("data.store.formats.s3._PROCESS", 0)
    with pytest.raises(PipelineError, match="spawn"):
        store.exists()
