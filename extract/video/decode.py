"""Streaming the frames that are wanted, and decoding as few others as exactness allows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from data.errors import MiscountError
from data.sources.folders import frames_in
from extract.video.container import open_video
from extract.video.pictures import read_image
from extract.video.probe import Index, every_frame, read_index

# Below this many pixels in all, skipping saves too little to give up checking every frame.
WORTH_SKIPPING = 100_000_000
_FRAMES_ALWAYS_CHECKED = 16


def decode(
    path: Path, n_frames: int, wanted: Sequence[int], threads: int = 1
) -> Iterator[av.VideoFrame]:
    """Yield the frames numbered in `wanted`, which rises. Trust them only if this ends cleanly."""
    if path.is_dir():
        images = frames_in(path)
        if len(images) != n_frames:
            raise MiscountError("its images changed while it was being read; run again")
        yield from (read_image(images[number]) for number in wanted)
        return
    done = 0
    with open_video(path, threads) as (container, stream):
        large = stream.width * stream.height * n_frames > WORTH_SKIPPING
        index = read_index(path) if large and len(wanted) < n_frames else None
        if index and len(index.shown) == n_frames:
            for frame in _skipping(container, stream, index, wanted):
                done += 1
                yield frame
            if done == len(wanted):
                return
    with open_video(path, threads) as (container, stream):
        seen = 0
        for seen, frame in enumerate(every_frame(container, stream), start=1):
            if done < len(wanted) and wanted[done] == seen - 1:
                done += 1
                yield frame
    if seen != n_frames:
        raise MiscountError(f"it presents {seen} frames, not {n_frames}; convert it to H.264")


def _skipping(
    container: av.container.InputContainer,
    stream: av.VideoStream,
    index: Index,
    wanted: Sequence[int],
) -> Iterator[av.VideoFrame]:
    """Decode only from each wanted frame's keyframe up to it. Stop at anything irregular."""
    n_frames = len(index.shown)
    # The first frames show whether packets are frames, and the last that the end is there.
    checked = np.union1d(wanted, [*range(min(_FRAMES_ALWAYS_CHECKED, n_frames)), n_frames - 1])
    targets = index.shown[checked]
    keys = np.flatnonzero(index.keys)
    nearest = keys.searchsorted(targets, side="right") - 1
    # In an open GOP, a frame shown before its keyframe also needs the GOP before.
    nearest -= index.stamps[keys[nearest]] > index.stamps[targets]
    fed, is_target = np.zeros((2, len(index.stamps)), bool)
    is_target[targets] = True
    for key, target in dict(sorted(zip(keys[nearest.clip(0)], targets, strict=True))).items():
        fed[key : target + 1] = True

    def frames() -> Iterator[av.VideoFrame]:
        codec = stream.codec_context
        packets = (packet for packet in container.demux(stream) if packet.size)
        for i, packet in zip(range(len(fed)), packets, strict=False):
            if fed[i]:
                codec.skip_frame = "DEFAULT" if is_target[i] else "NONREF"
                yield from codec.decode(packet)
                if i + 1 == len(fed) or not fed[i + 1]:
                    yield from codec.decode(None)
                    codec.flush_buffers()

    passed, held, done = 0, None, 0
    try:
        for frame in frames():
            if frame.is_corrupt or frame.pts is None or frame.pts > index.stamps[targets[passed]]:
                return
            if frame.pts == index.stamps[targets[passed]]:
                if done < len(wanted) and checked[passed] == wanted[done]:
                    done += 1
                    if held is not None:
                        yield held
                    held = frame  # The last one waits until the whole file has passed.
                passed += 1
                if passed == len(targets):
                    yield from [] if held is None else [held]
                    return
    except av.FFmpegError:
        return
