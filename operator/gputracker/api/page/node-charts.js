// The charts of one node's readings.

import { chosen } from "./address.js";
import { note, section } from "./blocks.js";
import { chart } from "./chart.js";
import { choice } from "./controls.js";
import { element } from "./dom.js";
import { part } from "./feeds.js";
import { readings } from "./sources.js";
import { localTime } from "./words.js";

const RANGE_SECONDS = new Map([
  ["1h", 3600],
  ["6h", 21600],
  ["24h", 86400],
  ["7d", 604800],
]);
/** @type {{title: string, unit: string, value: (point: Schemas["CardPoint"]) => number | null}[]} */
const OF_CARDS = [
  { title: "Card load", unit: "%", value: (point) => point.compute_usage },
  { title: "Card memory", unit: "%", value: (point) => point.mem_usage && 100 * point.mem_usage },
  { title: "Temperature", unit: "°C", value: (point) => point.temperature },
  { title: "Power", unit: "W", value: (point) => point.power },
];

/**
 * @template {{timestamp: number}} Point
 * @param {string} name @param {Point[]} points @param {(point: Point) => number | null} value
 * @returns {import("./chart.js").Line}
 */
const line = (name, points, value) => ({ name, points: points.map((point) => [point.timestamp, value(point)]) });

/** @param {Schemas["PointsBySection"]} sections @param {number} seconds */
function charts({ gpu = {}, cpu = [], memory = [] }, seconds) {
  const byIndex = Object.values(gpu).sort((first, second) => (first[0]?.index ?? 0) - (second[0]?.index ?? 0));
  const end = Math.max(0, ...[cpu, memory, ...byIndex].map((points) => points.at(-1)?.timestamp ?? 0));
  const axes = {
    least: 100,
    longestStep: Math.max(60, seconds / 120),
    range: /** @type {[number, number]} */ ([end - seconds, end]),
    ticks: [end - seconds, end - seconds / 2, end],
    timeText: (/** @type {number} */ time) => localTime(1000 * time).slice(seconds > 86400 ? 0 : 11, 16),
  };
  const ofHost = [
    line("CPU", cpu, (point) => point.usage_percent),
    line("memory", memory, (point) => point.usage_percent),
  ];
  const drawn = [
    ...OF_CARDS.map(({ title, unit, value }) =>
      chart({ title, unit, ...axes, lines: byIndex.map((points) => line(`card ${points[0]?.index}`, points, value)) }),
    ),
    chart({ title: "Host", unit: "%", ...axes, lines: ofHost }),
  ];
  return drawn.some(Boolean)
    ? element("div", { class: "charts" }, drawn)
    : note("Prometheus has no readings of this node in that time.");
}

/** @param {string} nodeName */
export function readingsSection(nodeName) {
  const range = chosen("range") || "1h";
  const seconds = RANGE_SECONDS.get(range);
  const ranges = choice(
    "Over the last",
    "range",
    [...RANGE_SECONDS.keys()].map((span) => [span, span]),
  );
  const drawn = seconds
    ? part(readings(nodeName, range), ({ data }) => charts(data.historical_metrics.metrics, seconds))
    : note("Choose a range from the list.");
  return section("readings", "Readings", ranges, drawn);
}
