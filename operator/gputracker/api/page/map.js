// The fleet as one tile for each node, with a stripe for each card.

import { go } from "./address.js";
import { element } from "./dom.js";

/** @typedef {Schemas["FleetNode"]} FleetNode */

// Each of these is also a search that finds such cards.
/** @type {Record<Schemas["CardState"], string>} */
export const STATES = {
  f: "free",
  p: "partly allocated",
  h: "allocated",
  i: "idle",
  t: "overheated",
  d: "unhealthy",
  c: "cordoned",
  o: "out of service",
  s: "not Ready",
  u: "not managed",
  n: "not counted",
};
// With more nodes than this, tiles shrink to their cards.
const MOST_LABELLED = 120;
// The width of a row of cards and the gap after each card, in pixels, and the most cards in a row.
const LABELLED = { width: 128, gap: 2, mostInRow: 16 };
const DENSE = { width: 32, gap: 1, mostInRow: 8 };

// The whole map is one stop of the Tab key.
let focused = "";

/** @param {string} letter */
export const swatch = (letter) => element("i", { style: `background: var(--${letter})` });

/** Every edge is on a whole pixel, or rounding would close some of the gaps.
 * @param {string} letters @param {typeof DENSE} size */
function stripes(letters, { width, gap, mostInRow }) {
  const inRow = Math.min(letters.length, mostInRow);
  const pitch = Math.floor(width / inRow);
  return (letters.match(new RegExp(`.{1,${inRow}}`, "g")) ?? []).map((row) => {
    const stops = [...row].map((letter, at) => {
      const [start, end] = [at * pitch, (at + 1) * pitch];
      return `var(--${letter}) ${start}px ${end - gap}px, transparent ${end - gap}px ${end}px`;
    });
    return element("i", { style: `width: ${width}px; background: linear-gradient(to right, ${stops.join(", ")})` });
  });
}

/** @param {FleetNode} node @param {boolean} isStop @param {boolean} isDense */
function tile(node, isStop, isDense) {
  const counts = Object.entries(STATES).map(([letter, word]) => [node.cards.split(letter).length - 1, word]);
  const cards = counts
    .filter(([count]) => count)
    .map((pair) => pair.join(" "))
    .join(", ");
  const words = `${node.name}, ${node.model ?? "unknown model"}, ${node.state}: ${cards || "not counted"}`;
  const facts = [node.model, node.sharing !== "None" && node.sharing, node.state !== "Running" && node.state];
  const title = node.problem ? `${words}. ${node.problem}` : words;
  return element(
    "button",
    {
      type: "button",
      "data-key": node.name,
      class: node.problem && "problem",
      tabindex: isStop ? 0 : -1,
      title,
      "aria-label": words,
    },
    !isDense && [element("b", {}, node.name), element("small", {}, facts.filter(Boolean).join(" · "))],
    element("span", {}, stripes(node.cards || (node.state.includes("Failed") ? "d" : "n"), isDense ? DENSE : LABELLED)),
  );
}

/** @param {FleetNode[]} nodes */
export function map(nodes) {
  const isDense = nodes.length > MOST_LABELLED;
  const stop = nodes.find((node) => node.name === focused) ?? nodes[0];
  const present = nodes.map((node) => node.cards || "n").join("");
  const legend = Object.entries(STATES).filter(([letter]) => present.includes(letter));
  const attributes = {
    id: "map",
    class: isDense && "dense",
    style: `--longest-name: ${Math.max(0, ...nodes.map((node) => node.name.length))}ch`,
    role: "group",
    "aria-label": "Nodes; the arrow keys move between them",
    onclick: openNode,
    onkeydown: moveFocus,
  };
  return [
    element(
      "ul",
      { class: "legend" },
      legend.map(([letter, word]) => element("li", {}, swatch(letter), word)),
    ),
    element(
      "div",
      attributes,
      nodes.map((node) => tile(node, node === stop, isDense)),
    ),
  ];
}

/** @param {{target: HTMLElement}} event */
function openNode({ target }) {
  const name = target.closest("button")?.dataset.key;
  if (!name) return;
  focused = name;
  go({ view: "node", node: name });
}

/** @param {KeyboardEvent & {target: HTMLElement}} event @param {HTMLElement} grid */
function moveFocus(event, grid) {
  /** @type {HTMLElement[]} */
  const tiles = [...grid.querySelectorAll("button")];
  const at = tiles.indexOf(event.target);
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const steps = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -columns,
    ArrowDown: columns,
    Home: -at,
    End: tiles.length - 1 - at,
  };
  const step = new Map(Object.entries(steps)).get(event.key);
  // With Alt, the arrow keys are the browser's Back and Forward.
  if (step === undefined || event.altKey) return;
  event.preventDefault();
  const next = tiles[at + step] ?? event.target;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  focused = next.dataset.key ?? "";
  next.focus();
}
