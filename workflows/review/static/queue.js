// The server's list of videos, kept current, and the way through it.

import { ask } from "./api.js";
import { notice } from "./notices.js";

const PAGE = 100;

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

  #tell({ manifest, trouble, restored, lost }) {
    const edits = (videos) => `your edits to ${videos} video${videos === 1 ? "" : "s"}`;
    const settle = (choice) => () => ask(`lost/${choice}`, "POST").catch(({ message }) => notice("refusal", message, { Close: null }));
    notice("trouble", trouble);
    notice("lost", lost && `Since the last review, an older copy of ${manifest} was saved over ${edits(lost)}.`, {
      "Put them back": settle("restore"),
      "Leave the file as it is": settle("forget"),
    });
    if (restored > this.#restored) {
      const text = `Another program saved an older copy of ${manifest} over ${edits(restored - this.#restored)}.`;
      notice("restored", `${text} They are back, beside its own changes.`, { Close: null });
    }
    this.#restored = restored;
  }
}
