// The columns and links that several views have.

import { element, note } from "./dom.js";
import { link } from "./link.js";
import { exactly } from "./search.js";
import { loadOf, rights } from "./sources.js";
import { column, figure } from "./table.js";
import { cards, counted, hours, moment, money, percent, some } from "./words.js";

export const nodeLink = (name) => (rights.nodes ? link(name, { view: "node", node: name }) : name);

export const jobsLink = (field, value, text = value) => value && link(text, { view: "jobs", q: exactly(field, value) });

export const guess = (why) => element("span", { class: "guess", title: why }, "a guess");

export const trouble = (text) => element("strong", { class: "trouble" }, text);

export const notes = (all) => all.filter(Boolean).map((text) => note(text));

export const namespaceColumn = column("Namespace", (row) => row.namespace, (name) => jobsLink("namespace", name));
export const jobColumn = column("Job", (row) => row.workload);
export const personColumn = (rows) => rows.some((row) => row.user) && column("Person", (row) => row.user, (name) => jobsLink("user", name));
export const nodesColumn = column("Nodes", (row) => row.nodes[0], (_, row) => some(row.nodes.map(nodeLink), 2));

export const useColumns = (currency) => [
  figure("Cards", (row) => row.held_gpus, cards),
  figure("Load", loadOf, (load, row) => load === null ? null : [percent(load), row.used_is_card_load && " (card)", row.measured_gpus < row.held_gpus - 0.001 && ` (${counted(row.measured_gpus, "card")})`]),
  figure("Cost an hour", (row) => (row.priced_gpus ? row.cost_per_hour : null), (cost, row) =>
    cost === null ? null : [money(cost, currency), row.priced_gpus < row.held_gpus - 0.001 && ` (${counted(row.priced_gpus, "card")})`]),
];

export const USE_NOTE = "Load and cost are of the cards that have a reading or a price; where that is not all of them, their number is in brackets. A load marked (card) is that of a shared card, and may be another job's work.";

export const runningColumns = (rows, currency) => [
  namespaceColumn,
  jobColumn,
  personColumn(rows),
  ...useColumns(currency),
  column("Model", (row) => row.models.join(", ")),
  nodesColumn,
  column("Since", (row) => row.since, moment),
  rows.some((row) => row.faults.length) &&
    column("Faults", (row) => row.faults.join(), (_, row) => some(row.faults.map((code) => hitBy(code.replace("?", ""), code.endsWith("?"))))),
];

export const hitBy = (cause, isGuess) => (isGuess ? [cause, " ", guess("It is on the job's node; no source says whether on one of its cards.")] : trouble(cause));

function hitJobs(fault) {
  if (!fault.pods) return "not for you to see";
  const jobs = new Map(fault.pods.toReversed().map((pod) => [`${pod.namespace}/${pod.workload}`, pod]));
  const named = [...jobs].reverse().map(([name, pod]) => [
    jobsLink("job", pod.workload, name),
    pod.attribution === "Inferred" && [" ", guess("It was on the node; no source says whether it had the card.")],
  ]);
  return some(fault.pods_left_out ? [...named, "others"] : named, 5) ?? "none";
}

export const faultColumns = [
  column("Card", (fault) => (fault.scope === "Node" ? "the node" : String(fault.cards[0])), (card, fault) =>
    [card, fault.attribution === "Inferred" && [" ", guess("A card has failed, but no source says which.")]]),
  column("What", (fault) => fault.cause, (cause, fault) => [
    element("b", {}, cause),
    `: ${fault.meaning}${fault.detail ? ` (${fault.detail})` : ""}. `,
    !fault.recovery && fault.action,
    element("small", {}, [fault.id, fault.uuid, fault.serial && `serial ${fault.serial}`].filter(Boolean).join(" · ")),
  ], "prose"),
  column("Started", (fault) => fault.start, moment),
  figure("Lasted", (fault) => fault.hours, hours),
  column("State", (fault) => fault.recovery ?? "", (recovery, fault) => (recovery ? `Ended: ${recovery}` : fault.severity === "Down" ? trouble("Broken") : "Warning")),
  column("Jobs hit", (fault) => fault.pods?.length, (_, fault) => hitJobs(fault)),
];
