// A chart of lines over time, with axes, a legend, and the values under the pointer or the arrow keys.

import { element, show, svg } from "./dom.js";
import { number } from "./words.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [170, 48, 22, 20, 22];
const COLOURS = 8;

// The least round number whose half is round too.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * power >= value);
}

const colour = (at) => `var(--line-${at % COLOURS})`;

// Each line has a `name` and `points`: pairs of Unix time and value, in order. No line is drawn across over `gap` seconds.
export function chart({ title, unit, lines, least = 1, gap, timeText, ticks, width = 380 }) {
  const drawn = lines.map((line) => ({ ...line, points: line.points.filter(([, y]) => y !== null) })).filter((line) => line.points.length);
  if (!drawn.length) return null;
  const times = [...new Set(drawn.flatMap((line) => line.points.map(([at]) => at)))].sort((first, second) => first - second);
  const [first, last] = [Math.min(times[0], ticks[0]), Math.max(times.at(-1), ticks.at(-1))];
  const top = ceiling(Math.max(least, ...drawn.map((line) => Math.max(...line.points.map(([, y]) => y)))));
  const x = (at) => Math.round(LEFT + (last > first ? (at - first) / (last - first) : 0.5) * (width - LEFT - RIGHT));
  const y = (value) => (HEIGHT - BOTTOM - (value / top) * (HEIGHT - TOP - BOTTOM)).toFixed(1);
  const steps = ({ points }) => points.map(([at, value], n) => `${n && at - points[n - 1][0] <= gap ? "L" : "M"}${x(at)} ${y(value)}h0`).join("");
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, "aria-hidden": "true" },
    svg("text", { x: 2, y: 10 }, unit),
    [0, top / 2, top].map((value) => [
      svg("line", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 6, y: y(value), class: "value" }, number(value)),
    ]),
    ticks.map((at) => svg("text", { x: x(at), y: HEIGHT - 6, class: "time" }, timeText(at))),
    drawn.map((line, at) => svg("path", { d: steps(line), stroke: colour(at), class: times.length < 3 ? "dots" : at >= COLOURS && "dashed" })),
    svg("g", { "data-live": true }),
  );
  const legend = element("ul", { class: "legend" }, drawn.map((line, at) => element("li", {}, swatch(at), line.name)));
  const model = { times, drawn, unit, timeText, x, width };
  const readout = element("div", { class: "readout", role: "status", "data-live": true });
  return element("figure", { "data-key": title, tabindex: 0, model }, element("figcaption", {}, title), picture, legend, readout);
}

const swatch = (at) => element("i", { style: `background: ${colour(at)}` });

function point(figure, position) {
  const { times, drawn, unit, timeText, x, width } = figure.model;
  const at = times[position];
  const values = drawn.map((line, n) => {
    const value = line.points.find(([time]) => time === at)?.[1];
    return value !== undefined && element("div", {}, swatch(n), `${line.name}: ${number(value, 1)} ${unit}`);
  });
  const readout = figure.querySelector(".readout");
  figure.position = position;
  readout.classList.toggle("left", x(at) > width / 2);
  show(readout, at !== undefined && [element("b", {}, timeText(at)), values]);
  show(figure.querySelector("g"), at !== undefined && svg("line", { class: "cursor", x1: x(at), x2: x(at), y1: TOP, y2: HEIGHT - BOTTOM }));
}

function follow(event) {
  const figure = event.target.closest?.("figure");
  for (const other of document.querySelectorAll("figure")) if (other !== figure && other.position >= 0) point(other, -1);
  if (!figure) return;
  const { times, x, width } = figure.model;
  const box = figure.querySelector("svg").getBoundingClientRect();
  const distances = times.map((at) => Math.abs(x(at) - ((event.clientX - box.left) / box.width) * width));
  point(figure, distances.indexOf(Math.min(...distances)));
}

addEventListener("pointermove", follow);
addEventListener("pointerdown", follow);
addEventListener("keydown", ({ target, key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (!step || !target.model) return;
  const last = target.model.times.length - 1;
  point(target, target.position >= 0 ? Math.min(last, Math.max(0, target.position + step)) : last);
});
