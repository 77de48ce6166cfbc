"""How many frames a video has and when they are shown. Header counts are never used."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from data.sources.folders import is_image_sequence
from data.sync.survey import FRAME_FOLDER_FPS, Length, check_length
from data.timeline import Timeline
from extract.video.container import LONGEST_GAP_IN_A_STREAM
from extract.video.decode import video_levels
from extract.video.image_sequences import ImageSequence
from extract.video.index import decoded_index, packet_index, stream_info


def probe(path: Path, thorough: bool = False) -> Length:
    """Find a video's frame times from its packets if possible, and else by decoding it.

    `thorough` always decodes. Images have no times, so usually only their number is returned.
    """
    if is_image_sequence(path):
        images = ImageSequence(path)
        if images.levels:  # Only a timeline can hold levels. `--fps` replaces this rate.
            return Timeline.constant(len(images), FRAME_FOLDER_FPS, images.levels)
        return len(images)
    info = stream_info(path)
    index = (None if thorough else packet_index(path)) or decoded_index(path)
    frames = index.packets[index.packet_of]
    times = _repaired(frames["pts"] * info.time_base, info.frame_interval, info.may_jump)
    steps, last = np.diff(times), frames["duration"][-1] * info.time_base
    # A last frame's duration is often left out, or rounded more coarsely than the rest.
    typical = float(steps[-30:].mean()) if len(steps) else info.frame_interval
    end = times[-1] + (last if last > 1.5 * typical else typical)
    check_length(len(times), end - times[0])
    return replace(Timeline.from_times(np.append(times, end)), levels=video_levels(path))


def _repaired(times: NDArray[np.float64], interval: float, can_jump: bool) -> NDArray[np.float64]:
    """Make timestamps rise: fill in absent ones, spread equal ones, and close a stream's jumps."""
    numbers = np.arange(len(times))
    known = np.flatnonzero(np.isfinite(times))
    times = times[known]
    if can_jump and len(times):
        steps = np.diff(times)
        jumps = (steps < 0) | (steps > LONGEST_GAP_IN_A_STREAM)
        times = np.append(0, np.where(jumps, interval * np.diff(known), steps).cumsum())
    times, first = np.unique(np.sort(times), return_index=True)  # AVI's are out of order.
    if len(times) < 2:
        return numbers.astype(float) * interval
    known = known[first]
    return np.interp(numbers, known, times) + (numbers - numbers.clip(*known[[0, -1]])) * interval
