// Sets are not saved: they follow from the rests between cycles, and from changes of action.

import { doubled, halved, median, respaced } from "./cycles.js";

// As in heads/scenes/sets.py, so that an edit does not regroup a draft.
const SHORTEST_REST = 1.5; // seconds
const OVER_USUAL = 2.5;
const FEWEST_PAUSES = 3;

/** `breaks` are frames where a set starts with no rest before it; `time` turns frames to seconds. */
export function setsOf(cycles, breaks, time) {
  const gaps = cycles.slice(1).map(([first], i) => time(first) - time(cycles[i][1]));
  const period = median(cycles.map(([first, last]) => time(last) - time(first)));
  const usual = gaps.length >= FEWEST_PAUSES ? median(gaps) : 0;
  const rest = Math.max(SHORTEST_REST, period, OVER_USUAL * usual);
  const sets = [];
  cycles.forEach((cycle, i) => {
    if (!i || gaps[i - 1] >= rest || breaks.some((frame) => parts(frame, cycles[i - 1], cycle))) sets.push([]);
    sets.at(-1).push(cycle);
  });
  return sets;
}

/** Whether a break at this frame lies between two cycles. */
export function parts(frame, before, after) {
  return before[0] + before[1] < 2 * frame && 2 * frame <= after[0] + after[1];
}

export const overlap = (one, other) => one[0][0] < other.at(-1)[1] && other[0][0] < one.at(-1)[1];

/** Cycles for another total: one set doubled or halved if that gives it, else all respaced. */
export function withTotal(sets, total) {
  const now = sets.flat().length;
  for (const change of [doubled, halved]) {
    const chosen = sets.find((set) => now - set.length + change(set).length === total);
    if (chosen) return sets.flatMap((set) => (set === chosen ? change(set) : set));
  }
  let passed = 0;
  const share = (cycles) => Math.round((cycles * total) / now);
  return sets.flatMap((set) => respaced(set, -share(passed) + share((passed += set.length))));
}
