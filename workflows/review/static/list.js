// The list of videos, and the tally in the header.

import { element } from "../parts/timeline.js";

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

function badge({ state, doubtful }) {
  const [text, tone] = {
    draft: doubtful ? ["doubtful", "warn"] : ["draft", ""],
    waiting: ["waiting", "faint"],
    failed: ["failed", "warn"],
    checked: ["checked", "good"],
  }[state];
  return element("span", { className: `badge ${tone}` }, text);
}

let drawn;

export function drawList({ manifest, states, videos, found, actions }, shown, open) {
  const { checked = 0, waiting = 0 } = states;
  const total = Object.values(states).reduce((sum, some) => sum + some, 0);
  document.title = `Review ${manifest}`;
  byId("manifest").textContent = manifest;
  Object.assign(byId("progress"), { max: total, value: checked });
  byId("tally").textContent = `${number(checked)} of ${number(total)} checked`;
  const order = waiting ? `The least sure first; ${number(waiting)} still to count` : "The least sure first";
  byId("order").textContent = !found ? "No video matches." : checked === total ? "All are checked" : order;
  Object.assign(byId("more"), { hidden: videos.length === found, textContent: `Show more of ${number(found)}` });

  const state = JSON.stringify([videos, shown, actions]);
  if (state === drawn) return;
  drawn = state;
  byId("actions").replaceChildren(...actions.map((value) => element("option", { value })));
  byId("videos").replaceChildren(
    ...videos.map((video) => {
      const name = element("span", { className: "name" }, video.id);
      const properties = { onclick: () => open(video.key), ariaCurrent: video.key === shown, tabIndex: -1 };
      const button = element("button", properties, name, element("b", {}, video.count ?? ""), badge(video));
      return element("li", {}, button);
    }),
  );
}
