// Between a video's frames and its seconds, through the points where its rate changes.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function interpolate(x, xs, ys) {
  let [low, high] = [0, xs.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (xs[middle] <= x) low = middle;
    else high = middle;
  }
  return ys[low] + ((ys[high] - ys[low]) * (x - xs[low])) / (xs[high] - xs[low]);
}

export function timeOf({ timeline }, frame) {
  return interpolate(frame, timeline.frames, timeline.seconds);
}

/** A fractional frame, within the video's segment. */
export function frameOf({ timeline, start, end }, time) {
  return clamp(interpolate(time, timeline.seconds, timeline.frames), start, end);
}
