// One node: each card with its state, holder and use; its faults; and charts of its readings.

import { chart } from "./chart.js";
import { faultColumns, guess, jobsLink, trouble } from "./columns.js";
import { element, note, section, tiles, warning } from "./dom.js";
import { part } from "./feeds.js";
import { choice, chosen } from "./link.js";
import { STATES, swatch } from "./map.js";
import { node, readings } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { totalTiles } from "./view-fleet.js";
import { cards, counted, gib, moment, number, percent } from "./words.js";

const RANGES = { "1h": 3600, "6h": 21600, "24h": 86400, "7d": 604800 };
const OF_CARDS = [
  { title: "Card load", unit: "%", least: 100, value: (point) => point.compute_usage },
  { title: "Card memory", unit: "%", least: 100, value: (point) => point.mem_usage && 100 * point.mem_usage },
  { title: "Temperature", unit: "°C", least: 100, value: (point) => point.temperature },
  { title: "Power", unit: "W", least: 100, value: (point) => point.power },
];

function state(card, data) {
  if (!card.state) return null;
  const letter = card.state;
  const fault = data.faults.find(({ id }) => id === card.fault);
  const word = "dts".includes(letter) ? trouble(STATES[letter]) : STATES[letter];
  // Which cards are free follows from which are allocated or unhealthy, so one guess makes them all guesses.
  const unsure = letter === "d" ? !fault || fault.attribution === "Inferred" : "fc".includes(letter) && hasGuess(data);
  return [swatch(letter), word, letter === "d" && fault && ` (${fault.cause})`, unsure && data.cards.length > 1 && [" ", guess("The number of such cards is right, but it is unknown which ones they are.")]];
}

const hasGuess = (data) =>
  data.cards.some((card) => card.holders.some((pod) => pod.attribution === "Inferred")) ||
  data.faults.some((fault) => !fault.recovery && fault.attribution === "Inferred");

const holder = (pod) =>
  element("div", {}, jobsLink("job", pod.workload, `${pod.namespace}/${pod.name}`), pod.user && ` (${pod.user})`, pod.share < 1 && `, ${cards(pod.share)} of the card`,
    pod.attribution === "Inferred" && [" ", guess("The pod is on this node. It is unknown which card it has.")]);

function cardTable(data) {
  const columns = [
    column("Card", (card) => card.index, (index, card) => [String(index), card.uuid && element("small", {}, card.uuid)]),
    column("State", (card) => card.state, (_, card) => state(card, data)),
    prose("Holder", (card) => card.holders[0]?.name, (first, card) => first && card.holders.map(holder)),
    figure("Load", (card) => card.load, (load) => percent(load)),
    figure("Memory", (card) => card.memory_used_bytes, (used, card) => (used === null ? null : [gib(used), card.memory_bytes && ` of ${gib(card.memory_bytes)}`])),
    figure("°C", (card) => card.temperature_celsius, (value) => number(value, 0)),
    figure("Watts", (card) => card.power_watts, (value) => number(value, 0)),
  ];
  return [
    table("cards", columns, data.cards, { empty: "The cards of this node are not counted.", searched: false }),
    hasGuess(data) && note("A guess: Kubernetes says how many cards are allocated or unhealthy, but not which. A reading is always of the card in its row."),
  ];
}

function details(data) {
  const facts = [data.model ?? "unknown model", data.sharing !== "None" && data.sharing, data.driver && `driver ${data.driver}`, data.cuda && `CUDA ${data.cuda}`, data.zone];
  const isSound = ["Running", "Cordoned"].includes(data.state);
  return [
    element("p", {}, isSound ? element("b", {}, data.state) : trouble(data.state), ` · ${facts.filter(Boolean).join(" · ")}`),
    data.totals ? tiles(totalTiles(data.totals)) : note("Only the pods that you may list are shown."),
    data.problems.map((text) => warning(text)),
    data.recent_outages >= 3 && warning(`This node keeps failing: ${counted(data.recent_outages, "outage")} in 30 days.`),
    data.drain && note(`Drain: ${data.drain.state}. ${data.drain.message}`),
    data.faults.length > 0 && [element("h3", {}, "Faults"), table("faults", faultColumns(data.hidden), data.faults, { order: "-started", searched: false })],
    element("h3", {}, "Cards"),
    cardTable(data),
  ];
}

function charts({ gpu, cpu, memory }, seconds) {
  const line = (name, points, value) => ({ name, points: points.map((point) => [point.timestamp, value(point)]) });
  const end = Math.max(0, ...[cpu, memory, ...Object.values(gpu)].map((points) => points.at(-1)?.timestamp ?? 0));
  const timeText = (at) => (seconds > 86400 ? moment(1000 * at) : new Date(1000 * at).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }));
  const span = { gap: Math.max(60, seconds / 120), timeText, ticks: [end - seconds, end - seconds / 2, end] };
  const byIndex = Object.values(gpu).sort((first, second) => first[0]?.index - second[0]?.index);
  const drawn = [
    ...OF_CARDS.map((spec) => chart({ ...spec, ...span, lines: byIndex.map((points) => line(`card ${points[0]?.index}`, points, spec.value)) })),
    chart({ title: "Host", unit: "%", least: 100, ...span, lines: Object.entries({ CPU: cpu, memory }).map(([name, points]) => line(name, points, (point) => point.usage_percent)) }),
  ].filter(Boolean);
  return drawn.length ? element("div", { class: "charts" }, drawn) : note("Prometheus has no readings of this node in that time.");
}

export function nodeView() {
  const name = chosen("node");
  const range = Object.hasOwn(RANGES, chosen("range")) ? chosen("range") : "1h";
  const ranges = choice("Over the last", "range", Object.keys(RANGES).map((span) => [span, span]));
  return [
    section("detail", name, part(node(name), details)),
    section("readings", "Readings", ranges, part(readings(name, range), ({ data }) => charts(data.historical_metrics.metrics, RANGES[range]))),
  ];
}
