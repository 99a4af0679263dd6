// A chart of lines over time, with axes, a legend, and the values under the pointer or the arrow keys.

import { element, show, svg } from "./dom.js";
import { isUnknown, number } from "./words.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [170, 48, 34, 20, 22];
const COLOURS = 8;

/** @typedef {{name: string, points: [time: number, value: number | null | undefined][]}} Line */
/**
 * Times are in seconds.
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} unit
 * @property {Line[]} lines Each has its points in order.
 * @property {number} longestStep No line joins two points that are further apart.
 * @property {[number, number]} range
 * @property {number[]} ticks
 * @property {(time: number) => string | null} timeText
 * @property {[number, number][]} [gaps] The spans without history, which are shaded.
 * @property {number} [least] The axis goes at least this high.
 * @property {number} [width]
 */
/** @typedef {{name: string, values: Map<number, number>}} KnownLine */

/** Returns the least round number whose half is round too. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= value) ?? 10);
}

/** @param {number} position */
const colour = (position) => `var(--line-${position % COLOURS})`;

/** @param {number} position */
const swatch = (position) => element("i", { style: `background: ${colour(position)}` });

/** @param {Line} line @returns {KnownLine} */
const known = ({ name, points }) => ({
  name,
  values: new Map(points.flatMap(([time, value]) => (isUnknown(value) ? [] : [[time, value]]))),
});

/** Returns null if no line has a point. @param {Chart} spec */
export function chart(spec) {
  const { title, unit, longestStep, range, ticks, timeText, gaps = [], least = 1, width = 380 } = spec;
  const lines = spec.lines.map(known).filter((line) => line.values.size);
  if (!lines.length) return null;
  const times = [...new Set(lines.flatMap((line) => [...line.values.keys()]))].sort((first, second) => first - second);
  const top = ceiling(Math.max(least, ...lines.map((line) => Math.max(...line.values.values()))));
  /** @param {number} time */
  const x = (time) => Math.round(LEFT + ((time - range[0]) / (range[1] - range[0])) * (width - LEFT - RIGHT));
  /** @param {number} value */
  const y = (value) => (HEIGHT - BOTTOM - (value / top) * (HEIGHT - TOP - BOTTOM)).toFixed(1);
  /** @param {KnownLine} line */
  const steps = ({ values }) =>
    [...values]
      .map(([time, value], n, all) => {
        const isJoined = time - (all[n - 1]?.[0] ?? Number.NEGATIVE_INFINITY) <= longestStep;
        return `${isJoined ? "L" : "M"}${x(time)} ${y(value)}h0`;
      })
      .join("");
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, "aria-hidden": "true" },
    svg("text", { x: 2, y: 10 }, unit),
    gaps.map(([start, end]) =>
      svg("rect", {
        class: "gap",
        x: x(start),
        y: TOP,
        width: Math.max(2, x(end) - x(start)),
        height: HEIGHT - TOP - BOTTOM,
      }),
    ),
    [0, top / 2, top].map((value) => [
      svg("line", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 6, y: y(value), class: "value" }, number(value)),
    ]),
    ticks.map((time) => svg("text", { x: x(time), y: HEIGHT - 6, class: "time" }, timeText(time))),
    lines.map((line, at) =>
      svg("path", { d: steps(line), stroke: colour(at), class: times.length < 3 ? "dots" : at >= COLOURS && "dashed" }),
    ),
    svg("g", { "data-live": true }),
  );
  const legend = [
    lines.map((line, at) => element("li", {}, swatch(at), line.name)),
    gaps.length > 0 && element("li", {}, element("i", { class: "gap" }), "no history"),
  ];
  return element(
    "figure",
    { "data-key": title, tabindex: 0, ...cursorHandlers({ ...spec, width }, lines, times, x) },
    element("figcaption", {}, title),
    picture,
    element("ul", { class: "legend" }, legend),
    element("div", { class: "readout", role: "status", "data-live": true }),
  );
}

/** The position among its times that each chart's cursor is at. @type {WeakMap<Element, number>} */
const cursors = new WeakMap();

/**
 * @param {Chart & {width: number}} spec @param {KnownLine[]} lines @param {number[]} times
 * @param {(time: number) => number} x
 * @returns {import("./dom.js").Attributes}
 */
function cursorHandlers({ unit, timeText, width }, lines, times, x) {
  /** @param {HTMLElement} figure @param {number} position It is -1 for no cursor. */
  function moveCursor(figure, position) {
    const [readout, cursor, time] = [figure.querySelector(".readout"), figure.querySelector("g"), times[position]];
    if (!readout || !cursor) return;
    cursors.set(figure, position);
    if (time === undefined) {
      show(readout);
      show(cursor);
      return;
    }
    const values = lines.map(
      ({ name, values }, at) =>
        values.has(time) && element("div", {}, swatch(at), `${name}: ${number(values.get(time), 1)} ${unit}`),
    );
    readout.classList.toggle("left", x(time) > width / 2);
    show(readout, element("b", {}, timeText(time)), values);
    show(cursor, svg("line", { class: "cursor", x1: x(time), x2: x(time), y1: TOP, y2: HEIGHT - BOTTOM }));
  }
  /** @param {PointerEvent} event @param {HTMLElement} figure */
  function follow({ clientX }, figure) {
    const box = figure.getBoundingClientRect();
    const distances = times.map((time) => Math.abs(x(time) - ((clientX - box.left) / box.width) * width));
    moveCursor(figure, distances.indexOf(Math.min(...distances)));
  }
  return {
    onpointermove: follow,
    onpointerdown: follow,
    // A finger leaves the screen at once, and its values should stay to be read.
    onpointerout: ({ pointerType, relatedTarget }, figure) =>
      pointerType === "mouse" && !figure.contains(relatedTarget) && moveCursor(figure, -1),
    onkeydown: ({ key }, figure) => {
      if (key !== "ArrowLeft" && key !== "ArrowRight") return;
      const [position, last] = [cursors.get(figure) ?? -1, times.length - 1];
      moveCursor(figure, position < 0 ? last : Math.min(last, Math.max(0, position + (key === "ArrowLeft" ? -1 : 1))));
    },
  };
}
