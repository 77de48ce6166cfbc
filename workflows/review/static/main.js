// The page: which video is open, and what is redrawn when.

import { clock } from "../parts/timeline.js";
import { ask } from "./api.js";
import { commandsOf } from "./commands.js";
import { controls } from "./controls.js";
import { nearest } from "./cycles.js";
import { Editor, History, same } from "./editor.js";
import { timeOf } from "./frames.js";
import { drawList } from "./list.js";
import { Marking } from "./marking.js";
import { notice } from "./notices.js";
import { Player } from "./player.js";
import { Queue } from "./queue.js";
import { Regions } from "./regions.js";
import { Track } from "./track.js";
import { drawVerdict, listenToFields } from "./verdict.js";

const POLL_MS = 700;
const HINT = "Click the timeline to go there. Drag a repetition or its ends to move them, or an empty stretch to add one.";

const byId = (id) => document.getElementById(id);

class Page {
  key = "";
  editor = null; // None while a video is being opened, or if it cannot be.
  marking = null;
  looping = false;
  history = new History();
  queue = new Queue();
  player = new Player(byId("frame"));
  track = new Track(byId("track"), byId("overview"), this.player);
  regions = new Regions(byId("picture"), byId("regions"), () => this.player.play(!this.player.playing));
  #editors = new Map();
  #drawControls = controls(commandsOf(this), () => Boolean(this.editor), (command) => this.#perform(command));

  async start() {
    const { player, queue } = this;
    player.loop = () => this.looping && this.editor?.cycles[nearest(this.editor.cycles, player.frame)];
    player.addEventListener("move", () => this.#drawPosition());
    player.addEventListener("failure", ({ detail }) => this.say(`It cannot be played here: ${detail}`));
    listenToFields(() => this.editor, (text) => this.say(text), () => setTimeout(() => this.draw()));
    byId("search").oninput = ({ target }) => ((queue.search = target.value), this.refresh());
    byId("search").onkeydown = async ({ key, target }) => {
      if (key === "Enter" || key === "Escape") target.blur();
      if (key === "Enter") this.open((await queue.refresh())?.videos[0]?.key);
    };
    byId("more").onclick = () => (queue.showMore(), this.refresh());
    addEventListener("beforeunload", (event) => this.#unsaved.length && event.preventDefault());
    await this.refresh();
    this.open(location.hash.slice(1) || queue.overview.videos[0]?.key);
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (!document.hidden) await this.refresh();
    }
  }

  async refresh() {
    const [editor, revision] = [this.editor, this.editor?.revision];
    const shown = (await this.queue.refresh(this.key))?.shown;
    this.#drawList();
    if (!shown || !editor || editor.revision !== revision || editor.isSaving) return;
    if (!same(shown.cells, editor.seen) || (shown.drafted && !editor.draft)) await editor.reload().catch(() => {});
  }

  async open(key) {
    if (!key) return;
    document.activeElement.blur();
    [this.key, this.editor] = [key, null];
    this.queue.pass(key);
    window.history.replaceState(null, "", `#${key}`);
    byId("name").textContent = this.queue.overview.videos.find((video) => video.key === key)?.id ?? "";
    byId("work").classList.add("loading");
    this.player.load(null);
    this.#drawList();
    this.draw();
    const opened = await this.#editorOf(key).catch((refusal) => refusal);
    if (key !== this.key) return;
    const failed = opened instanceof Error;
    byId("work").classList.remove("loading");
    byId("work").classList.toggle("empty", failed);
    Object.assign(byId("unplayable"), { hidden: !failed, textContent: `It cannot be shown: ${opened.message}` });
    if (failed) return;
    [this.editor, this.marking] = [opened, new Marking(opened, this.player)];
    byId("name").textContent = opened.video.id;
    this.track.load(opened);
    this.player.load(opened.video);
    this.stopModes();
    this.draw();
  }

  async go(direction) {
    await this.open(await this.queue.beside(this.key, direction));
  }

  async accept() {
    const { editor, key, queue } = this;
    const following = queue.beside(key, 1);
    const wasChecked = editor.isChecked;
    if (!(await editor.accept())) return;
    const next = (wasChecked && (await following)) || (await queue.nextUnchecked(key));
    if (key !== this.key) return;
    await this.open(next);
    this.#drawList();
    const { manifest } = queue.overview;
    return next ? `${editor.video.id}: ${editor.count} accepted.` : `That was the last. The labels are in ${manifest}.`;
  }

  async step(back) {
    const { key } = this.history.step(back).video;
    if (key !== this.key) await this.open(key);
  }

  recount(hinted) {
    const counting = this.marking.recount(hinted);
    this.say("Counting…");
    return counting;
  }

  pauseAt(frame) {
    this.player.play(false);
    this.player.seek(frame);
  }

  toggleLoop() {
    this.looping = !this.looping;
    const span = this.player.loop();
    if (!span) return void (this.looping = false);
    this.player.seek(span[0]);
    this.player.play(true);
  }

  stopModes() {
    this.looping = this.regions.cropping = false;
    this.marking.stopTapping();
    this.say("");
  }

  say(text) {
    Object.assign(byId("hint"), { textContent: text || HINT, className: text ? "said" : "faint" });
  }

  draw() {
    const failure = this.#unsaved.find((editor) => editor.failure)?.failure;
    const edited = this.history.done.length || this.history.undone.length;
    const saving = failure ? "Not saved yet" : this.#unsaved.length ? "Saving…" : edited ? "Saved" : "";
    Object.assign(byId("saving"), { textContent: saving, className: failure ? "failed" : "" });
    notice("unsaved", failure && `Your last edits are not saved yet, and are tried again every second. ${failure}`);
    this.#drawControls();
    if (!this.editor) return;
    drawVerdict(this.editor, this.queue.overview.run);
    this.regions.draw(this.editor);
    this.track.draw();
    this.#drawPosition();
  }

  get #unsaved() {
    return [...this.#editors.values()].filter((editor) => editor.isSaving);
  }

  async #editorOf(key) {
    const known = this.#editors.get(key);
    if (known) return known.reload().then(() => known);
    const editor = new Editor(await ask(`videos/${key}`), this.history);
    editor.addEventListener("change", () => this.draw());
    editor.addEventListener("refusal", ({ detail }) => notice("refusal", detail, { Close: null }));
    if (!this.#editors.has(key)) this.#editors.set(key, editor);
    return this.#editors.get(key);
  }

  async #perform(command) {
    this.say("");
    const outcome = command.run();
    this.#drawControls();
    const said = await Promise.resolve(outcome).catch(({ message }) => message);
    if (typeof said === "string") this.say(said);
    this.#drawControls();
  }

  #drawList() {
    if (this.queue.overview.states) drawList(this.queue.overview, this.key, (key) => this.open(key));
  }

  #drawPosition() {
    if (!this.editor) return;
    const [{ cycles, video }, { frame }] = [this.editor, this.player];
    byId("running").textContent = cycles.length ? cycles.filter((cycle) => cycle[1] <= frame + 1).length : "";
    byId("position").textContent = `${clock(timeOf(video, frame), 2)}, frame ${frame}`;
    this.track.follow();
    this.#drawControls();
  }
}

new Page().start();
