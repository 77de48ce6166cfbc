// The edits that act at the playhead. Each returns a message if it has something to say.

import { ask } from "./api.js";
import * as edit from "./cycles.js";
import { frameOf, timeOf } from "./frames.js";
import { overlap, parts } from "./sets.js";

const LONGEST_TAP = 3; // times the one before; after that, a tap starts a new set
const NOT_IN_ONE = "Put the playhead in a repetition first.";

export class Marking {
  #tap = null; // {frame, length} of the latest tap
  counting = false;

  constructor(editor, player) {
    [this.editor, this.player] = [editor, player];
  }

  get index() {
    return edit.at(this.editor.cycles, this.player.frame);
  }

  get tapping() {
    return Boolean(this.#tap);
  }

  stopTapping() {
    this.#tap = null;
  }

  /** Each tap ends one repetition and starts the next. */
  tap() {
    const [{ cycles, video }, before] = [this.editor, this.#tap];
    const frame = this.player.frame + (this.player.frame === video.end - 1);
    const length = frame - before?.frame;
    const goesOn = length >= edit.SHORTEST && length <= LONGEST_TAP * before.length;
    this.#tap = { frame, length: goesOn ? length : Infinity };
    if (goesOn) this.editor.mark(edit.added(cycles, [before.frame, frame]));
    return "Tap again where this repetition ends. Escape stops.";
  }

  add() {
    const [{ cycles, video }, { frame }] = [this.editor, this.player];
    if (this.index >= 0) return "There is a repetition here. Split it, or move the playhead to a gap.";
    const usual = edit.usualLength(cycles) ?? Math.round(frameOf(video, timeOf(video, frame) + 1)) - frame;
    const last = Math.min(frame + usual, cycles.find(([first]) => first > frame)?.[0] ?? video.end);
    const first = Math.max(last - usual, cycles.findLast((cycle) => cycle[1] <= frame)?.[1] ?? video.start);
    this.editor.mark(edit.added(cycles, [first, last]));
  }

  /** `change(cycles, index, frame)` gives the new cycles. */
  repetition(change) {
    if (this.index < 0) return NOT_IN_ONE;
    this.editor.mark(change(this.editor.cycles, this.index, this.player.frame));
  }

  nudge(frames) {
    const [index, { cycles, video }] = [this.index, this.editor];
    if (index < 0) return NOT_IN_ONE;
    this.editor.mark(edit.moved(cycles, index, frames, video));
    this.player.seek(this.player.frame + this.editor.cycles[index][0] - cycles[index][0]);
  }

  /** Start or end the nearest repetition with the frame that is shown. */
  bound(side) {
    const [{ cycles, video }, frame] = [this.editor, this.player.frame + side];
    const index = edit.nearest(cycles.map((cycle) => [cycle[side], cycle[side] + 1]), frame);
    if (index >= 0) this.editor.mark(edit.resized(cycles, index, side, frame, video));
  }

  /** `change(set)` gives its new cycles. It acts on the nearest set, or on all. */
  set(change, all = false) {
    const { cycles, sets } = this.editor;
    if (!cycles.length) return "There are no repetitions yet. Tap along to mark some.";
    const here = cycles[edit.nearest(cycles, this.player.frame)];
    this.editor.mark(sets.flatMap((set) => (all || set.includes(here) ? change(set) : set)));
  }

  toggleBreak() {
    const [index, { cycles, breaks }] = [this.index, this.editor];
    if (index < 1) return "Put the playhead in the repetition that starts the new set.";
    const others = breaks.filter((frame) => !parts(frame, cycles[index - 1], cycles[index]));
    this.editor.change({ breaks: others.length < breaks.length ? others : [...breaks, cycles[index][0]] });
  }

  /** Count again, from the repetition at the playhead if `hinted`. */
  async recount(hinted) {
    const { editor } = this;
    // After a tap, the playhead has just left the repetition that was marked.
    const index = this.#tap ? edit.at(editor.cycles, this.#tap.frame - 1) : this.index;
    const hint = hinted ? editor.cycles[index] : null;
    this.stopTapping();
    if (hint === undefined) return "Mark one repetition, as with two taps, and put the playhead in it.";
    this.counting = true;
    const asking = ask(`videos/${editor.video.key}/count`, "POST", { hint, crop: editor.label.crop });
    const draft = await asking.finally(() => (this.counting = false));
    if (draft.failure) return `It could not be counted: ${draft.failure}`;
    const breaks = editor.breaksOf(draft);
    const found = editor.setsOf(draft.cycles, breaks);
    const kept = hint ? this.#correctedSets(found.filter((set) => overlap(set, [hint])), hint) : [];
    const taken = found.filter((set) => !kept.some((other) => overlap(set, other)));
    editor.draft = draft;
    editor.mark([...kept, ...taken].flat().sort((a, b) => a[0] - b[0]), { breaks, draft: true });
    return `Counted again: ${editor.count}. Undo goes back.`;
  }

  /** The sets that are not the counter's own work, away from those that the hint is about. */
  #correctedSets(hinted, hint) {
    const counted = new Set(this.editor.draft?.cycles?.map(String));
    return this.editor.sets.filter(
      (set) => set.some((cycle) => !counted.has(String(cycle))) && ![[hint], ...hinted].some((other) => overlap(set, other)),
    );
  }
}
