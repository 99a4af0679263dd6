// One node: each card with its state, holder and use; all of its faults; and charts of its readings.

import { chosen } from "./address.js";
import { detail, guess, note, notes, section, subheading, tiles, trouble, warning } from "./blocks.js";
import { jobLink } from "./columns.js";
import { element } from "./dom.js";
import { faultTable, followLiveFaults } from "./fault-tables.js";
import { part } from "./feeds.js";
import { textButtons } from "./files.js";
import { totalTiles } from "./fleet-totals.js";
import { STATES, swatch } from "./map.js";
import { readingsSection } from "./node-charts.js";
import { periodLine } from "./periods.js";
import { nodeCards, pastFaults } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { nodeState } from "./view-fleet.js";
import { cards, gib, isUnknown, number, percent, timeZone } from "./words.js";

/** @typedef {Schemas["NodeCardsWithDrain"]} NodeCards */

/** @param {NodeCards} data */
const hasGuess = (data) =>
  data.cards.some((card) => card.holders.some((pod) => pod.attribution === "Inferred")) ||
  data.faults.some((fault) => !fault.recovery && fault.attribution === "Inferred");

/** @param {Schemas["NodeCard"]} card @param {NodeCards} data */
function cardState({ state, fault: faultId }, data) {
  if (!state) return null;
  const fault = state === "d" ? data.faults.find(({ id }) => id === faultId) : undefined;
  // Which cards are free follows from which are allocated or unhealthy, so one guess makes them all guesses.
  const isGuess = state === "d" ? fault?.attribution !== "Exact" : "fc".includes(state) && hasGuess(data);
  return [
    swatch(state),
    "dts".includes(state) ? trouble(STATES[state]) : STATES[state],
    isGuess &&
      data.cards.length > 1 &&
      guess("The number of such cards is right, but it is unknown which ones they are."),
    fault && detail(`${fault.cause}: ${fault.meaning}`),
  ];
}

/** @param {Schemas["CardHolder"]} pod */
const holder = (pod) =>
  element(
    "div",
    {},
    jobLink(pod.namespace, pod.workload, `${pod.namespace}/${pod.name}`),
    pod.user && ` (${pod.user})`,
    pod.share < 1 && `, ${cards(pod.share)} of the card`,
    pod.attribution === "Inferred" && guess("The pod is on this node. It is unknown which card it has."),
  );

/** @param {NodeCards} data @param {AnyQuestion} question */
function cardTable(data, question) {
  /** @type {Columns<Schemas["NodeCard"]>} */
  const columns = [
    column(
      "Card",
      (card) => card.index,
      (index, card) => [index, detail(card.uuid)],
    ),
    column(
      "State",
      (card) => card.state,
      (_, card) => cardState(card, data),
    ),
    prose(
      "Holder",
      (card) => card.holders[0]?.name,
      (first, card) => first && card.holders.map(holder),
    ),
    figure(
      "Load",
      (card) => card.load,
      (load) => percent(load),
    ),
    figure(
      "Memory",
      (card) => card.memory_used_bytes,
      (used, card) => !isUnknown(used) && [gib(used), card.memory_bytes ? ` of ${gib(card.memory_bytes)}` : null],
    ),
    figure(
      "°C",
      (card) => card.temperature_celsius,
      (value) => number(value, 0),
    ),
    figure(
      "Watts",
      (card) => card.power_watts,
      (value) => number(value, 0),
    ),
  ];
  const csv = { question, name: `cards-${data.name}` };
  return [
    table("cards", columns, data.cards, { empty: "The cards of this node are not counted.", searched: false, csv }),
    hasGuess(data) &&
      note(
        "A guess: Kubernetes says how many cards are allocated or unhealthy, but not which. A reading is always of the card in its row.",
      ),
  ];
}

/** @param {NodeCards} data @param {AnyQuestion} question */
function details(data, question) {
  const facts = [
    data.model ?? "unknown model",
    data.sharing !== "None" && data.sharing,
    data.driver && `driver ${data.driver}`,
    data.cuda && `CUDA ${data.cuda}`,
    data.zone,
  ];
  return [
    element("p", {}, nodeState(data.state), ` · ${facts.filter(Boolean).join(" · ")}`),
    data.totals ? tiles(totalTiles(data.totals)) : note("Only the pods that you may list are shown."),
    data.problems.map((text) => warning(text)),
    data.drain && note(`Drain: ${data.drain.state}. ${data.drain.message}`),
    subheading("Cards"),
    cardTable(data, question),
  ];
}

/** @param {Schemas["VendorSheet"][]} sheets */
function sheetsAsText(sheets) {
  const width = Math.max(...sheets.flatMap((sheet) => sheet.lines.map(({ label }) => label.length)));
  const texts = sheets.map((sheet) =>
    [sheet.title.toUpperCase(), ...sheet.lines.map(({ label, text }) => `${label.padEnd(width)}  ${text}`)].join("\n"),
  );
  return `${texts.join("\n\n")}\n`;
}

/** @param {Schemas["FaultsAnswer"]} data @param {Question<"/api/v1/faults">} question */
function faultHistory(data, question) {
  const sheet = data.vendor_sheets.length > 0 && sheetsAsText(data.vendor_sheets);
  return [
    data.has_history && periodLine(data),
    faultTable("faults", data, question, "No fault of this node is on record."),
    notes(data.notes),
    sheet && [
      subheading("For the vendor"),
      element("pre", {}, sheet),
      element("p", { class: "actions" }, textButtons(`vendor-sheet-${question.query.node}`, sheet)),
    ],
  ];
}

export function nodeView() {
  const name = chosen("node").toLowerCase();
  if (!name) return warning("The address names no node.");
  const [present, history] = [nodeCards(name), pastFaults({ node: [name], period: "all", timezone: timeZone() })];
  const isGone = present.error?.status === 404;
  followLiveFaults(history, isGone ? [] : present.data?.faults);
  return [
    section(
      "detail",
      name,
      history.data?.keeps_failing.map(({ message }) => warning(message)),
      isGone
        ? warning("The cluster has no node with cards of this name now. What is on record of it follows.")
        : part(present, details),
    ),
    section("faults", "All faults", part(history, faultHistory)),
    !isGone && readingsSection(name),
  ];
}
