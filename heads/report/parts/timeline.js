// Sets and numbered repetitions along a time axis, for the review page and the reports.
// It imports nothing, since a report holds its text inline. Times are seconds.

const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200];
const NUMBERING = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000];
const TICK_PIXELS = 70;
const DIGIT_PIXELS = 8;
const LETTER_PIXELS = 7;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0");
  return `${Math.floor(rounded / 60)}:${rest}`;
}

export class Timeline {
  #lanes = {};
  #playhead = element("div", { className: "playhead", hidden: true });
  #view = { from: 0, to: 1 };
  #bars = new Map();
  #current;
  #width = 700; // until it is laid out

  constructor(root) {
    this.root = root;
    root.classList.add("timeline");
    for (const name of ["sets", "repetitions", "labelled", "axis"])
      root.append((this.#lanes[name] = element("div", { className: `lane ${name}` })));
    root.append(this.#playhead);
    new ResizeObserver(([{ contentRect }]) => {
      this.#width = contentRect.width || this.#width;
      this.draw(this.#view);
    }).observe(root);
  }

  /** `repetitions` and `labelled` are [start, end]; `sets` are {start, end, text, shorter}.
   *  `shorter` may list other texts, of which the first that fits replaces one that is too long. */
  draw(view) {
    const { from, to, sets = [], repetitions = [], labelled = [] } = (this.#view = view);
    const perSecond = this.#width / (to - from);
    const visible = ([start, end]) => end >= from && start < to;
    const needed = DIGIT_PIXELS * `${repetitions.length}`.length + 4;
    let free = -Infinity; // the pixel from which there is room for another number
    this.#bars = new Map();
    repetitions.forEach((span, index) => {
      if (!visible(span)) return;
      const [pixels, middle] = [perSecond * (span[1] - span[0]), (perSecond * (span[0] + span[1])) / 2];
      const every = NUMBERING.find((step) => step * pixels >= needed);
      const numbered = (index + 1) % every === 0 && middle >= free;
      if (numbered) free = middle + needed;
      const bar = this.#bar(span, numbered ? element("b", {}, index + 1) : "");
      bar.classList.toggle("narrow", pixels < needed);
      bar.classList.toggle("even", index % 2 === 1);
      bar.title = `Repetition ${index + 1}: ${(span[1] - span[0]).toFixed(2)} s`;
      bar.dataset.index = index;
      this.#bars.set(index, bar);
    });
    const named = sets.flatMap(({ start, end, text, shorter = [] }, index) => {
      if (!visible([start, end])) return [];
      const bar = this.#bar([Math.max(start, from), end], text);
      if (shorter.length) { // Such a label may run on over the rest that follows its set.
        const room = perSecond * ((sets[index + 1]?.start ?? to) - Math.max(start, from));
        bar.textContent = [text, ...shorter].find((one) => LETTER_PIXELS * one.length <= room) ?? "";
        bar.style.overflow = "visible";
      }
      return Object.assign(bar, { title: text });
    });
    this.#lanes.sets.replaceChildren(...named);
    this.#lanes.repetitions.replaceChildren(...this.#bars.values());
    this.#lanes.labelled.replaceChildren(...labelled.filter(visible).map((span) => this.#bar(span)));
    this.#lanes.axis.replaceChildren(...this.#ticks(perSecond));
    this.#bars.get(this.#current)?.classList.add("current");
  }

  /** Move the playhead, and light up the repetition of index `current`. */
  show(time, current) {
    this.#playhead.hidden = false;
    this.#playhead.style.left = this.#percent(time - this.#view.from);
    this.#bars.get(this.#current)?.classList.remove("current");
    this.#bars.get((this.#current = current))?.classList.add("current");
  }

  timeAt(clientX) {
    const { left, width } = this.root.getBoundingClientRect();
    const { from, to } = this.#view;
    return from + (to - from) * Math.min(Math.max((clientX - left) / width, 0), 1);
  }

  *#ticks(perSecond) {
    const { from, to } = this.#view;
    const step = TICKS.find((seconds) => seconds * perSecond >= TICK_PIXELS) ?? to - from;
    for (let tick = Math.ceil(from / step); (to - tick * step) * perSecond > 0.7 * TICK_PIXELS; tick++)
      yield this.#bar([tick * step, tick * step], clock(tick * step, step < 1 ? 1 : 0));
  }

  #bar([start, end], content = "") {
    const bar = element("div", {}, content);
    bar.style.left = this.#percent(start - this.#view.from);
    bar.style.width = this.#percent(end - start);
    return bar;
  }

  #percent(seconds) {
    return `${(100 * seconds) / (this.#view.to - this.#view.from)}%`;
  }
}
