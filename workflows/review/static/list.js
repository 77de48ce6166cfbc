// The server's list of videos, its tally in the header, and its notices.

import { element } from "../parts/timeline.js";
import { requestJson } from "./api.js";
import { button, byId, fill, notice } from "./dom.js";

const PAGE = 100;
const TONES = { doubtful: "warn", failed: "warn", checked: "good" };
const UNCHECKED = ["doubtful", "draft", "waiting", "failed"];
const number = (value) => value.toLocaleString("en");

/** The first conflict is shown with both values, and the others follow as each is resolved. */
function showConflicts({ manifest, conflicts }) {
  const keep = (some, keep_edits) => () =>
    requestJson("conflicts", "POST", { keys: some.map(({ key }) => key), keep_edits }).catch(({ message }) => notice("edit", message));
  const [first] = conflicts;
  const describe = (labels) =>
    Object.keys(first.ours)
      .filter((name) => first.ours[name] !== first.theirs[name])
      .map((name) => `${name} ${labels[name].replace(/^(.{24}).+/s, "$1…") || "blank"}`)
      .join(", ");
  const text = first && `${first.id}: you saved ${describe(first.ours)}, and ${manifest} now has ${describe(first.theirs)}.`;
  notice("conflict", text, { "Keep my edit": keep([first], true), "Keep the file's": keep([first], false) });
  notice("conflicts", conflicts.length > 1 && `${manifest} differs from your edits for ${conflicts.length} videos.`, {
    "Keep all my edits": keep(conflicts, true),
    "Leave the file as it is": keep(conflicts, false),
  });
}

export class VideoList {
  overview = null;
  #page;
  #most = PAGE;
  #requests = 0;
  #shownRequest = 0; // Replies may arrive out of order, and an older one never replaces a newer.
  #followed; // the video and the place in the list that were last scrolled to

  constructor(page) {
    this.#page = page;
    byId("more").onclick = () => ((this.#most += PAGE), this.refresh());
    byId("search").oninput = () => this.refresh();
    byId("search").onkeydown = async ({ key, target }) => {
      if (key === "Enter" || key === "Escape") target.blur();
      if (key === "Enter") page.open((await this.refresh()).videos[0]?.key);
    };
  }

  /** Resolves to the overview, which is the last one if the request fails. */
  async refresh() {
    const request = ++this.#requests;
    const query = new URLSearchParams({ search: byId("search").value, most: this.#most, open: this.#page.key });
    const overview = await requestJson(`videos?${query}`).catch((error) => this.#page.onUnreachable(error));
    if (overview && request > this.#shownRequest) {
      this.#shownRequest = request;
      notice("error", overview.error);
      if (overview.notices.length > this.overview?.notices.length) notice("server", overview.notices.at(-1), { Close: null });
      showConflicts((this.overview = overview));
      this.#page.draw();
    }
    return overview ?? this.overview;
  }

  /** Another subject of the open video, else the least sure video, but first those not yet `visited`. */
  async nextUnchecked(visited) {
    const { videos, subjects } = await this.refresh();
    const unchecked = [...subjects, ...videos].filter(({ key, state }) => UNCHECKED.includes(state) && key !== this.#page.key);
    return (unchecked.find(({ key }) => !visited.includes(key)) ?? unchecked[0])?.key;
  }

  get endMessage() {
    const left = UNCHECKED.reduce((sum, state) => sum + (this.overview.states[state] ?? 0), 0);
    if (left) return `No other unchecked video matches the search. Clear it to see the ${number(left)} left.`;
    return `That was the last. The labels are in ${this.overview.manifest}.`;
  }

  draw() {
    const [{ manifest, states, videos, found, actions }, page] = [this.overview, this.#page];
    const total = Object.values(states).reduce((sum, some) => sum + some, 0) - (states["set aside"] ?? 0);
    document.title = `Review ${(byId("manifest").textContent = manifest)}`;
    byId("tally").textContent = `${number(states.checked ?? 0)} of ${number(total)} checked`;
    byId("order").textContent = !found ? "No video matches." : states.waiting ? `${number(states.waiting)} still to count` : "The least sure first";
    Object.assign(byId("more"), { hidden: videos.length === found, textContent: `Show more of ${number(found)}` });
    fill(byId("actions"), actions.map((value) => element("option", { value })));
    fill(byId("videos"), videos.map(({ key, id, count, state }) =>
      button({ value: key, onclick: () => page.open(key), ariaCurrent: key === page.key, tabIndex: -1 },
        element("span", { className: "name" }, id), element("b", {}, count ?? ""), element("span", { className: `badge ${TONES[state] ?? ""}` }, state))));
    // Only the list is scrolled, since on a narrow screen it lies below the video.
    const [list, place] = [byId("videos"), videos.findIndex(({ key }) => key === page.key)];
    const top = list.children[place]?.offsetTop;
    const isHidden = top < list.scrollTop || top + list.children[place]?.offsetHeight > list.scrollTop + list.clientHeight;
    if (isHidden && this.#followed !== `${page.key} ${place}`) list.scrollTop = top - list.clientHeight / 2;
    this.#followed = `${page.key} ${place}`;
  }
}
