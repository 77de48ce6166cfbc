// Every command once: the buttons, the keys and the list of keys are all made from this table.
// Each is [group of buttons, keys, button text, explanation, what it does, {pressed, disabled, always}].

import { doubled, halved, merged, split } from "./cycles.js";
import { frameOf, timeOf } from "./frames.js";
import { readings, takeReading } from "./verdict.js";

const SPEEDS = [1, 2, 0.25, 0.5];

export function commandsOf(page) {
  const { player, track, regions, history } = page;
  const focus = (id) => document.getElementById(id).select();
  const step = (frames) => page.pauseAt(player.frame + frames);
  const later = (video, seconds) => Math.round(frameOf(video, timeOf(video, player.frame) + seconds));
  const skip = (seconds) => player.seek(later(page.editor.video, seconds));
  const starts = () => page.editor.cycles.map(([first]) => first);
  const jump = (frame) => frame === undefined || player.seek(frame);
  const reading = (i) => () => readings(page.editor)[i] && takeReading(page.editor, readings(page.editor)[i]);
  const counting = { disabled: () => page.marking.counting };
  const crop = () => {
    regions.cropping = !regions.cropping;
    return regions.cropping ? "Drag over the picture. Shift+C takes the crop away." : "";
  };

  return [
    ["accept", ["Enter"], "Accept and go on", "Save this count as checked, and open the next video", () => page.accept(), { disabled: () => page.editor.count === null }],
    ["videos", ["P"], "Previous", "The video before, without accepting", () => page.go(-1), { always: true }],
    ["videos", ["N"], "Next", "The next video, without accepting", () => page.go(1), { always: true }],
    [null, ["/"], "", "Find a video", () => focus("search"), { always: true }],

    ["play", ["Space"], () => (player.playing ? "Pause" : "Play"), "Play or pause", () => player.play(!player.playing)],
    ["play", ["←"], "−1", "One frame back", () => step(-1)],
    ["play", ["→"], "+1", "One frame on", () => step(1)],
    [null, ["Shift+←"], "", "One second back", () => skip(-1)],
    [null, ["Shift+→"], "", "One second on", () => skip(1)],
    [null, ["↑"], "", "The repetition before", () => jump(starts().findLast((first) => first < player.frame))],
    [null, ["↓"], "", "The next repetition", () => jump(starts().find((first) => first > player.frame))],
    [null, ["Home"], "", "The first frame", () => player.seek(0)],
    [null, ["End"], "", "The last frame", () => player.seek(Infinity)],
    ["play", ["L"], "Loop", "Loop the repetition at the playhead", () => page.toggleLoop(), { pressed: () => page.looping }],
    ["play", ["V"], () => `${player.speed}× speed`, "Change the speed", () => void (player.speed = SPEEDS[(SPEEDS.indexOf(player.speed) + 1) % SPEEDS.length])],
    ["zoom", ["+", "="], "Zoom in", "Zoom the timeline in", () => track.zoom(0.5)],
    ["zoom", ["-"], "Zoom out", "Zoom the timeline out", () => track.zoom(2)],

    ["set", ["D"], "Double", "Double the set: each repetition was two", () => page.marking.set(doubled)],
    [null, ["Shift+D"], "", "Double every set", () => page.marking.set(doubled, true)],
    ["set", ["H"], "Halve", "Halve the set: each pair was one", () => page.marking.set(halved)],
    [null, ["Shift+H"], "", "Halve every set", () => page.marking.set(halved, true)],
    ["set", ["B"], "Start one here", "Start a set at this repetition, or stop doing so", () => page.marking.toggleBreak()],
    ["set", ["Shift+X"], "Delete set", "Delete the whole set", () => page.marking.set(() => [])],

    ["repetition", ["T"], "Tap along", "Tap at each start, and at the last end", () => page.marking.tap(), { pressed: () => page.marking.tapping }],
    ["repetition", ["A"], "Add", "Add a repetition of the usual length", () => page.marking.add()],
    ["repetition", ["X", "Delete", "Backspace"], "Delete", "Delete the repetition", () => page.marking.repetition((cycles, i) => cycles.toSpliced(i, 1))],
    ["repetition", ["S"], "Split", "Split it at the playhead", () => page.marking.repetition(split)],
    ["repetition", ["M"], "Merge", "Merge it with the next", () => page.marking.repetition(merged)],
    ["repetition", ["I"], "Start here", "Move the nearest start to this frame", () => page.marking.bound(0)],
    ["repetition", ["O"], "End here", "Move the nearest end to this frame", () => page.marking.bound(1)],
    [null, [","], "", "Move it one frame earlier", () => page.marking.nudge(-1)],
    [null, ["."], "", "Move it one frame later", () => page.marking.nudge(1)],

    ["video", ["R"], "Count from this repetition", "Count the rest again, with this repetition as the example", () => page.recount(true), counting],
    ["video", ["Shift+R"], "Count afresh", "Count again with no example, as after a crop", () => page.recount(false), counting],
    [null, ["1"], "", "Take the first other reading", reading(0)],
    [null, ["2"], "", "Take the second", reading(1)],
    [null, ["3"], "", "Take the third", reading(2)],
    ["video", ["C"], "Draw a crop", "Draw a crop on the picture", crop, { pressed: () => regions.cropping }],
    [null, ["Shift+C"], "", "Take the crop away", () => void page.editor.change({ crop: null })],
    [null, ["W"], "", "Type the crop", () => focus("crop")],
    [null, ["E"], "", "Type the action", () => focus("action")],
    ["video", ["Z", "Ctrl+Z"], "Undo", "Undo, also in a video that you have left", () => page.step(true), { always: true, disabled: () => !history.done.length }],
    ["video", ["Y", "Ctrl+Y", "Ctrl+Shift+Z", "Shift+Z"], "Redo", "Redo", () => page.step(false), { always: true, disabled: () => !history.undone.length }],
    [null, ["Escape"], "", "Stop tapping, looping or cropping", () => page.stopModes()],
    ["help", ["?"], "Keys", "This list", () => document.getElementById("keys").showModal(), { always: true }],
  ].map(([group, keys, text, help, run, options]) => ({ group, keys, text, help, run, ...options }));
}
