// Boxes on the picture: the crop, which can be drawn, and the subjects that the counter found.

import { element } from "../parts/timeline.js";
import { onDrag } from "./dragging.js";
import { clamp } from "./frames.js";

const SMALLEST = 8; // pixels

export class Regions {
  #picture;
  #layer;
  #editor;

  constructor(picture, layer, onClick) {
    [this.#picture, this.#layer] = [picture, layer];
    onDrag(picture, (down) => (this.cropping ? this.#crop(down) : { move() {}, click: onClick }));
  }

  get cropping() {
    return this.#picture.classList.contains("cropping");
  }

  set cropping(wanted) {
    this.#picture.classList.toggle("cropping", wanted);
  }

  draw(editor, crop = editor.label.crop) {
    this.#editor = editor;
    const [width, height] = editor.video.shownSize;
    this.#picture.style.setProperty("--aspect", width / height);
    const subjects = editor.draft?.prediction?.subjects ?? [];
    const boxes = (subjects[1] ? subjects : []).map(({ region, count }, i) =>
      this.#box(region, "subject", element("span", {}, `Subject ${i + 1}: ${count}`)));
    this.#layer.replaceChildren(...(crop ? [this.#box(crop, "crop")] : []), ...boxes);
  }

  #box(region, className, ...content) {
    const box = element("div", { className }, ...content);
    ["left", "top", "width", "height"].forEach((side, i) => {
      box.style[side] = `${(100 * region[i]) / this.#editor.video.size[i % 2]}%`;
    });
    return box;
  }

  #crop(down) {
    const editor = this.#editor;
    const point = ({ clientX, clientY }) => {
      const { left, top, width, height } = this.#picture.getBoundingClientRect();
      const shares = [(clientX - left) / width, (clientY - top) / height];
      return shares.map((share, i) => Math.round(clamp(share, 0, 1) * editor.video.size[i]));
    };
    const region = (event) => {
      const [[a, b], [c, d]] = [point(down), point(event)];
      return [Math.min(a, c), Math.min(b, d), Math.abs(a - c), Math.abs(b - d)];
    };
    return {
      move: (event) => this.draw(editor, region(event)),
      cancel: () => this.draw(editor),
      drop: (event) => {
        const crop = region(event);
        this.cropping = false;
        editor.change(Math.min(crop[2], crop[3]) >= SMALLEST ? { crop } : {});
      },
    };
  }
}
