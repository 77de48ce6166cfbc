"""From jobs to features: decoding threads feed clips, which are batched across videos."""

import queue
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from data.errors import VideoError
from data.filling import jobs as jobs_module
from data.filling.content import content_hash, stamp
from data.filling.jobs import Job
from data.store.formats.base import Features
from data.support.parallel import cores
from extract.encoders.swin.model import PICTURE
from extract.engine.lanes import Clip, Encoder
from extract.video.decode import decode
from extract.video.pictures import Converter, Picture

_CLIPS_AHEAD = 128


@dataclass
class Outcome(jobs_module.Outcome):
    waiting: int = 1  # Its decoding, and each clip on its way through the encoder.


@dataclass(frozen=True)
class _Piece:
    outcome: Outcome
    clip: Clip
    grid: int
    places: list[Features]  # The slices of the outcome that this clip's tokens fill.


def encode(
    encoder: Encoder, jobs: Iterable[Job], advance: Callable[[int], None]
) -> Generator[Outcome, None, None]:
    """Yield each job's features, or why it failed, as soon as it is finished."""
    batches: defaultdict[tuple[int, int], list[_Piece]] = defaultdict(list)
    running: deque[tuple[list[_Piece], Future[Features]]] = deque()

    def submit(pieces: list[_Piece]) -> None:
        running.append((pieces, encoder.submit([piece.clip for piece in pieces], pieces[0].grid)))

    def settle(outcome: Outcome) -> Iterator[Outcome]:
        outcome.waiting -= 1
        if not outcome.waiting:
            yield outcome

    def collect(keep: int) -> Iterator[Outcome]:
        while running and (len(running) > keep or running[0][1].done()):
            pieces, future = running.popleft()
            for piece, features in zip(pieces, future.result(), strict=True):
                for place in piece.places:
                    place[:] = features
                advance(len(features) * len(piece.places))
                yield from settle(piece.outcome)

    with closing(_decode_ahead(jobs, encoder)) as arrivals:
        for arrival in arrivals:
            if isinstance(arrival, Outcome):
                yield from settle(arrival)
            elif arrival:
                arrival.outcome.waiting += 1
                shape = len(arrival.clip), arrival.grid
                batches[shape].append(arrival)
                if len(batches[shape]) >= encoder.batch_size(shape[0]):
                    submit(batches.pop(shape))
            yield from collect(keep=2 * encoder.lanes)
    for pieces in batches.values():
        submit(pieces)
    yield from collect(keep=0)


def _decode_ahead(
    jobs: Iterable[Job], encoder: Encoder
) -> Generator[_Piece | Outcome | None, None, None]:
    """Yield pieces, each job's outcome after its last piece, and None while there is nothing."""
    decoders = max(1, cores() // (2 if encoder.on_gpu else 4))
    threads = min(cores(), 4)
    arrivals: queue.Queue[_Piece | Outcome | BaseException | None] = queue.Queue(_CLIPS_AHEAD)
    remaining, stopped = deque(jobs), threading.Event()

    def work() -> None:
        try:
            while not stopped.is_set():
                try:
                    job = remaining.popleft()
                except IndexError:
                    break
                outcome = Outcome(job, _allocate(job, encoder.channels), encoder.made_by)
                try:
                    for piece in _pieces(outcome, threads):
                        if stopped.is_set():
                            return
                        arrivals.put(piece)
                except (VideoError, OSError) as error:
                    outcome.error = (
                        error if isinstance(error, VideoError) else VideoError(error.strerror)
                    )
                arrivals.put(outcome)
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    for _ in range(decoders):
        threading.Thread(target=work, daemon=True).start()
    try:
        while decoders:
            try:
                arrival = arrivals.get(timeout=0.1)
            except queue.Empty:
                yield None
                continue
            if isinstance(arrival, BaseException):
                raise arrival
            decoders -= arrival is None
            yield arrival
    finally:
        stopped.set()
        with suppress(queue.Empty):
            while True:
                arrivals.get_nowait()


def _allocate(job: Job, channels: int) -> list[Features]:
    shapes = ((len(entry.cut.edges) - 1, entry.grid, entry.grid, channels) for entry in job.entries)
    return [np.empty(shape, np.float16) for shape in shapes]


def _pieces(outcome: Outcome, threads: int) -> Iterator[_Piece]:
    """Yield each distinct clip once its frames are decoded, keeping a frame only while needed."""
    job = outcome.job
    places: defaultdict[tuple[tuple[int, ...], int], list[Features]] = defaultdict(list)
    for entry, features in zip(job.entries, outcome.features, strict=True):
        by_clip = features.reshape(len(entry.cut.clips), -1, *features.shape[1:])
        for numbers, place in zip(entry.cut.clips.tolist(), by_clip, strict=True):
            places[tuple(numbers), entry.grid].append(place)
    clips = deque(sorted(places, key=lambda clip: clip[0][-1]))
    last_use = {number: clip for clip in clips for number in clip[0]}
    wanted, convert = sorted(last_use), Converter()
    pictures: dict[int, Picture] = {}
    frames = decode(job.path, job.entries[0].video.timeline.n_frames, wanted, threads)
    for number, frame in zip(wanted, frames, strict=True):
        pictures[number] = convert(frame, PICTURE, PICTURE)
        while clips and clips[0][0][-1] == number:
            numbers, grid = clip = clips.popleft()
            yield _Piece(outcome, [pictures[n] for n in numbers], grid, places[clip])
            for used in {n for n in numbers if last_use[n] == clip}:
                del pictures[used]
    # Another machine can see another stamp on the same file.
    if stamp(job.path) != job.stamp and content_hash(job.path) != job.content:
        raise VideoError("the file changed while it was being read; run again")
