// The server's list of videos, kept current, and the way through it.

import { ask } from "./api.js";
import { notice } from "./notices.js";

const PAGE = 100;

/** The first conflict is shown with both values, and the others follow as each is resolved. */
function tellConflicts(manifest, conflicts) {
  const keep = (some, keep_edits) => () =>
    ask("conflicts", "POST", { keys: some.map(({ key }) => key), keep_edits }).catch(({ message }) =>
      notice("refusal", message, { Close: null }));
  const [first] = conflicts;
  const describe = (labels) =>
    Object.keys(first.ours)
      .filter((name) => first.ours[name] !== first.theirs[name])
      .map((name) => `${name} ${labels[name].replace(/^(.{40}).+/s, "$1…") || "blank"}`)
      .join(", ");
  const text = first && `${first.id}: you saved ${describe(first.ours)}, and ${manifest} now has ${describe(first.theirs)}.`;
  notice("conflict", text, { "Keep my edit": keep([first], true), "Keep the file's": keep([first], false) });
  notice("conflicts", conflicts.length > 1 && `${manifest} differs from your edits for ${conflicts.length} videos.`, {
    "Keep all my edits": keep(conflicts, true),
    "Leave the file as it is": keep(conflicts, false),
  });
}

export class Queue {
  overview = { videos: [], run: "" };
  search = "";
  #most = PAGE;
  #restored = 0;
  #asked = 0;
  #passed = new Set(); // the videos that have been open

  showMore() {
    this.#most += PAGE;
  }

  /** Resolves to the overview, or to nothing if it failed or a later one was asked for. */
  async refresh(shown = "") {
    const turn = ++this.#asked;
    const query = new URLSearchParams({ search: this.search, most: this.#most, shown });
    const overview = await ask(`videos?${query}`).catch(({ message }) => notice("trouble", message));
    if (!overview) return;
    if (turn === this.#asked) this.#tell((this.overview = overview));
    return overview;
  }

  pass(key) {
    this.#passed.add(key);
  }

  /** The neighbour in the list. */
  async beside(key, direction) {
    const place = () => this.overview.videos.findIndex((video) => video.key === key) + direction;
    if (place() === this.overview.videos.length) {
      this.showMore();
      await this.refresh(key);
    }
    return this.overview.videos[place()]?.key;
  }

  /** The least sure unchecked video, but first those that have not been looked at. */
  async nextUnchecked(key) {
    const { videos } = (await this.refresh(key)) ?? this.overview;
    const unchecked = videos.filter((video) => video.state !== "checked" && video.key !== key);
    return (unchecked.find((video) => !this.#passed.has(video.key)) ?? unchecked[0])?.key;
  }

  #tell({ manifest, trouble, restored, conflicts }) {
    const edits = (videos) => `your edits to ${videos} video${videos === 1 ? "" : "s"}`;
    notice("trouble", trouble);
    tellConflicts(manifest, conflicts);
    if (restored > this.#restored) {
      const text = `Another program saved an older copy of ${manifest} over ${edits(restored - this.#restored)}.`;
      notice("restored", `${text} They are back, beside its own changes.`, { Close: null });
    }
    this.#restored = restored;
  }
}
