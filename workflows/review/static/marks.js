// Edits of marks: {cycles, sets}. A set is [start, end, name], and holds the cycles whose middles lie in it.
// Only the server groups cycles by their rests. Here, sets follow their cycles.

import { added, holds, middle, nearest, overlaps, sorted, tidied } from "./cycles.js";

export const cyclesOf = (marks, set) => marks.cycles.filter((cycle) => holds(set, cycle));
export const nearestSet = (sets, frame) => sets[nearest(sets, Math.floor(frame))];

/** Marks with other cycles. Each joins the set that `setOf` gives, and a set that loses all of its cycles is removed. */
export function withCycles(marks, changed, setOf = (cycle) => nearestSet(marks.sets, middle(cycle))) {
  const [cycles, runs] = [tidied(changed), []];
  for (const cycle of cycles) {
    const set = setOf(cycle);
    if (!runs.length || runs.at(-1).set !== set) runs.push({ set, first: cycle[0] });
    runs.at(-1).last = cycle[1];
  }
  // A bound that lies outside a set's cycles stays, as long as the cycle next to it does.
  let taken = 0;
  const sets = runs.map(({ set, first, last }, i) => {
    const old = set ? cyclesOf(marks, set) : [];
    const start = old[0]?.[0] === first ? Math.max(Math.min(set[0], first), taken) : first;
    taken = old.at(-1)?.[1] === last ? Math.min(Math.max(set[1], last), runs[i + 1]?.first ?? Infinity) : last;
    return [start, taken, set?.[2] ?? null];
  });
  const unmarked = marks.sets.filter((set) => !cyclesOf(marks, set).length && !sets.some((other) => overlaps(set, other)));
  return { count: cycles.length, cycles, sets: sorted([...sets, ...unmarked]) };
}

/** Start a new set at a cycle or, if one starts there, join it to the set before. */
export function withSetToggled(marks, index) {
  const [before, own] = [index - 1, index].map((i) => marks.sets.find((set) => holds(set, marks.cycles[i])));
  const parts = before === own
    ? [[own[0], marks.cycles[index - 1][1], own[2]], [marks.cycles[index][0], own[1], null]]
    : [[before[0], own[1], before[2] ?? own[2]]];
  return { sets: sorted([...marks.sets.filter((set) => !overlaps(set, [before[0], own[1]])), ...parts]) };
}

/**
 * Take the `found` marks within `found.span`, but keep the sets that the user has corrected or deleted:
 * those that differ from `counted`, the counter's earlier marks. The set with the `example` is always replaced.
 */
export function withRecount(marks, counted, found, example) {
  const only = (one, other) => {
    const shared = new Set(other.sets.map((set) => String(cyclesOf(other, set))));
    return one.sets.filter((set) => !shared.has(String(cyclesOf(one, set))));
  };
  const [corrected, span] = [only(marks, counted), found.span ?? [0, Infinity]];
  const isAllCorrected = marks.sets.every((set) => corrected.includes(set) || !overlaps(set, span));
  const kept = [...corrected, ...only(counted, marks)].filter((set) => (example ? !overlaps(set, example) : !isAllCorrected));
  const isReplaced = (cycle) => holds(span, cycle) && !kept.some((set) => holds(set, cycle));

  const replaced = (old, own) => {
    const staying = old.cycles.filter((cycle) => !isReplaced(cycle));
    const taken = found.cycles.filter((cycle) => isReplaced(cycle) && !staying.some((other) => holds(other, cycle)));
    const setOf = (cycle) => {
      const set = (isReplaced(cycle) ? found : old).sets.find((one) => holds(one, cycle));
      return nearestSet(old.sets.filter((other) => overlaps(other, set ?? cycle)), middle(cycle)) ?? set;
    };
    const cycles = sorted([...staying, ...taken]);
    return withCycles(old, own ? added(cycles, own) : cycles, setOf);
  };
  return { ...replaced(marks, example), counted: replaced(counted) };
}
