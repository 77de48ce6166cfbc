// The page: which video is open, the way through the videos, Undo, and what is redrawn when.

import { clock } from "../parts/timeline.js";
import { requestJson } from "./api.js";
import { commandsOf } from "./commands.js";
import { controls } from "./controls.js";
import { drawCrop, listenToPicture } from "./crop.js";
import { nearest } from "./cycles.js";
import { byId, notice } from "./dom.js";
import { Editor, same } from "./editor.js";
import { Edits } from "./edits.js";
import { VideoList } from "./list.js";
import { withCycles } from "./marks.js";
import { drawFields, drawPanel, listenToFields } from "./panel.js";
import { Player } from "./player.js";
import { timeOf } from "./time.js";
import { Track } from "./track.js";

const POLL_MS = 700;
const LOOK_MS = 800; // A count can be accepted once it has been on the screen for this long.
const CLICK_MS = 150; // A tap's click may come this long after the finger is lifted.
const HINT = "Drag the playhead to look, a repetition or its ends to move them, or an empty stretch to add one.";

class Page {
  key = "";
  editor = null; // null while a video is being opened
  edits = null; // null also if the video cannot be played
  done = [];
  undone = [];
  isLooping = false;
  isCropping = false;
  snaps = true;
  player = new Player();
  track = new Track(this);
  list = new VideoList(this);
  #editors = new Map();
  #visited = [];
  #place = -1; // of the open video in #visited
  #loaded; // what the player shows
  #shownAt = Infinity;
  #pressedUntil = 0;
  #status = "";
  #drawControls = controls(commandsOf(this), this);

