"""`pipeline live`, with the shipped encoder and counter."""

import json
import re
import signal
import subprocess
import threading

import numpy as np
import pytest
from figures import FPS, film, timeline
from streams import encoded, http, in_turn, serving
from support import SHARED, invoke, needs_shared, spawn, write_video

import pipeline

SQUATS = timeline([("rest", 0, 1), ("squat", 5, 6), ("rest", 0, 1)])


@pytest.fixture(scope="module")
def squats():
    """As a transport stream."""
    return b"".join(encoded(film((SQUATS, 0.5, 0.7)), fps=FPS))


def events_in(output):
    return [json.loads(line) for line in output.splitlines()]


def test_sets_are_announced_as_predict_finds_them(here):
    steps = [("squat", 5, 6), ("rest", 0, 7), ("curl", 6, 6), ("rest", 0, 1)]
    write_video("a.mp4", film((timeline(steps), 0.5, 0.7)), fps=FPS)
    events = events_in(invoke("live", "a.mp4", "--json").stdout)
    kinds = ["repetition"] * 5 + ["set"] + ["repetition"] * 6 + ["set", "end"]
    assert [event["event"] for event in events] == kinds
    assert [s.count for s in pipeline.count("a.mp4").sets] == [5, 6]
    repetitions = [event for event in events if event["event"] == "repetition"]
    ends = [*1.2 * np.arange(1, 6), *range(14, 20)]
    assert [r["end"] for r in repetitions] == pytest.approx(ends, abs=0.4)
    assert [r["count"] for r in repetitions] == list(range(1, 12))
    assert events[5]["at"] < 13 and repetitions[3]["at"] < 6
    totals = {"count": 11, "sets": 2, "at": 20, "frames": 300, "dropped": 0, "reason": "ended"}
    assert events[-1] == {"event": "end", "counts": [11], **totals}


def test_another_action_is_another_set_with_no_rest_between(here):
    steps = [("squat", 6, 7), ("jack", 7, 7), ("rest", 0, 1)]
    events = pipeline.live(write_video("a.mp4", film((timeline(steps), 0.5, 0.7)), fps=FPS))
    sets = [(event.count, event.tempo) for event in events if event.event == "set"]
    assert sets == [(6, pytest.approx(51, abs=3)), (7, pytest.approx(60, abs=3))]


def test_a_crop_chooses_the_subject(here):
    jacks = timeline([("jack", 8, 8)])
    write_video("a.mp4", film((SQUATS, 0.25, 0.5), (jacks, 0.75, 0.5)), fps=FPS)
    assert list(pipeline.live("a.mp4", crop=(0, 0, 160, 240)))[-1].count == 5
    *repetitions, last_set, total = invoke(
        "live", "a.mp4", "--crop", "160,0,160,240"
    ).output.splitlines()
    assert [line.split()[0] for line in repetitions] == list("12345678")
    assert re.match(r"Set 1: 8 repetitions, [\d.]+-[\d.]+ s, [\d.]+ a minute\. .+", last_set)
    assert total == "Total: 8 repetitions in 1 set (ended at 8.0 s)"
    assert "320x240" in invoke("live", "a.mp4", "--crop", "200,0,160,240", status=1).stderr


def test_each_subject_has_its_own_count(here):
    squats, jacks = timeline([("squat", 7, 12)]), timeline([("jack", 12, 12)])
    video = write_video("a.mp4", film((squats, 0.25, 0.5), (jacks, 0.75, 0.5)), fps=FPS)
    *events, end = pipeline.live(video)
    sets = sorted((event for event in events if event.event == "set"), key=lambda one: one.region)
    assert [one.count for one in sets] == [pytest.approx(7, abs=1), pytest.approx(12, abs=1)]
    assert [end.counts[one.subject - 1] for one in sets] == [one.count for one in sets]


def test_a_hint_holds_after_it_has_left_the_window(here):
    write_video("a.mp4", film((timeline([("jack", 24, 24)]), 0.5, 0.7)), fps=FPS)
    output = invoke("live", "a.mp4", "--first-cycle", f"0-{2 * FPS}", "--json").stdout
    assert events_in(output)[-1]["count"] == 12
    for hint in ("1-2", "2s-1s", "0s-1s 3s-4s"):
        assert "one repetition" in invoke("live", "a.mp4", "--first-cycle", hint, status=2).stderr


