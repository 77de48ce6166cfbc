// Plays the pipeline's own frames on a canvas. A browser's player would number them differently,
// where it can play the file at all.

import { request } from "./api.js";
import { byId } from "./dom.js";
import { clamp, frameOf, timeOf } from "./time.js";

const CHUNKS_AHEAD = 6;
const CHUNKS_KEPT = 100;
const LONGEST_TICK_MS = 100; // A hidden tab does not play on.

function unpack(buffer) {
  const [view, pictures] = [new DataView(buffer), []];
  for (let at = 0; at < buffer.byteLength; at += 4 + view.getUint32(at))
    pictures.push(new Blob([new Uint8Array(buffer, at + 4, view.getUint32(at))], { type: "image/jpeg" }));
  return pictures;
}

/** It dispatches "shown" with a video's first picture, "move" on any change, and "failure". */
export class Player extends EventTarget {
  frame = 0;
  playing = false;
  speed = 1;
  loop = () => null; // the span of frames to repeat, if any
  #canvas = byId("frame");
  #animation;
  #video;
  #chunks;
  #time = 0;
  #drawn;
  #fetching = false;
  #drawing = false;

  load(video) {
    [this.#video, this.#chunks, this.#drawn] = [video, new Map(), null];
    delete this.#canvas.dataset.frame;
    if (!video) return;
    [this.#canvas.width, this.#canvas.height] = video.shownSize;
    this.seek(video.start);
  }

  seek(frame) {
    this.#show(clamp(Math.floor(frame), this.#video.start, this.#video.end - 1));
    this.#time = timeOf(this.#video, this.frame);
  }

  play(playing) {
    if (playing && this.frame === this.#video.end - 1) this.seek(this.#video.start);
    this.playing = playing;
    cancelAnimationFrame(this.#animation);
    if (playing) this.#tick(performance.now());
    this.dispatchEvent(new Event("move"));
  }

  #tick(before) {
    this.#animation = requestAnimationFrame((now) => {
      this.#tick(now);
      if (this.#video) this.#advance(clamp(now - before, 0, LONGEST_TICK_MS) / 1000);
    });
  }

  #advance(seconds) {
    const [video, loop] = [this.#video, this.loop()];
    const time = this.#time + seconds * this.speed;
    const frame = Math.max(Math.floor(frameOf(video, time) + 1e-6), this.frame);
    if (loop && frame >= loop[1]) return this.seek(loop[0]);
    if (frame >= video.end) {
      this.seek(video.end - 1);
      return this.play(false);
    }
    if (!this.#picture(frame)) return this.#fetch(); // The clock waits for the picture.
    this.#time = time;
    if (frame !== this.frame) this.#show(frame);
  }

  #show(frame) {
    this.frame = frame;
    this.#fetch();
    this.#draw();
    this.dispatchEvent(new Event("move"));
  }

  #chunkOf(frame) {
    return Math.floor((frame - this.#video.start) / this.#video.chunk);
  }

  #picture(frame) {
    return this.#chunks.get(this.#chunkOf(frame))?.[(frame - this.#video.start) % this.#video.chunk];
  }

  /** One request at a time, so that the server decodes in order and a drag leaves no backlog. */
  async #fetch() {
    const [video, chunks] = [this.#video, this.#chunks];
    if (this.#fetching || !video) return;
    const first = this.#chunkOf(this.frame);
    const last = Math.min(first + CHUNKS_AHEAD, this.#chunkOf(video.end - 1));
    let wanted = first;
    while (chunks.has(wanted)) wanted++;
    if (wanted > last) return;
    this.#fetching = true;
    try {
      chunks.set(wanted, unpack(await (await request(`videos/${video.key}/frames/${wanted}`)).arrayBuffer()));
    } catch (error) {
      if (video === this.#video) {
        this.play(false);
        return this.dispatchEvent(new CustomEvent("failure", { detail: error.message }));
      }
    } finally {
      this.#fetching = false;
    }
    const farthestFirst = [...chunks.keys()].sort((a, b) => Math.abs(b - first) - Math.abs(a - first));
    for (const chunk of farthestFirst.slice(0, -CHUNKS_KEPT)) chunks.delete(chunk);
    this.#draw();
    this.#fetch();
  }

  async #draw() {
    const frame = this.frame;
    const picture = this.#video && this.#picture(frame);
    if (this.#drawing || !picture || picture === this.#drawn) return;
    this.#drawing = true;
    const video = this.#video;
    const bitmap = await createImageBitmap(picture).finally(() => (this.#drawing = false));
    if (video === this.#video) {
      this.#canvas.getContext("2d").drawImage(bitmap, 0, 0);
      if (!this.#drawn) this.dispatchEvent(new Event("shown"));
      [this.#drawn, this.#canvas.dataset.frame] = [picture, frame];
    }
    bitmap.close();
    this.#draw();
  }
}