  async start() {
    const { player } = this;
    player.loop = () => this.isLooping && this.editor.shown.cycles[nearest(this.editor.shown.cycles, player.frame)];
    player.addEventListener("move", () => this.#drawPosition());
    player.addEventListener("shown", () => (this.#shownAt = performance.now()));
    player.addEventListener("failure", ({ detail }) => this.say(`It cannot be played here: ${detail}`));
    listenToFields(this);
    listenToPicture(this);
    // Typed text is entered before a click acts, and nothing is redrawn under a pressed pointer.
    addEventListener("pointerdown", ({ target, button }) => {
      if (button === 0) this.#pressedUntil = Infinity;
      if (target !== document.activeElement) document.activeElement.blur();
    }, true);
    for (const type of ["pointerup", "pointercancel"])
      addEventListener(type, () => ((this.#pressedUntil = performance.now() + CLICK_MS), setTimeout(() => this.draw(), CLICK_MS + 1)));
    for (const type of ["click", "keydown"]) addEventListener(type, () => (this.#pressedUntil = 0), true);
    addEventListener("beforeunload", (event) => this.#unsaved.length && !this.#newAddress && event.preventDefault());
    setInterval(this.#drawControls, LOOK_MS / 8);

    this.storagePrefix = `${(await this.list.refresh()).manifestId}/`;
    localStorage.setItem(`${this.storagePrefix}address`, location.pathname);
    await this.#resumeUnsaved();
    this.open(location.hash.slice(1) || this.list.overview.videos[0]?.key);
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      const { version } = document.hidden ? {} : await this.list.refresh();
      if (version && this.editor && version !== this.editor.video.version) await this.editor.reload().catch(() => {});
    }
  }

  get canAccept() {
    return this.editor.shown.count !== null && performance.now() - Math.max(this.#shownAt, this.editor.replacedAt) > LOOK_MS;
  }

  /** `place` is given for a video that was visited before. */
  async open(key, place) {
    if (!key || key === this.key) return;
    document.activeElement.blur();
    if (place === undefined) this.#visited.splice(this.#place + 1, Infinity, key);
    this.#place = place ?? this.#visited.length - 1;
    this.stopModes();
    [this.key, this.editor, this.edits] = [key, null, null];
    history.replaceState(null, "", `#${key}`);
    for (const name of ["edit", "server"]) notice(name);
    if (this.#status === "Not saved") this.#status = "";
    byId("name").textContent = this.list.overview.videos.find((video) => video.key === key)?.id ?? "";
    this.draw();
    this.list.refresh();
    const editor = await this.#editorOf(key).catch(({ message }) => notice("edit", message, { Close: null }));
    if (key === this.key) this.editor = editor;
    this.draw();
  }

  /** Go back or forth through the visited videos, and beyond them through the list. */
  async go(step) {
    const place = this.#place + step;
    if (this.#visited[place]) return this.open(this.#visited[place], place);
    const key = (await this.list.refresh()).neighbours[step < 0 ? 0 : 1];
    if (key && step < 0) this.#visited.unshift(key);
    return this.open(key, step < 0 ? 0 : undefined);
  }

  accept() {
    const { shown, video, isChecked } = this.editor;
    const repaired = video.problem && shown.cycles.length ? withCycles(shown, shown.cycles) : {};
    return this.#finish({ ...shown, ...repaired, draft: false, aside: false }, `${repaired.count ?? shown.count} accepted`, isChecked);
  }

  toggleAside() {
    return this.editor.label.aside ? this.editor.change({ aside: false }) : this.#finish({ aside: true }, "set aside");
  }

  /** Undo or redo. A step is dropped if its labels were changed elsewhere since. */
  async step(isUndo) {
    const [from, to] = isUndo ? [this.done, this.undone] : [this.undone, this.done];
    const step = from.at(-1);
    const [{ editor }, left, wanted] = isUndo ? [step, step.after, step.before] : [step, step.before, step.after];
    if (editor !== this.editor) await this.open(editor.video.key);
    if (step !== from.at(-1)) return;
    from.pop();
    if (!editor.has(left)) return `${editor.video.id} was changed elsewhere since, so this step no longer applies.`;
    to.push(step);
    editor.apply(wanted);
  }

  pauseAt(frame) {
    this.player.play(false);
    this.player.seek(frame);
  }

  toggleLoop() {
    this.isLooping = !this.isLooping && this.editor.shown.cycles.length > 0;
    if (!this.isLooping) return;
    this.player.seek(this.player.loop()[0]);
    this.player.play(true);
  }

  stopModes() {
    this.isLooping = this.isCropping = false;
    this.edits?.stopTapping();
    this.say();
  }

  say(text) {
    Object.assign(byId("hint"), { textContent: text || HINT, className: text ? "said" : "faint" });
  }

  onEdit({ video }) {
    this.#status = "Saved";
    for (const name of ["edit", video.key]) notice(name);
    this.draw();
  }

  onRefusal(editor, { status, message }, refused) {
    this.#status = "Not saved";
    const text = `${editor.video.id}: your edit was not saved. ${message}`;
    if (status !== 409) return notice("edit", text, { Close: null });
    const keep = () => editor.reload().then(() => editor.change(refused));
    notice(editor.video.key, text, { [`Save mine${"count" in refused ? ` (${refused.count ?? "no count"})` : ""}`]: keep, "Keep theirs": null });
  }

  onUnreachable({ message, isStopped }) {
    if (isStopped && this.#newAddress) location.replace(this.#newAddress + location.hash);
    notice("error", message);
  }

  draw() {
    if (performance.now() < this.#pressedUntil) return;
    const { editor } = this;
    const reason = this.#unsaved.find((one) => one.retryReason)?.retryReason;
    const status = reason ? "Not saved yet" : this.#unsaved.length ? "Saving…" : this.#status;
    Object.assign(byId("saving"), { textContent: status, className: status.startsWith("Not") ? "failed" : "" });
    notice("unsaved", reason && `This browser keeps your last edits until they can be saved. ${byId("notice-error") ? "" : reason}`);
    byId("work").className = `panel ${!editor ? "loading" : editor.video.unplayable ? "empty" : ""}`;
    byId("unplayable").textContent = `It cannot be shown: ${editor?.video.unplayable}`;
    byId("summary").inert = byId("tools").inert = !editor;
    byId("picture").classList.toggle("cropping", this.isCropping);
    this.list.draw();
    this.#loadPlayer(editor && !editor.video.unplayable ? editor.video : null);
    if (editor) byId("name").textContent = editor.video.id;
    if (this.edits) {
      drawPanel(this);
      drawCrop(editor.video, editor.shown.crop);
      this.track.draw();
    }
    this.#drawPosition();
  }

  get #unsaved() {
    return [...this.#editors.values()].filter((editor) => editor.saving);
  }

  /** The address of a restarted server's page, once that has been opened in this browser. */
  get #newAddress() {
    const address = localStorage.getItem(`${this.storagePrefix}address`);
    return address !== location.pathname && address;
  }

  /** Load the open video, and load it again when its file is replaced. */
  #loadPlayer(video) {
    const wanted = video && [video.key, video.file, video.timeline];
    if (same(wanted, this.#loaded) && Boolean(video) === Boolean(this.edits)) return;
    [this.#loaded, this.#shownAt, this.edits] = [wanted, Infinity, video && new Edits(this.editor, this)];
    if (video) this.track.reset();
    this.player.load(video);
  }

  async #editorOf(key) {
    const known = this.#editors.get(key);
    if (known) return known.reload().then(() => known);
    const editor = new Editor(await requestJson(`videos/${key}`), this);
    if (!this.#editors.has(key)) this.#editors.set(key, editor);
    return this.#editors.get(key);
  }

  async #resumeUnsaved() {
    for (const [name, stored] of Object.entries(localStorage)) {
      const key = name.split(`${this.storagePrefix}videos/`)[1];
      if (key) await this.#editorOf(key).then((editor) => void editor.apply(...JSON.parse(stored)), () => {});
    }
  }

  /** Save a change, and then open the next video. */
  async #finish(changes, outcome, wasChecked) {
    const { editor, list } = this;
    const following = wasChecked && list.overview.neighbours[1];
    if (!(await editor.change(changes)) || editor !== this.editor) return;
    if (editor.video.problem && !changes.aside) return "The marks are saved, but this row has another fault. Mend it in the manifest.";
    const next = following || (await list.nextUnchecked(this.#visited));
    if (editor !== this.editor) return;
    await this.open(next);
    return next ? `${editor.video.id}: ${outcome}.` : list.endMessage;
  }

  #drawPosition() {
    this.#drawControls();
    if (!this.edits) return;
    const [{ shown: { cycles }, video }, { frame }] = [this.editor, this.player];
    byId("running").textContent = cycles.length ? cycles.filter((cycle) => cycle[1] <= frame + 1).length : "";
    byId("position").textContent = `${clock(timeOf(video, frame), 2)}, frame ${frame}`;
    drawFields(this);
    this.track.follow();
  }
}

new Page().start();
