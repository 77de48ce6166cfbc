// Edits of a sorted list of cycles, each [first frame, frame after the last]. None changes its input.

import { clamp } from "./time.js";

export const SHORTEST = 2; // frames: away, and back

const length = ([first, last]) => last - first;
export const middle = ([first, last]) => (first + last) / 2;

export const usualLength = (cycles) => cycles.map(length).sort((a, b) => a - b)[cycles.length >> 1];
export const overlaps = (one, other) => one[0] < other[1] && other[0] < one[1];
export const holds = (range, cycle) => range[0] <= middle(cycle) && middle(cycle) < range[1];
export const sorted = (ranges) => ranges.toSorted((a, b) => a[0] - b[0]);

/** The index of the cycle that holds a frame, or -1. */
export function at(cycles, frame) {
  return cycles.findIndex(([first, last]) => first <= frame && frame < last);
}

export function nearest(cycles, frame) {
  const distances = cycles.map(([first, last]) => Math.max(first - frame, frame + 1 - last, 0));
  return distances.indexOf(distances.reduce((a, b) => Math.min(a, b), Infinity));
}

/** Without the overlaps and empty cycles that a benchmark or a mistyped cell may hold. */
export function tidied(cycles) {
  return cycles
    .map(([first, last], i) => [first, Math.min(last, cycles[i + 1]?.[0] ?? last)])
    .filter((cycle) => length(cycle) > 0);
}

/** Lay a cycle over the others. One that loses half of its length or more is removed. */
export function added(cycles, [first, last]) {
  if (last - first < SHORTEST) return cycles;
  const others = cycles.flatMap((cycle) => {
    if (!overlaps(cycle, [first, last])) return [cycle];
    const rest = middle(cycle) < first ? [cycle[0], first] : [last, cycle[1]];
    return 2 * length(rest) > length(cycle) ? [rest] : [];
  });
  return sorted([...others, [first, last]]);
}

/** Move one end (0 or 1) of a cycle. A neighbour that touches it follows; another stops it. */
export function resized(cycles, index, side, frame, { start, end }) {
  const changed = cycles.map((cycle) => [...cycle]);
  const [cycle, neighbour] = [changed[index], changed[index + (side ? 1 : -1)]];
  const joined = neighbour?.[1 - side] === cycle[side];
  const outwards = side ? SHORTEST : -SHORTEST;
  const outer = joined ? neighbour[side] - outwards : (neighbour?.[1 - side] ?? (side ? end : start));
  const inner = cycle[1 - side] + outwards;
  const [low, high] = side ? [inner, outer] : [outer, inner];
  if (low > high) return cycles;
  cycle[side] = clamp(frame, low, high);
  if (joined) neighbour[1 - side] = cycle[side];
  return changed;
}

export function moved(cycles, index, frames, bounds) {
  const leading = frames > 0 ? 1 : 0;
  const stretched = resized(cycles, index, leading, cycles[index][leading] + frames, bounds);
  const gained = stretched[index][leading] - cycles[index][leading];
  return resized(stretched, index, 1 - leading, cycles[index][1 - leading] + gained, bounds);
}

/** Cut at a frame or, if that is at an end, in the middle. */
export function split(cycles, index, frame = -1) {
  const [first, last] = cycles[index];
  if (last - first < 2 * SHORTEST) return cycles;
  const cut = frame - first >= SHORTEST && last - frame >= SHORTEST ? frame : (first + last) >> 1;
  return cycles.toSpliced(index, 1, [first, cut], [cut, last]);
}

export function merged(cycles, index) {
  return cycles[index + 1] ? cycles.toSpliced(index, 2, [cycles[index][0], cycles[index + 1][1]]) : cycles;
}

export const doubled = (set) => set.flatMap((cycle) => split([cycle], 0));

/** Join pairs. An odd last cycle is half a repetition, and is removed. */
export function halved(set) {
  return set.flatMap((cycle, i) => (i % 2 ? [[set[i - 1][0], cycle[1]]] : []));
}
