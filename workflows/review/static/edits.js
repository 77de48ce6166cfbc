// The edits of the open video. Most act at the playhead, and each may return a message.

import { requestJson } from "./api.js";
import { SHORTEST, added, at, holds, middle, moved, nearest, overlaps, resized, usualLength } from "./cycles.js";
import { notice } from "./dom.js";
import { same } from "./editor.js";
import { cyclesOf, nearestSet, withCycles, withRecount, withSetToggled } from "./marks.js";
import { frameOf, timeOf } from "./time.js";

const LONGEST_TAP = 3; // times the one before; after that, a tap starts a new run
const TAP_SNAP_SECONDS = 0.12;
const NOT_IN_ONE = "Put the playhead in a repetition first.";

export class Edits {
  isCounting = false;
  #tap = null; // the latest tap: {frame, length, revision}

  constructor(editor, page) {
    [this.editor, this.page, this.player] = [editor, page, page.player];
  }

  get index() {
    return at(this.editor.shown.cycles, this.player.frame);
  }

  /** The set nearest to the playhead. */
  get set() {
    return nearestSet(this.editor.shown.sets, this.player.frame);
  }

  /** Any other change of the label, such as Undo, ends a run of taps. */
  get isTapping() {
    return this.#tap?.revision === this.editor.revision;
  }

  stopTapping() {
    this.#tap = null;
  }

  setCycles(cycles, setOf) {
    if (!same(cycles, this.editor.shown.cycles)) this.editor.mark(withCycles(this.editor.shown, cycles, setOf));
  }

  /** The nearest turning point of the movement curve, if one lies within `seconds`. */
  snapped(frame, seconds) {
    const { draft, video } = this.editor;
    const turns = this.page.snaps ? (draft?.turns ?? []) : [];
    const turn = turns[nearest(turns.map((one) => [one, one + 1]), frame)];
    return Math.abs(timeOf(video, turn) - timeOf(video, frame)) <= seconds ? turn : frame;
  }

