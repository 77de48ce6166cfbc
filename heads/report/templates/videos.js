// Draws each video's timelines, and ties them to its clip. It follows parts/timeline.js.

function drawTrack(root) {
  const [[from, to], repetitions, labelled, spans] = ["seconds", "repetitions", "labelled", "sets"].map((name) =>
    JSON.parse(root.dataset[name]));
  const sets = spans.map(([start, end, count, name], i) => {
    const [text, ...shorter] = [...(name ? [`Set ${i + 1}, ${name}: ${count}`] : []), `Set ${i + 1}: ${count}`, `Set ${i + 1}`, `${i + 1}`];
    return { start, end, text, shorter };
  });
  const timeline = new Timeline(root);
  timeline.draw({ from, to, sets, repetitions, labelled });
  return { timeline, from, to, repetitions };
}

function tie(panel, clip, tracks) {
  const [{ from }] = tracks;
  const counters = panel.querySelectorAll("output"); // one for each track, unless nothing was counted
  let stop = Infinity; // the end of the tile that is playing
  const now = () => from + clip.currentTime + 1e-3;
  const seek = (time, until = Infinity) => {
    clip.currentTime = time - from;
    stop = until;
  };
  const show = () => {
    if (now() >= stop) {
      clip.pause();
      seek(stop);
    }
    for (const { timeline, repetitions } of tracks) {
      timeline.show(now(), repetitions.findIndex(([start, end]) => start <= now() && now() < end));
      timeline.root.ariaValueNow = now().toFixed(1);
      timeline.root.ariaValueText = clock(now(), 1);
    }
    const time = clip.ended ? Infinity : now();
    counters.forEach((counter, i) => (counter.value = tracks[i].repetitions.filter(([, end]) => end <= time).length));
  };
  const follow = () => {
    show();
    if (!clip.paused) requestAnimationFrame(follow);
  };
  clip.onplay = follow;
  clip.ontimeupdate = show; // A hidden tab gets no animation frames.
  clip.onseeking = () => {
    if (now() > stop) stop = Infinity; // The clip's own controls have moved it past the tile.
    show();
  };
  const play = () => clip.play().catch(() => {}); // It is refused if a pause comes first.
  const toggle = () => (clip.paused ? play() : clip.pause());

  for (const { timeline, to, repetitions } of tracks) {
    const starts = repetitions.map(([start]) => start);
    const keys = {
      ArrowLeft: () => seek(starts.findLast((start) => start < now() - 0.05) ?? from),
      ArrowRight: () => seek(starts.find((start) => start > now()) ?? to),
      Home: () => seek(from),
      End: () => seek(to),
      " ": toggle,
    };
    Object.assign(timeline.root, { tabIndex: 0, role: "slider", ariaValueMin: from, ariaValueMax: to });
    timeline.root.title = "Click to go there. The arrow keys go from repetition to repetition, and Space plays.";
    timeline.root.onclick = ({ clientX }) => seek(timeline.timeAt(clientX));
    timeline.root.onkeydown = (event) => {
      if (!keys[event.key]) return;
      event.preventDefault();
      keys[event.key]();
    };
  }
  for (const tile of panel.querySelectorAll("[data-start]")) {
    tile.onclick = () => {
      seek(Number(tile.dataset.start), Number(tile.dataset.end));
      clip.scrollIntoView({ block: "nearest" });
      play();
    };
  }
  panel.classList.add("playable");
  show();
}

for (const panel of document.querySelectorAll(".video")) {
  const tracks = [...panel.querySelectorAll(".track")].map(drawTrack);
  const clip = panel.querySelector("video");
  if (clip) tie(panel, clip, tracks);
}
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("main > details")) details.open = true;
});
