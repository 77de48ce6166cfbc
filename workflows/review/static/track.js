// The timeline that can be dragged and zoomed, and the strip of the whole video below it.

import { Timeline } from "../parts/timeline.js";
import { added, at, moved, resized } from "./cycles.js";
import { onDrag } from "./dragging.js";
import { clamp, frameOf, timeOf } from "./frames.js";

const WIDEST_AT_FIRST = 60; // seconds
const NARROWEST = 1;
const GRIP_PIXELS = 6;

export class Track {
  #detail;
  #whole;
  #player;
  #editor;
  #from = 0;
  #width = 1;
  #dragged = null; // the cycles as they would be if the pointer were let go

  constructor(detail, whole, player) {
    [this.#detail, this.#whole, this.#player] = [new Timeline(detail), new Timeline(whole), player];
    onDrag(detail, (down) => this.#grab(down));
    onDrag(whole, (down) => this.#scrub(this.#whole, down));
    detail.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(event.deltaY > 0 ? 1.25 : 0.8);
    });
  }

  load(editor) {
    this.#editor = editor;
    const [start, end] = this.#bounds;
    [this.#from, this.#width, this.#dragged] = [start, Math.min(end - start, WIDEST_AT_FIRST), null];
  }

  zoom(factor) {
    const [start, end] = this.#bounds;
    this.#width = Math.min(Math.max(this.#width * factor, NARROWEST), end - start);
    this.#scrollTo(timeOf(this.#editor.video, this.#player.frame) - this.#width / 2);
  }

  draw() {
    const [editor, [start, end]] = [this.#editor, this.#bounds];
    const seconds = (span) => span.map((frame) => timeOf(editor.video, frame));
    const cycles = this.#dragged ?? editor.cycles;
    const sets = editor.setsOf(cycles, editor.breaks).map((set, i) => this.#described(set.map(seconds), i));
    const [from, to] = [this.#from, this.#from + this.#width];
    this.#detail.draw({ from, to, sets, repetitions: cycles.map(seconds) });
    this.#whole.root.hidden = this.#width >= end - start;
    const repetitions = sets.map((set) => [set.start, set.end]);
    this.#whole.draw({ from: start, to: end, repetitions, labelled: [[from, to]] });
    this.#showPlayhead();
  }

  follow() {
    const time = timeOf(this.#editor.video, this.#player.frame);
    const outside = time < this.#from || time > this.#from + this.#width;
    if (outside && !this.#dragged) this.#scrollTo(time - this.#width / 5);
    this.#showPlayhead();
  }

  get #bounds() {
    const { video } = this.#editor;
    return [timeOf(video, video.start), timeOf(video, video.end)];
  }

  #described(spans, index) {
    const [start, end] = [spans[0][0], spans.at(-1)[1]];
    const lasting = spans.reduce((sum, span) => sum + span[1] - span[0], 0);
    const counted = this.#editor.draft?.prediction?.sets ?? [];
    const middle = (start + end) / 2;
    const action = counted[1] && counted.find((set) => set.start <= middle && middle <= set.end)?.action;
    const tempo = Math.round((60 * spans.length) / lasting);
    return { start, end, text: `Set ${index + 1}${action ? ` (${action})` : ""}: ${spans.length} at ${tempo} a minute` };
  }

  #showPlayhead() {
    const time = timeOf(this.#editor.video, this.#player.frame);
    this.#detail.show(time, at(this.#dragged ?? this.#editor.cycles, this.#player.frame));
    this.#whole.show(time);
  }

  #scrollTo(time) {
    const [start, end] = this.#bounds;
    this.#from = clamp(time, start, end - this.#width);
    this.draw();
  }

  #frameAt(timeline, event) {
    return frameOf(this.#editor.video, timeline.timeAt(event.clientX));
  }

  #scrub(timeline, down) {
    const move = (event) => this.#player.seek(this.#frameAt(timeline, event));
    move(down);
    return { move };
  }

  #grab(down) {
    if (!down.target.closest(".repetitions")) return this.#scrub(this.#detail, down);
    const editor = this.#editor;
    const frameAt = (event) => Math.round(this.#frameAt(this.#detail, event));
    const change = this.#changeFor(down, frameAt(down));
    const cancel = () => {
      this.#dragged = null;
      this.draw();
    };
    return {
      cancel,
      click: (event) => this.#scrub(this.#detail, event),
      move: (event) => {
        this.#dragged = change(frameAt(event));
        this.#player.play(false);
        this.#player.seek(frameAt(event));
        this.draw();
      },
      drop: () => {
        if (this.#dragged) editor.mark(this.#dragged);
        cancel();
      },
    };
  }

  /** What dragging from here does: draw a cycle, move one, or move one's end. */
  #changeFor(down, origin) {
    const { cycles, video } = this.#editor;
    const bar = down.target.closest("[data-index]");
    if (!bar) return (frame) => added(cycles, [Math.min(origin, frame), Math.max(origin, frame)]);
    const [index, box] = [Number(bar.dataset.index), bar.getBoundingClientRect()];
    const grip = Math.min(GRIP_PIXELS, box.width / 4);
    const side = [down.clientX - box.left, box.right - down.clientX].findIndex((far) => far <= grip);
    if (side < 0) return (frame) => moved(cycles, index, frame - origin, video);
    return (frame) => resized(cycles, index, side, frame, video);
  }
}
