// One video's labels: what is shown, what is saved, and the steps that can be undone.

import { ask } from "./api.js";
import { tidied } from "./cycles.js";
import { frameOf, timeOf } from "./frames.js";
import { setsOf } from "./sets.js";

const MARKS = ["count", "cycles", "draft"];
const FIELDS = [...MARKS, "action", "crop"];
const RETRY_MS = 1000;

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export class History {
  done = [];
  undone = [];

  note(editor, before, after) {
    const changed = Object.keys(after).filter((name) => !same(before[name], after[name]));
    if (changed.some((name) => MARKS.includes(name))) changed.push(...MARKS);
    const pick = (label) => Object.fromEntries(changed.map((name) => [name, label[name]]));
    if (!changed.length) return;
    this.done.push({ editor, before: pick(before), after: pick(after) });
    this.undone = [];
  }

  /** Undo or redo. Return the editor that it changed. */
  step(back) {
    const [from, to] = back ? [this.done, this.undone] : [this.undone, this.done];
    const step = from.pop();
    to.push(step);
    step.editor.apply(back ? step.before : step.after);
    return step.editor;
  }
}

/** It raises "change" after anything that the page shows, and "refusal" with a message. */
export class Editor extends EventTarget {
  failure = null; // why saving is being tried again
  revision = 0; // It rises whenever an answer from the server may have become stale.
  #saved;
  #saving = null;
  #history;

  constructor(video, history) {
    super();
    this.#history = history;
    this.label = { breaks: null };
    this.#take(video);
  }

  get isMarked() {
    return this.label.count !== null;
  }

  get isChecked() {
    return this.isMarked && !this.label.draft;
  }

  get isSaving() {
    return Boolean(this.#saving);
  }

  get cycles() {
    return this.isMarked ? this.label.cycles : (this.draft?.cycles ?? []);
  }

  get count() {
    return this.label.count ?? this.draft?.cycles?.length ?? null;
  }

  get breaks() {
    return this.label.breaks ?? this.breaksOf(this.draft);
  }

  get sets() {
    return this.setsOf(this.cycles, this.breaks);
  }

  setsOf(cycles, breaks) {
    return setsOf(cycles, breaks, (frame) => timeOf(this.video, frame));
  }

  breaksOf(draft) {
    return (draft?.prediction?.sets ?? []).map((set) => Math.round(frameOf(this.video, set.start)));
  }

  /** Checked cycles stay checked. A count without cycles is not replaced by another unawares. */
  mark(cycles, more = {}) {
    const { count, cycles: old } = this.label;
    const stands = this.isChecked && (old.length || !count || count === cycles.length);
    const tidy = tidied(cycles);
    if (!same(tidy, this.cycles) || Object.keys(more).length)
      this.change({ cycles: tidy, count: tidy.length, draft: !stands, ...more });
  }

  change(changes) {
    // A draft's sets are saved with its cycles.
    if (!this.isMarked && changes.cycles?.length) changes = { ...changes, sets: this.draft?.sets ?? [] };
    this.#history.note(this, this.label, { ...this.label, ...changes });
    return this.apply(changes);
  }

  /** Resolves to whether it was saved. */
  apply(changes) {
    this.label = { ...this.label, ...changes };
    this.revision++;
    this.#saving ??= this.#save().finally(() => {
      this.#saving = null;
      this.revision++;
      this.#tell("change");
    });
    this.#tell("change");
    return this.#saving;
  }

  accept() {
    if (this.video.problem) this.#saved = { ...this.#saved, cycles: null };
    if (!this.video.problem && this.isMarked) return this.change({ draft: false });
    const cycles = tidied(this.cycles);
    return this.change({ cycles, count: cycles.length || this.count, draft: false });
  }

  /** Take in a new draft, or what was changed elsewhere, unless an edit here came between. */
  async reload() {
    const revision = this.revision;
    const video = await ask(`videos/${this.video.key}`);
    if (revision === this.revision && !this.#saving) this.#replace(video);
  }

  async #save() {
    for (let fields; (fields = FIELDS.filter((name) => !same(this.label[name], this.#saved[name]))).length; ) {
      const { breaks, ...label } = this.label;
      if (fields.includes("cycles") || fields.includes("count")) fields.push(...MARKS);
      try {
        this.seen = await ask(`videos/${this.video.key}`, "PUT", { seen: this.seen, label, fields });
        [this.#saved, this.failure] = [label, null];
        if (fields.includes("cycles")) this.video.problem = null;
        if (fields.includes("crop")) this.draft = null;
      } catch (refusal) {
        this.failure = refusal.passing ? refusal.message : null;
        if (!refusal.passing) return this.#giveWay(refusal);
        this.#tell("change");
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    return true;
  }

  async #giveWay(refusal) {
    await ask(`videos/${this.video.key}`).then(
      (video) => this.#replace(video, refusal.status === 409),
      () => (this.label = { ...this.label, ...this.#saved }),
    );
    const remedy = refusal.status === 409 ? " You see that version now; Undo brings back yours." : "";
    this.#tell("refusal", `${this.video.id}: not saved. ${refusal.message}${remedy}`);
    return false;
  }

  #replace(video, undoable = true) {
    if (undoable) this.#history.note(this, this.label, video.label);
    this.#take(video);
    this.#tell("change");
  }

  #take(video) {
    [this.video, this.seen, this.draft, this.#saved] = [video, video.cells, video.draft, video.label];
    this.label = { ...this.label, ...video.label };
  }

  #tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
