// The count, the counter's doubt and alternatives, and the typed fields.

import { element } from "../parts/timeline.js";
import { overlaps } from "./cycles.js";
import { button, byId, fill } from "./dom.js";
import { same } from "./editor.js";

const line = (className, text) => element("p", { className }, text);

function* facts(page) {
  const { editor, edits, list: { overview: { run, subjects } } } = page;
  const { shown, draft, video } = editor;
  const choice = (number, reason) => {
    const marks = edits.choice(number);
    const properties = { onclick: () => page.edits.take(number), ariaDisabled: same([marks.count, marks.cycles], [shown.count, shown.cycles]) };
    return button(properties, element("b", {}, `Take ${marks.count}`), ` ${reason}`, element("kbd", {}, number));
  };
  if (video.problem) yield line("note", `${video.problem}. Accepting saves the marks as shown.`);
  if (!draft) yield line("faint", `Counting with ${run}… You can mark it meanwhile.`);
  if (draft?.failure) yield line("note", `${run} could not count it: ${draft.failure}`);
  if (draft?.doubt) yield line(`note doubt ${editor.isChecked ? "settled" : ""}`, `Doubtful: ${draft.doubt}.`);
  for (const [i, { reason }] of (draft?.alternatives ?? []).entries()) yield choice(i + 1, reason);
  // Rounded down, as in the report, so that a doubtful count never shows the threshold of 70%.
  const sure = typeof draft?.confidence === "number" ? `, ${Math.min(Math.floor(100 * draft.confidence + 1e-6), 99)}% sure to be within one` : "";
  if (draft?.cycles) yield choice(0, `as ${run} counted${sure}`);
  const subject = ({ key, count }, i) =>
    button({ value: key, onclick: () => page.open(key), ariaPressed: key === video.key }, `Subject ${i + 1}: ${count ?? "–"}`);
  if (subjects[1]) yield element("p", {}, ...subjects.map(subject));
  for (const [i, set] of shown.sets.entries()) {
    const name = draft?.names?.find((named) => overlaps(named, set))?.[2];
    const onclick = () => page.edits.nameSet(page.editor.shown.sets[i], name);
    if (name) yield button({ onclick, ariaDisabled: name === set[2] }, `Name set ${i + 1} “${name}”`);
  }
  if (shown.count && !shown.cycles.length) yield line("faint", "It has a count, and no marks.");
}

export function drawPanel(page) {
  const { shown, isChecked } = page.editor;
  byId("noun").textContent = shown.count === 1 ? "repetition" : "repetitions";
  const state = shown.aside ? "set aside" : isChecked ? "checked" : shown.count === null ? "no count" : "draft";
  Object.assign(byId("state"), { textContent: state, className: `badge ${state === "checked" ? "good" : ""}` });
  fill(byId("facts"), [...facts(page)]);
}

export function drawFields({ editor: { shown }, edits: { set } }) {
  const values = { count: shown.count, action: shown.action, crop: shown.crop?.join(", "), "set-name": set?.[2] };
  for (const [id, value] of Object.entries(values)) if (document.activeElement !== byId(id)) byId(id).value = value ?? "";
  byId("set-name").disabled = !set;
}

/** A typed value goes to the video and the set that were shown when typing began. */
export function listenToFields(page) {
  const fields = {
    action: (text, { editor }) => void editor.change({ action: text }),
    "set-name": (text, edits, set) => edits.nameSet(set, text),
    count: (text, edits) => (/^\d+$/.test(text) ? edits.setCount(Number(text)) : "A count is a whole number."),
    crop(text, edits) {
      if (text && !/^\d+([\s,;]+\d+){3}$/.test(text)) return "A crop is four whole numbers: x, y, width and height, in pixels.";
      edits.setCrop(text.match(/\d+/g)?.map(Number) ?? null);
    },
  };
  for (const [id, enter] of Object.entries(fields)) {
    const field = byId(id);
    field.onfocus = () => {
      const [before, { edits }, set] = [field.value, page, page.edits.set];
      field.onblur = () => {
        if (field.value !== before) page.say(enter(field.value.trim(), edits, set));
        page.draw();
      };
      field.onkeydown = ({ key, isComposing }) => {
        if (key === "Escape") field.value = before;
        if (!isComposing && (key === "Enter" || key === "Escape")) field.blur();
      };
    };
  }
}
