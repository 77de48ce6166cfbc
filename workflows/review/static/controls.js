// Buttons, keys and the list of keys, from the table of commands.

import { element } from "../parts/timeline.js";
import { button, byId } from "./dom.js";

const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
const REPEATING = /[←→↑↓,.]/; // Holding Enter must not accept video after video.

function nameOf({ key, shiftKey, ctrlKey, metaKey, altKey }) {
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  // Which signs and digits need Shift depends on the keyboard.
  const shifted = shiftKey && /^[A-Z←→↑↓]/.test(name);
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${altKey ? "Alt+" : ""}${shifted ? "Shift+" : ""}${name}`;
}

/** Returns the function that redraws the buttons. */
export function controls(commands, page) {
  const isUsable = ({ always, when }) => Boolean((always || page.edits) && (!when || when()));
  const perform = async (command) => {
    if (!isUsable(command)) return;
    page.say();
    const outcome = Promise.resolve(command.run()).catch(({ message }) => message);
    page.draw();
    if (typeof (await outcome) === "string") page.say(await outcome);
  };
  const buttons = commands.filter(({ group }) => group).map((command) => {
    const made = button({ title: command.help, onclick: () => perform(command) }, "", element("kbd", { ariaHidden: true }, command.keys[0]));
    document.querySelector(`[data-group="${command.group}"]`).append(made);
    return [command, made];
  });
  byId("keys").querySelector("dl").append(
    ...commands.map(({ keys, help }) => element("div", {}, element("dt", {}, element("kbd", {}, keys[0])), element("dd", {}, help))),
  );
  byId("keys").querySelector("button").onclick = () => byId("keys").close();

  // A clicked button takes no focus, so that Enter and Space keep their meaning.
  document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
  document.addEventListener("keydown", (event) => {
    const name = nameOf(event);
    const isOwn = event.target.matches("input") || (event.target.matches("button") && ["Enter", "Space"].includes(name));
    const command = !isOwn && !byId("keys").open && commands.find(({ keys }) => keys.includes(name));
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.test(name)) perform(command);
  });

  return () => {
    for (const [command, made] of buttons) {
      const text = typeof command.text === "function" ? command.text() : command.text;
      if (made.firstChild.data !== text) made.firstChild.data = text;
      // A disabled button would miss the click that enters typed text and so makes it usable.
      made.ariaDisabled = !isUsable(command);
      if (command.pressed) made.ariaPressed = isUsable(command) && command.pressed();
    }
  };
}
