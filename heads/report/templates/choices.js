// Sorts and filters the videos.

const choices = document.getElementById("choices");
const panels = [...document.querySelectorAll(".video")];

function filter() {
  const text = document.getElementById("filter").value.toLowerCase();
  const wanted = [...new FormData(choices)].filter(([, value]) => value);
  for (const panel of panels) {
    const named = panel.querySelector("h3").textContent.toLowerCase().includes(text);
    panel.hidden = !named || wanted.some(([name, value]) => panel.dataset[name] !== value);
  }
  const shown = panels.filter((panel) => !panel.hidden).length;
  document.getElementById("matching").textContent = shown < panels.length ? `${shown} of ${panels.length} shown` : "";
}

function sort({ target: { value } }) {
  const [name, sign] = value.startsWith("-") ? [value.slice(1), -1] : [value, 1];
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const sorted = panels.toSorted((a, b) => sign * compare(a.dataset[name], b.dataset[name]));
  document.getElementById("videos").append(...sorted);
}

choices?.addEventListener("input", filter);
choices?.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("order")?.addEventListener("input", sort);
// A link to a video leads to it even if it was filtered out.
addEventListener("click", ({ target }) => {
  const hash = target.closest("a")?.hash;
  if (!hash || !document.querySelector(hash).hidden) return;
  for (const field of choices.querySelectorAll("[name], #filter")) field.value = "";
  filter();
});
