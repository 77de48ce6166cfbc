// The crop on the picture, and drawing a new one.

import { byId, onDrag } from "./dom.js";
import { clamp } from "./time.js";

const SMALLEST = 8; // pixels

export function drawCrop({ size, shownSize }, crop) {
  byId("picture").style.setProperty("--aspect", shownSize[0] / shownSize[1]);
  byId("box").hidden = !crop;
  ["left", "top", "width", "height"].forEach((side, i) => (byId("box").style[side] = `${(100 * crop?.[i]) / size[i % 2]}%`));
}

export function listenToPicture(page) {
  onDrag(byId("picture"), (down) => {
    if (!page.isCropping) return { click: () => page.player.play(!page.player.playing) };
    const [{ video }, { left, top, width, height }] = [page.editor, byId("picture").getBoundingClientRect()];
    const point = ({ clientX, clientY }) =>
      [(clientX - left) / width, (clientY - top) / height].map((share, i) => Math.round(clamp(share, 0, 1) * video.size[i]));
    const region = (event) => {
      const [[a, b], [c, d]] = [point(down), point(event)];
      return [Math.min(a, c), Math.min(b, d), Math.abs(a - c), Math.abs(b - d)];
    };
    const drop = (event) => {
      page.stopModes();
      if (Math.min(...region(event).slice(2)) >= SMALLEST) page.edits.setCrop(region(event));
    };
    return { move: (event) => drawCrop(video, region(event)), drop };
  });
}