  /** Each tap ends one repetition and starts the next. A run away from every set is a new set. */
  tap() {
    const [{ cycles, sets }, before] = [this.editor.shown, this.isTapping ? this.#tap : null];
    const isLast = this.player.frame === this.editor.video.end - 1;
    const frame = this.snapped(this.player.frame + isLast, this.player.playing ? TAP_SNAP_SECONDS : 0);
    const length = frame - before?.frame;
    const continues = length >= SHORTEST && length <= LONGEST_TAP * before.length;
    if (continues) {
      const tapped = [before.frame, frame];
      const all = sets.some((set) => overlaps(set, [before.frame - length / 2, frame + length / 2])) ? sets : [...sets, tapped];
      this.setCycles(added(cycles, tapped), (cycle) => nearestSet(all, middle(cycle)));
    }
    this.#tap = { frame, length: continues ? length : Infinity, revision: this.editor.revision };
    return "Tap again where this repetition ends.";
  }

  add() {
    const [{ cycles }, { video }, { frame }] = [this.editor.shown, this.editor, this.player];
    if (this.index >= 0) return "There is a repetition here. Split it, or move the playhead to a gap.";
    const usual = usualLength(cycles) ?? Math.round(frameOf(video, timeOf(video, frame) + 1)) - frame;
    const last = Math.min(frame + usual, cycles.find(([first]) => first > frame)?.[0] ?? video.end);
    const first = Math.max(last - usual, cycles.findLast((cycle) => cycle[1] <= frame)?.[1] ?? video.start);
    this.setCycles(added(cycles, [first, last]));
  }

  /** `change(cycles, index, frame)` gives the new cycles. */
  changeRepetition(change) {
    if (this.index < 0) return NOT_IN_ONE;
    this.setCycles(change(this.editor.shown.cycles, this.index, this.player.frame));
  }

  nudge(frames) {
    const message = this.changeRepetition((cycles, index) => moved(cycles, index, frames, this.editor.video));
    return message ?? this.player.seek(this.player.frame + frames);
  }

  /** Start (side 0) or end (side 1) the nearest repetition with the frame that is shown. */
  moveEnd(side) {
    const [{ cycles }, frame] = [this.editor.shown, this.player.frame + side];
    const index = nearest(cycles.map((cycle) => [cycle[side], cycle[side] + 1]), frame);
    if (index >= 0) this.setCycles(resized(cycles, index, side, frame, this.editor.video));
  }

  /** `change(cycles)` gives the new cycles of the nearest set, or of each. */
  changeSet(change, all = false) {
    const [marks, own] = [this.editor.shown, this.set];
    if (!marks.cycles.length) return "There are no repetitions yet. Tap along to mark some.";
    this.setCycles(marks.sets.flatMap((set) => (all || same(set, own) ? change : (x) => x)(cyclesOf(marks, set))));
  }

  toggleSet() {
    if (this.index < 1) return "Put the playhead in the repetition that starts the new set.";
    this.editor.mark(withSetToggled(this.editor.shown, this.index));
  }

  nameSet(named, name) {
    this.editor.mark({ sets: this.editor.shown.sets.map((set) => (holds(set, named) ? [set[0], set[1], name || null] : set)) });
  }

  setCount(count) {
    const { cycles, count: old } = this.editor.shown;
    if (count === old) return;
    this.editor.mark({ count, cycles: [] });
    if (cycles.length) return "The typed count replaces the marks. Undo brings them back.";
  }

  /** Another crop may show another subject, so it starts with no count. */
  setCrop(crop) {
    const [{ editor }, old] = [this, this.editor.shown];
    if (same(crop, old.crop)) return;
    if (same(crop, editor.label.crop)) return editor.mark({ crop }); // Only the draft had one.
    const hadMarks = editor.label.count !== null;
    editor.change({ crop, count: null, cycles: [], sets: [], draft: false, counted: undefined });
    const keep = () => editor.change({ count: old.count, cycles: old.cycles, sets: old.sets, draft: true });
    if (hadMarks) notice("edit", "The new crop is counted again.", { "Keep the old marks": keep });
  }

  /** The marks that the counter's own count (number 0) or one of its alternatives would give. */
  choice(number) {
    const { draft, shown, counted } = this.editor;
    const other = draft?.alternatives?.[number - 1];
    if (other?.cycles) return withRecount(shown, counted, other);
    if (other) return { count: other.count, cycles: [] };
    if (!number && draft?.cycles) return this.#whole(draft);
  }

  take(number) {
    const marks = this.choice(number);
    if (marks) this.editor.mark({ ...marks, draft: true });
  }

  /** Count again, with the repetition at the playhead as the example if `hinted`. */
  async recount(hinted) {
    const { editor } = this;
    const { revision, shown, counted } = editor;
    // After a tap, the playhead has just left the repetition that was marked.
    const hint = hinted ? shown.cycles[this.isTapping ? at(shown.cycles, this.#tap.frame - 1) : this.index] : null;
    if (hint === undefined) return "Mark one repetition, as with two taps, and put the playhead in it.";
    this.isCounting = true;
    this.page.say("Counting…");
    const request = requestJson(`videos/${editor.video.key}/count`, "POST", { hint, crop: shown.crop });
    const found = await request.finally(() => (this.isCounting = false));
    if (this.page.edits !== this) return;
    if (editor.revision !== revision) return "The label changed during the count, so the new count was not taken.";
    if (found.failure) return `It could not be counted: ${found.failure}`;
    editor.replacedAt = performance.now();
    editor.mark({ ...(hint ? withRecount(shown, counted, found, hint) : this.#whole(found)), draft: true });
    return `Counted again: ${editor.shown.count}. Undo goes back.`;
  }

  /** All of a count's marks, with the names that the user gave. */
  #whole({ cycles, sets, crop }) {
    const old = this.editor.shown.sets;
    const named = sets.map((set) => [set[0], set[1], old.find((other) => overlaps(set, other))?.[2] ?? null]);
    return { count: cycles.length, cycles, sets: named, crop, counted: { cycles, sets } };
  }
}
