// Buttons, keys and the list of keys, from the table of commands.

import { element } from "../parts/timeline.js";

const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
const REPEATING = /[←→↑↓,.]/; // Holding Enter must not accept video after video.

function nameOf({ key, shiftKey, ctrlKey, metaKey, altKey }) {
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  // Which signs and digits need Shift depends on the keyboard.
  const shifted = shiftKey && /^[A-Z←→↑↓]/.test(name);
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${altKey ? "Alt+" : ""}${shifted ? "Shift+" : ""}${name}`;
}

/** `isReady()` says whether a video is open; `perform` runs a command. Returns what redraws them. */
export function controls(commands, isReady, perform) {
  const usable = (command) => (command.always || isReady()) && !command.disabled?.();
  const dialog = document.getElementById("keys");
  const buttons = commands.filter(({ group }) => group).map((command) => {
    const key = element("kbd", { ariaHidden: true }, command.keys[0]);
    const button = element("button", { title: command.help, onclick: () => perform(command) }, "", key);
    document.querySelector(`[data-group="${command.group}"]`).append(button);
    return [command, button];
  });
  dialog.querySelector("dl").append(
    ...commands.map(({ keys, help }) =>
      element("div", {}, element("dt", {}, element("kbd", {}, keys[0])), element("dd", {}, help))),
  );
  dialog.querySelector("button").onclick = () => dialog.close();

  // A clicked button takes no focus, so that Enter and Space keep their meaning.
  document.addEventListener("mousedown", (event) => {
    if (!event.target.closest("button")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
  document.addEventListener("keydown", (event) => {
    const name = nameOf(event);
    const isOwn = event.target.matches("input") || (event.target.matches("button") && ["Enter", "Space"].includes(name));
    const command = !isOwn && !dialog.open && commands.find(({ keys }) => keys.includes(name));
    if (!command) return;
    event.preventDefault();
    if (usable(command) && (!event.repeat || REPEATING.test(name))) perform(command);
  });

  return () => {
    for (const [command, button] of buttons) {
      const text = typeof command.text === "function" ? command.text() : command.text;
      if (button.firstChild.data !== text) button.firstChild.data = text;
      button.disabled = !usable(command);
      if (command.pressed) button.ariaPressed = isReady() && command.pressed();
    }
  };
}
