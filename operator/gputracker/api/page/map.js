// The fleet as one tile for each node, with a stripe for each card.

import { element } from "./dom.js";
import { go } from "./link.js";

export const STATES = {
  f: "free",
  p: "partly allocated",
  h: "allocated",
  i: "allocated but idle",
  t: "too hot",
  d: "unhealthy",
  c: "on a cordoned node",
  o: "on a node that is out of service",
  s: "on a node that is not Ready",
  u: "not managed",
  n: "not counted",
};
// With more nodes than this, tiles shrink to their cards.
const MOST_LABELLED = 120;

// The whole map is one stop of the Tab key.
let focused = null;

export const swatch = (letter) => element("i", { style: `background: var(--${letter})` });

function stripes(letters) {
  const width = 100 / letters.length;
  const stops = [...letters].map((letter, at) => {
    const edge = `calc(${(at + 1) * width}% - ${letters.length > 16 ? 0 : 1}px)`;
    return `var(--${letter}) ${at * width}% ${edge}, transparent ${edge} ${(at + 1) * width}%`;
  });
  return `background: linear-gradient(to right, ${stops.join(", ")})`;
}

function tile(node, isStop, isDense) {
  const letters = node.cards;
  const counts = Object.entries(STATES).map(([letter, word]) => [letters.split(letter).length - 1, word]);
  const cards = counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", ");
  const words = `${node.name}, ${node.model ?? "unknown model"}, ${node.state}: ${cards || "not counted"}`;
  const facts = [node.model, node.sharing !== "None" && node.sharing, node.state !== "Running" && node.state];
  return element(
    "button",
    { type: "button", "data-key": node.name, tabindex: isStop ? 0 : -1, title: words, "aria-label": words },
    !isDense && [element("b", {}, node.name), element("small", {}, facts.filter(Boolean).join(" · "))],
    element("i", { style: stripes(letters || (node.state.includes("Failed") ? "d" : "n")) }),
  );
}

export function map(nodes) {
  const isDense = nodes.length > MOST_LABELLED;
  const stop = nodes.find((node) => node.name === focused) ?? nodes[0];
  const present = nodes.map((node) => node.cards || "n").join("");
  const legend = Object.entries(STATES).filter(([letter]) => present.includes(letter));
  const attributes = { id: "map", class: isDense && "dense", role: "group", "aria-label": "Nodes; the arrow keys move between them" };
  return [
    element("ul", { class: "legend" }, legend.map(([letter, word]) => element("li", {}, swatch(letter), word))),
    element("div", attributes, nodes.map((node) => tile(node, node === stop, isDense))),
  ];
}

addEventListener("click", ({ target }) => {
  const chosen = target.closest("#map button");
  if (chosen) go({ view: "node", node: (focused = chosen.dataset.key) });
});

addEventListener("keydown", (event) => {
  if (!event.target.matches("#map button")) return;
  const tiles = [...event.target.parentElement.children];
  const at = tiles.indexOf(event.target);
  const columns = getComputedStyle(event.target.parentElement).gridTemplateColumns.split(" ").length;
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -at, End: tiles.length - 1 - at };
  if (!(event.key in steps)) return;
  event.preventDefault();
  const next = tiles[at + steps[event.key]] ?? event.target;
  [event.target.tabIndex, next.tabIndex, focused] = [-1, 0, next.dataset.key];
  next.focus();
});
