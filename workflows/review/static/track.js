// The timeline that can be dragged and zoomed, with the movement curve, and the strip of the whole video.

import { Timeline } from "../parts/timeline.js";
import { added, at, moved, nearest, resized } from "./cycles.js";
import { byId, onDrag } from "./dom.js";
import { cyclesOf, withCycles } from "./marks.js";
import { clamp, frameOf, timeOf } from "./time.js";

const WIDEST_AT_FIRST = 60; // seconds
const NARROWEST = 1;
const GRIP_PIXELS = { mouse: 6, touch: 16 };
const SNAP_PIXELS = 8;

export class Track {
  #detail = new Timeline(byId("track"));
  #whole = new Timeline(byId("overview"));
  #page;
  #from = 0;
  #width = 1;
  #dragged = null; // the cycles as they would be if the pointer were let go

  constructor(page) {
    this.#page = page;
    onDrag(byId("track"), (down) => this.#grab(down));
    onDrag(byId("overview"), (down) => this.#scrub(this.#whole, down));
    byId("track").addEventListener("wheel", (event) => event.ctrlKey && (event.preventDefault(), this.zoom(event.deltaY > 0 ? 1.25 : 0.8)));
  }

  reset() {
    const [start, end] = this.#bounds;
    [this.#from, this.#width] = [start, Math.min(end - start, WIDEST_AT_FIRST)];
  }

  zoom(factor) {
    const [start, end] = this.#bounds;
    this.#width = Math.min(Math.max(this.#width * factor, NARROWEST), end - start);
    this.#scrollTo(this.#time - this.#width / 2);
  }

  draw() {
    const [{ shown, video, draft }, [start, end]] = [this.#page.editor, this.#bounds];
    const marks = this.#dragged ? withCycles(shown, this.#dragged) : shown;
    const seconds = (range) => [timeOf(video, range[0]), timeOf(video, range[1])];
    const sets = marks.sets.map((set, i) => {
      const [spans, [start, end]] = [cyclesOf(marks, set).map(seconds), seconds(set)];
      const minutes = (video.timeScale * spans.reduce((sum, span) => sum + span[1] - span[0], 0)) / 60;
      const counts = minutes ? `: ${spans.length} at ${Math.round(spans.length / minutes)} a minute` : "";
      return { start, end, text: `${set[2] ?? `Set ${i + 1}`}${counts}` };
    });
    const [from, to] = [this.#from, this.#from + this.#width];
    this.#detail.draw({ from, to, sets, repetitions: marks.cycles.map(seconds) });
    this.#whole.draw({ from: start, to: end, repetitions: marks.sets.map(seconds), labelled: [[from, to]] });
    // A point with no value ends a line.
    const points = (draft?.curve ?? []).filter(([time]) => time >= from - 1 && time <= to + 1);
    const steps = points.map(([time, value], i) =>
      value === null ? "" : `${(points[i - 1]?.[1] ?? null) === null ? "M" : "L"}${(time - from) / this.#width} ${-clamp(value, -0.2, 1.4)}`);
    byId("curve").setAttribute("d", steps.join(""));
    this.#showPlayhead();
  }

  follow() {
    const isOutside = this.#time < this.#from || this.#time > this.#from + this.#width;
    if (isOutside && !this.#dragged) this.#scrollTo(this.#time - this.#width / 5);
    this.#showPlayhead();
  }

  get #time() {
    return timeOf(this.#page.editor.video, this.#page.player.frame);
  }

  get #bounds() {
    const { video } = this.#page.editor;
    return [timeOf(video, video.start), timeOf(video, video.end)];
  }

  #showPlayhead() {
    this.#detail.show(this.#time, at(this.#dragged ?? this.#page.editor.shown.cycles, this.#page.player.frame));
    this.#whole.show(this.#time);
  }

  #scrollTo(time) {
    const [start, end] = this.#bounds;
    this.#from = clamp(time, start, end - this.#width);
    this.draw();
  }

  #scrub(timeline, down) {
    const move = (event) => this.#page.player.seek(frameOf(this.#page.editor.video, timeline.timeAt(event.clientX)));
    move(down);
    return { move };
  }

  #grab(down) {
    const { editor, edits, player } = this.#page;
    const [{ video, revision }, playhead] = [editor, player.frame];
    const frameAt = (x) => frameOf(video, this.#detail.timeAt(x));
    const lane = byId("track").querySelector(".repetitions").getBoundingClientRect();
    const [origin, isTouch] = [frameAt(down.clientX), down.pointerType === "touch"];
    const reach = GRIP_PIXELS[isTouch ? "touch" : "mouse"];
    const grip = (frameAt(down.clientX + reach) - frameAt(down.clientX - reach)) / 2;
    // A finger drags only the repetition at the playhead, so that a swipe across the others scrubs.
    const isOther = isTouch && (edits.index < 0 || edits.index !== at(editor.shown.cycles, origin));
    const isOutside = down.clientY < lane.top || down.clientY > lane.bottom;
    if (isOutside || isOther || Math.abs(origin - playhead) <= grip) return this.#scrub(this.#detail, down);
    const change = this.#changeFrom(origin, grip, (frame) => edits.snapped(Math.round(frame), (SNAP_PIXELS * this.#width) / lane.width));
    return {
      click: (event) => this.#scrub(this.#detail, event),
      move: (event) => {
        this.#dragged = change(frameAt(event.clientX));
        this.#page.pauseAt(frameAt(event.clientX));
        this.draw();
      },
      drop: (event) => {
        if (editor.revision === revision) edits.setCycles(change(frameAt(event.clientX)));
        player.seek(playhead); // Left on the moved end, it would take the next drag.
      },
      end: () => (this.#dragged = null),
    };
  }

  /** What a drag from a frame does: move a cycle or its end, or draw a cycle within a gap. */
  #changeFrom(origin, grip, snap) {
    const { shown: { cycles }, video } = this.#page.editor;
    const index = nearest(cycles, Math.floor(origin));
    const cycle = cycles[index] ?? [];
    const side = cycle.findIndex((end) => Math.abs(end - origin) <= Math.min(grip, (cycle[1] - cycle[0]) / 4));
    if (side >= 0) return (frame) => resized(cycles, index, side, snap(frame), video);
    if (at(cycles, origin) >= 0) return (frame) => moved(cycles, index, snap(cycle[0] + frame - origin) - cycle[0], video);
    const gap = [cycles.findLast((one) => one[1] <= origin)?.[1] ?? video.start, cycles.find((one) => one[0] > origin)?.[0] ?? video.end];
    return (frame) => added(cycles, [Math.min(origin, frame), Math.max(origin, frame)].map((end) => clamp(snap(end), ...gap)));
  }
}
