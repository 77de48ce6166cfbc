// Helpers for elements, notices and dragging.

import { element } from "../parts/timeline.js";

const SLACK_PIXELS = { mouse: 4, pen: 8, touch: 16 }; // A shorter drag is a click.

export const byId = (id) => document.getElementById(id);
export const button = (properties, ...content) => element("button", properties, ...content);

/** Replace an element's children only if they differ, so that focus and scrolling stay. */
export function fill(parent, nodes) {
  const isSame = nodes.length === parent.childNodes.length && nodes.every((node, i) => node.isEqualNode(parent.childNodes[i]));
  if (!isSame) parent.replaceChildren(...nodes);
}

/** Show, replace or (without a text) remove a notice. `choices` maps buttons' texts to functions. */
export function notice(name, text, choices = {}) {
  const old = byId(`notice-${name}`);
  if (old?.firstChild.textContent === text) return;
  old?.remove();
  const buttons = Object.entries(choices).map(([label, choose]) => button({ onclick: () => (notice(name), choose?.()) }, label));
  if (text) byId("notices").prepend(element("p", { id: `notice-${name}`, className: "note" }, element("span", {}, text), ...buttons));
}

/** `begin(event)` returns {move, drop, click, end}, all optional. `end` also follows a cancelled drag. */
export function onDrag(target, begin) {
  target.addEventListener("pointerdown", (down) => {
    if (down.button !== 0 || !down.isPrimary) return;
    const [drag, ended] = [begin(down), new AbortController()];
    const listen = (type, listener) =>
      target.addEventListener(type, (event) => event.isPrimary && listener(event), { signal: ended.signal });
    const isFar = (event) => Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > (SLACK_PIXELS[down.pointerType] ?? 4);
    let moved = false;
    target.setPointerCapture(down.pointerId);
    listen("pointermove", (event) => (moved ||= isFar(event)) && drag.move?.(event));
    listen("pointerup", (event) => ((down.pointerType === "touch" ? isFar(event) : moved) ? drag.drop : drag.click)?.(event));
    for (const type of ["pointerup", "pointercancel"]) listen(type, () => (ended.abort(), drag.end?.()));
  });
}
