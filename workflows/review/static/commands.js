// The buttons, the keys and the list of keys are all made from this table. A command is
// [group of buttons, keys, button text, explanation, function, {pressed, when, always}].
// It needs a playable video unless it is `always` usable, and `when` is a further condition.

import { doubled, halved, merged, split } from "./cycles.js";
import { byId } from "./dom.js";
import { frameOf, timeOf } from "./time.js";

const SPEEDS = [1, 2, 0.25, 0.5];

export function commandsOf(page) {
  const { player, track } = page;
  const skip = (seconds) => player.seek(Math.round(frameOf(page.editor.video, timeOf(page.editor.video, player.frame) + seconds)));
  const starts = () => page.editor.shown.cycles.map(([first]) => first);
  const canCount = { when: () => page.editor.draft && !page.edits.isCounting };
  const toggleCropping = () => (page.isCropping = !page.isCropping) && "Drag over the picture.";

  return [
    ["accept", ["Enter"], "Accept and go on", "Save this count as checked, and open the next video", () => page.accept(), { when: () => page.canAccept }],
    ["videos", ["U"], "Set aside", "Leave this video out of the review, or bring it back", () => page.toggleAside(), { always: true, when: () => page.editor, pressed: () => page.editor.label.aside }],
    ["videos", ["P"], "Previous", "The video before, without accepting", () => page.go(-1), { always: true }],
    ["videos", ["N"], "Next", "The next video, without accepting", () => page.go(1), { always: true }],
    [null, ["/"], "", "Find a video", () => byId("search").select(), { always: true }],

    ["play", ["Space"], () => (player.playing ? "Pause" : "Play"), "Play or pause", () => player.play(!player.playing)],
    ["play", ["←"], "−1", "One frame back", () => page.pauseAt(player.frame - 1)],
    ["play", ["→"], "+1", "One frame on", () => page.pauseAt(player.frame + 1)],
    [null, ["Shift+←"], "", "One second back", () => skip(-1)],
    [null, ["Shift+→"], "", "One second on", () => skip(1)],
    [null, ["↑"], "", "The repetition before", () => player.seek(starts().findLast((first) => first < player.frame) ?? player.frame)],
    [null, ["↓"], "", "The next repetition", () => player.seek(starts().find((first) => first > player.frame) ?? player.frame)],
    [null, ["Home"], "", "The first frame", () => player.seek(0)],
    [null, ["End"], "", "The last frame", () => player.seek(Infinity)],
    ["play", ["L"], "Loop", "Loop the repetition at the playhead", () => page.toggleLoop(), { pressed: () => page.isLooping }],
    ["play", ["V"], () => `${player.speed}×`, "Change the speed", () => (player.speed = SPEEDS[(SPEEDS.indexOf(player.speed) + 1) % SPEEDS.length])],
    ["zoom", ["G"], "Snap", "Let dragged and tapped marks snap to the movement curve", () => (page.snaps = !page.snaps), { pressed: () => page.snaps }],
    ["zoom", ["+", "="], "Zoom in", "Zoom the timeline in", () => track.zoom(0.5)],
    ["zoom", ["-"], "Zoom out", "Zoom the timeline out", () => track.zoom(2)],

    ["set", ["D"], "Double", "Double the set: each repetition was two", () => page.edits.changeSet(doubled)],
    [null, ["Shift+D"], "", "Double every set", () => page.edits.changeSet(doubled, true)],
    ["set", ["H"], "Halve", "Halve the set: each pair was one", () => page.edits.changeSet(halved)],
    [null, ["Shift+H"], "", "Halve every set", () => page.edits.changeSet(halved, true)],
    ["set", ["B"], "Split or join", "Start a set at this repetition, or join the one that starts here to the set before", () => page.edits.toggleSet()],
    ["set", ["Shift+X"], "Delete set", "Delete the whole set", () => page.edits.changeSet(() => [])],
    [null, ["Shift+E"], "", "Type the set's name", () => byId("set-name").select()],

    ["repetition", ["T"], "Tap along", "Tap at each start, and at the last end", () => page.edits.tap(), { pressed: () => page.edits.isTapping }],
    ["repetition", ["Escape"], "Stop", "Stop tapping, looping or cropping", () => page.stopModes(), { when: () => page.edits.isTapping || page.isLooping || page.isCropping }],
    ["repetition", ["A"], "Add", "Add a repetition of the usual length", () => page.edits.add()],
    ["repetition", ["X", "Delete", "Backspace"], "Delete", "Delete the repetition", () => page.edits.changeRepetition((cycles, i) => cycles.toSpliced(i, 1))],
    ["repetition", ["S"], "Split", "Split it at the playhead", () => page.edits.changeRepetition(split)],
    ["repetition", ["M"], "Merge", "Merge it with the next", () => page.edits.changeRepetition(merged)],
    ["repetition", ["I"], "Start here", "Move the nearest start to this frame", () => page.edits.moveEnd(0)],
    ["repetition", ["O"], "End here", "Move the nearest end to this frame", () => page.edits.moveEnd(1)],
    [null, [","], "", "Move it one frame earlier", () => page.edits.nudge(-1)],
    [null, ["."], "", "Move it one frame later", () => page.edits.nudge(1)],

    ["video", ["R"], "Count from this repetition", "Count the rest again, with this repetition as the example", () => page.edits.recount(true), canCount],
    ["video", ["Shift+R"], "Count afresh", "Count the whole video again, with no example", () => page.edits.recount(false), canCount],
    ...["own count", "first alternative", "second alternative"].map((what, i) => [null, [`${i}`], "", `Take the counter's ${what}`, () => page.edits.take(i)]),
    [null, ["K"], "", "Type the count", () => byId("count").select()],
    ["video", ["C"], "Draw a crop", "Draw a crop on the picture", toggleCropping, { pressed: () => page.isCropping }],
    ["video", ["Shift+C"], "Remove crop", "Remove the crop", () => page.edits.setCrop(null), { when: () => page.editor.shown.crop }],
    [null, ["W"], "", "Type the crop", () => byId("crop").select()],
    [null, ["E"], "", "Type the action", () => byId("action").select()],
    ["page", ["Z", "Ctrl+Z"], "Undo", "Undo, also in a video that you have left", () => page.step(true), { always: true, when: () => page.done.length }],
    ["page", ["Y", "Ctrl+Y", "Ctrl+Shift+Z", "Shift+Z"], "Redo", "Redo", () => page.step(false), { always: true, when: () => page.undone.length }],
    ["page", ["?"], "Keys", "This list", () => byId("keys").showModal(), { always: true }],
  ].map(([group, keys, text, help, run, options]) => ({ group, keys, text, help, run, ...options }));
}
