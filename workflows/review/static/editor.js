// One video's label. Edits, recounts, Undo and saves all change it through this class.

import { requestJson } from "./api.js";
import { withCycles } from "./marks.js";

// The fields of a group are saved, merged and undone as one value.
const MARKS = ["count", "cycles", "sets", "crop", "draft"];
const GROUPS = [MARKS, ["action"], ["aside"]];
const RETRY_MS = 1000;

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const pick = (values, names) => Object.fromEntries(names.map((name) => [name, values[name]]));
const changedFields = (one, other) => GROUPS.filter((names) => !same(pick(one, names), pick(other, names))).flat();

/** `page` has the steps for Undo and Redo (`done`, `undone`), and is told of changes and refusals. */
export class Editor {
  label; // Besides the saved fields, `counted` holds the counter's latest marks after a recount.
  revision = 0; // It rises with every edit, and when the marks are changed elsewhere.
  replacedAt = 0; // when marks that the user did not make last appeared
  saving = null; // a promise of whether the label was saved
  retryReason = null;
  #page;
  #saved; // {cells, label}, as the server last had them
  #requests = 0;

  constructor(video, page) {
    [this.video, this.label, this.#page] = [video, video.label, page];
    this.#saved = pick(video, ["cells", "label"]);
  }

  /** The counter's result for the current crop, if it has arrived. */
  get draft() {
    const { draft } = this.video;
    return draft && [draft.crop, draft.countedCrop].some((crop) => same(crop, this.label.crop)) ? draft : null;
  }

  /** What the page shows: the label or, while that has no count, the draft. */
  get shown() {
    const { label, draft } = this;
    if (label.count !== null || !draft?.cycles) return label;
    const { cycles, sets } = label.sets.length ? withCycles(label, draft.cycles) : draft;
    return { ...label, count: cycles.length, cycles, sets, crop: draft.crop, draft: true };
  }

  get counted() {
    return this.label.counted ?? (this.draft?.cycles ? this.draft : { cycles: [], sets: [] });
  }

  get isChecked() {
    return this.label.count !== null && !this.label.draft;
  }

  /** Change the marks that are shown. Marks that contradict a checked bare count become a draft. */
  mark(changes) {
    const [old, label] = [this.shown, { ...this.shown, ...changes }];
    const contradicts = old.count && !old.cycles.length && label.cycles.length && label.count !== old.count;
    const draft = changes.draft ?? Boolean(label.count !== null && (!this.isChecked || contradicts));
    if (changedFields(old, label).length) this.change({ ...label, draft });
  }

  change(changes) {
    const [before, after] = [this.label, { ...this.label, ...changes }];
    const fields = changedFields(before, after);
    if (fields.length) {
      const names = fields.includes("count") ? [...fields, "counted"] : fields;
      this.#page.done.push({ editor: this, before: pick(before, names), after: pick(after, names) });
      this.#page.undone = [];
    }
    return this.apply(changes);
  }

  /** Whether the label has these values. Undo and Redo apply only to the label that they left. */
  has(values) {
    return !changedFields(this.label, { ...this.label, ...values }).length;
  }

  /** Change the label and save it. An earlier page's unsaved edit comes with what it had `saved`. */
  apply(changes, saved = this.#saved) {
    [this.label, this.#saved] = [{ ...this.label, ...changes }, saved];
    this.revision++;
    this.#store();
    this.saving ??= this.#save().finally(() => {
      this.saving = this.retryReason = null;
      this.#page.draw();
    });
    this.#page.onEdit(this);
    return this.saving;
  }

  /** Take in a new draft, or what was changed elsewhere, unless a save came between. */
  async reload() {
    const request = ++this.#requests;
    const video = await requestJson(`videos/${this.video.key}`);
    if (request !== this.#requests || this.saving) return;
    const before = this.shown;
    this.video = video;
    this.#receive(video, this.label, []);
    if (changedFields(before, this.shown).includes("count")) [this.revision, this.replacedAt] = [this.revision + 1, performance.now()];
    this.#page.draw();
  }

  async #save() {
    for (let fields; (fields = changedFields(this.#saved.label, this.label)).length; this.#store()) {
      const label = this.label;
      this.#requests++;
      try {
        const edit = { seen: this.#saved.cells, label: pick(label, GROUPS.flat()), fields };
        this.#receive(await requestJson(`videos/${this.video.key}`, "PUT", edit), label, fields);
      } catch (error) {
        if (!error.isTemporary) return this.#revert(error);
        this.retryReason = error.message;
        this.#page.draw();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    return true;
  }

  /** Take the server's label, except for the fields that were edited since `sent` was. */
  #receive({ cells, label, problem, version }, sent, sentFields) {
    const edited = changedFields(sent, this.label);
    const unsent = edited.filter((name) => !sentFields.includes(name));
    this.#saved = { cells: { ...cells, ...pick(this.#saved.cells, unsent) }, label: { ...label, ...pick(this.#saved.label, unsent) } };
    this.label = { ...this.label, ...label, ...pick(this.label, edited) };
    Object.assign(this.video, { problem, version });
  }

  #revert(error) {
    const { done } = this.#page;
    const refused = pick(this.label, changedFields(this.#saved.label, this.label));
    this.label = { ...this.#saved.label, counted: undefined };
    this.revision++;
    this.#store();
    while (error.status !== 409 && done.at(-1)?.editor === this && !this.has(done.at(-1).after)) done.pop();
    this.#page.onRefusal(this, error, refused);
    return false;
  }

  /** The browser keeps an unsaved label, for the page of a restarted server. */
  #store() {
    const name = `${this.#page.storagePrefix}videos/${this.video.key}`;
    if (this.has(this.#saved.label)) localStorage.removeItem(name);
    else localStorage.setItem(name, JSON.stringify([this.label, this.#saved]));
  }
}
