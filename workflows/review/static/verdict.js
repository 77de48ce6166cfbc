// The panel beside the video: the count, what the counter says of it, and the typed fields.

import { element } from "../parts/timeline.js";
import { withTotal } from "./sets.js";

const byId = (id) => document.getElementById(id);
const line = (className, ...content) => element("p", { className }, ...content);
const button = (onclick, ...content) => element("button", { onclick }, ...content);

/** The counter's other readings that can be taken, with the cycles of each. */
export function readings(editor) {
  const { cycles, prediction } = editor.draft ?? {};
  if (!prediction) return [];
  const sets = editor.setsOf(cycles, editor.breaksOf(editor.draft));
  const others = prediction.alternatives.map(({ count, reason }) => ({ count, reason, cycles: withTotal(sets, count) }));
  const all = [{ count: cycles.length, reason: "as the counter has it", cycles }, ...others];
  return all.filter(({ count }) => count !== editor.count);
}

export function takeReading(editor, { count, cycles }) {
  // Where the counter marked nothing, another count has no places.
  if (cycles.length === count) editor.mark(cycles);
  else editor.change({ count, cycles: [], draft: true });
}

function* facts(editor, run) {
  const { failure, prediction } = editor.draft ?? {};
  if (editor.video.problem) yield line("note", `${editor.video.problem}. Accepting saves the cycles as shown.`);
  if (editor.isMarked && editor.count && !editor.cycles.length) yield line("faint", "It has a count, and no marks.");
  if (failure) yield line("note", `${run} could not count it: ${failure}`);
  if (!editor.draft && !editor.isChecked) yield line("faint", `Counting with ${run}… You can mark it meanwhile.`);
  if (!prediction) return;
  const { count, confidence, doubt, subjects = [] } = prediction;
  const sure = confidence === null ? "" : `, ${Math.min(Math.round(100 * confidence), 99)}% sure to be within one`;
  yield line("faint", count ? `${run} counted ${count}${sure}.` : `${run} found nothing that repeats${sure}.`);
  if (doubt && !editor.isChecked) yield line("note doubt", `Doubtful: ${doubt}`);
  for (const [i, reading] of readings(editor).entries()) {
    const text = [element("b", {}, `Take ${reading.count}`), `: ${reading.reason}`, element("kbd", {}, i + 1)];
    yield button(() => takeReading(editor, reading), ...text);
  }
  for (const [i, { region, count }] of (subjects[1] ? subjects : []).entries())
    yield button(() => editor.change({ crop: region }), element("b", {}, `Crop to subject ${i + 1}`), `: ${count} counted`);
}

export function drawVerdict(editor, run) {
  const { count, label } = editor;
  byId("count").textContent = count ?? "–";
  byId("noun").textContent = count === 1 ? "repetition" : "repetitions";
  const state = editor.isChecked ? "checked" : count === null ? "no count" : "draft";
  Object.assign(byId("state"), { textContent: state, className: `badge ${editor.isChecked ? "good" : ""}` });
  byId("facts").replaceChildren(...facts(editor, run));
  byId("only-count").hidden = editor.cycles.length > 0;
  const typed = { action: label.action, crop: label.crop?.join(", ") ?? "", "typed-count": label.count ?? "" };
  for (const [id, value] of Object.entries(typed)) if (document.activeElement !== byId(id)) byId(id).value = value;
}

/** `current()` is the editor on the screen, and `say` shows a message. */
export function listenToFields(current, say, redraw) {
  const changes = {
    action: (text) => ({ action: text }),
    crop(text) {
      const numbers = text.split(/[\s,;]+/);
      if (!text) return { crop: null };
      if (numbers.length === 4 && numbers.every((number) => /^\d+$/.test(number))) return { crop: numbers.map(Number) };
      say("A crop is four whole numbers: x, y, width and height, in pixels.");
    },
    "typed-count"(text) {
      if (/^\d+$/.test(text)) return { count: Number(text), cycles: [], draft: !current().isChecked };
      say("A count is a whole number.");
    },
  };
  for (const [id, parse] of Object.entries(changes)) {
    const field = byId(id);
    field.onchange = () => current().change(parse(field.value.trim()) ?? {});
    field.onblur = redraw;
    field.onkeydown = ({ key, isComposing }) => {
      if (key === "Escape") field.value = field.dataset.before;
      if (!isComposing && (key === "Enter" || key === "Escape")) field.blur();
    };
    field.onfocus = () => (field.dataset.before = field.value);
  }
}