def test_lines_come_while_the_pipe_is_open_and_ctrl_c_gives_the_totals(squats):
    with spawn("live", "-", "--json", "--timeout", 600, stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(squats)
        process.stdin.flush()
        first = [json.loads(process.stdout.readline()) for _ in range(4)]
        process.send_signal(signal.SIGINT)
        *events, end = first + events_in(process.stdout.read())
        assert (process.wait(), process.stderr.read()) == (0, "")
    assert (end["event"], end["reason"]) == ("end", "stopped")
    assert end["count"] == len(events) - 1 >= 4


def test_a_stream_that_stalls_gives_the_totals_and_no_password(squats):
    def answer(connection):
        connection.sendall(squats)
        connection.recv(1)

    with serving(in_turn(answer)) as (host, _):
        result = invoke("live", f"tcp://me:s3cret@{host}", "--timeout", 2, "--json")
    end = events_in(result.stdout)[-1]
    assert (end["count"], end["reason"], end["dropped"]) == (5, "stalled", 0)
    assert f"tcp://{host}: nothing arrived for 2 s" in result.stderr
    assert "s3cret" not in result.output


def test_the_totals_go_on_after_a_lost_connection(squats):
    curls = b"".join(encoded(film((timeline([("curl", 6, 6)]), 0.5, 0.7)), fps=FPS))
    finite = http(curls, f"200 OK\r\nContent-Length: {len(curls)}")
    with serving(in_turn(http(squats), http(b"", "503 Busy"), finite)) as (host, _):
        events = events_in(invoke("live", f"http://{host}", "--timeout", "inf", "--json").stdout)
    first, gap, second, end = (event for event in events if event["event"] != "repetition")
    assert [one["count"] for one in (first, gap, second, end)] == [5, 5, 6, 11]
    assert gap["event"] == "gap" and gap["start"] == pytest.approx(8, abs=0.1)
    assert gap["start"] + 0.4 < gap["end"] <= second["start"]


def test_leaving_the_iterator_leaves_no_thread(squats, here):
    (here / "long.ts").write_bytes(squats * 8)
    before = set(threading.enumerate())
    events = pipeline.live("long.ts")
    assert (next(events).event, next(events).count) == ("repetition", 2)
    events.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-", "rtsp://me:s3cret@127.0.0.1/"], "one SOURCE"),
        (["-", "--crop", "1,2,3"], "--crop"),
        (["-", "--timeout", "0"], "--timeout"),
        (["-", "--timeout", "nan"], "--timeout"),
        (["."], "not a file or a pipe"),
    ],
)
def test_refusals(arguments, message):
    result = invoke("live", *arguments, "--json", status=2)
    assert message in json.loads(result.stdout)["error"] and "s3cret" not in result.output


def test_one_frame_and_a_still_picture_count_nothing(here):
    for frames in (1, 45):
        still = film((timeline([("rest", 0, frames / FPS)]), 0.5, 0.7))
        (end,) = pipeline.live(write_video("a.mp4", still, fps=FPS))
        assert (end.count, end.frames) == (0, frames)


@needs_shared
@pytest.mark.parametrize(
    ("name", "count", "start"),
    [("steady", 4, 0), ("four_with_rests", 4, 0), ("walk_in_and_out", 4, 3)],
)
def test_known_cases(name, count, start):
    first, *_, end = pipeline.live(SHARED / "cases" / f"{name}.mp4")
    assert end.count == count and first.start >= start


def test_the_noise_of_an_empty_room_is_not_counted():
    rng = np.random.default_rng(0)
    room = rng.uniform(60, 200, (20, 20, 3)).repeat(8, axis=0).repeat(8, axis=1)
    stream, events = pipeline.Counter().stream(15), []
    for _ in range(9 * 15):  # The search for subjects runs twice.
        events += stream.push((room + rng.normal(0, 4, room.shape)).astype(np.uint8))
    [end] = events + stream.close()
    assert end.count == 0
