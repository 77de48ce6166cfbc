// Messages above the video. Each has a name, under which it is replaced or withdrawn.

import { element } from "../parts/timeline.js";

const shown = new Map();

/** `choices` maps each button's text to what it does. Without a text, the notice goes. */
export function notice(name, text, choices = {}) {
  if (shown.get(name)?.firstChild.textContent === text) return;
  shown.get(name)?.remove();
  shown.delete(name);
  if (!text) return;
  const buttons = Object.entries(choices).map(([label, choose]) =>
    element("button", { onclick: () => (notice(name), choose?.()) }, label));
  shown.set(name, element("p", { className: "note" }, element("span", {}, text), ...buttons));
  document.getElementById("notices").append(shown.get(name));
}
