// The links and columns about jobs that several views have.

import { exactly, link } from "./address.js";
import { detail, guess, some, trouble, unbroken } from "./blocks.js";
import { rights } from "./rights.js";
import { column, figure } from "./table.js";
import { cards, counted, duration, isUnknown, moment, money, percent } from "./words.js";

/** @typedef {Schemas["HolderRow"]} HolderRow */

/** @param {string} name */
export const nodeLink = (name) => unbroken(rights.nodes ? link(name, { view: "node", node: name }) : name);

/** Another team may have a job of the same name, so the link keeps the namespace.
 * @param {string} namespace @param {string} workload */
export const jobLink = (namespace, workload, text = workload) =>
  link(text, { view: "jobs", namespace, q: exactly("job", workload) });

/** @param {string} name */
export const namespaceLink = (name) => link(name, { view: "jobs", namespace: name, q: "" });

/** @param {string} name */
export const personLink = (name, isVerified = false) => [
  unbroken(link(name, { view: "jobs", q: exactly("person", name) })),
  isVerified && " (verified)",
];

/** @typedef {{namespace?: string, workload?: string, user?: string | null}} Job */

/** @template {Job & {user_verified?: boolean, verified_users?: string[]}} Row @param {Row[]} rows @returns {Columns<Row>} */
export const jobColumns = (rows) => [
  column(
    "Namespace",
    (row) => row.namespace,
    (name) => name && namespaceLink(name),
  ),
  column(
    "Job",
    (row) => row.workload,
    (name, row) => name && row.namespace && jobLink(row.namespace, name),
  ),
  rows.some((row) => row.user) &&
    column(
      "Person",
      (row) => row.user,
      (name, row) => name && personLink(name, row.user_verified ?? row.verified_users?.includes(name)),
    ),
];

/** @template {{nodes: string[]}} Row @returns {Column<Row>} */
export const nodesColumn = () =>
  column(
    "Nodes",
    (row) => row.nodes[0],
    (_, row) => some(row.nodes.map(nodeLink), 2),
  );

/** @template Row @param {string} title @param {(row: Row) => string | null} time @returns {Column<Row>} */
export const timeColumn = (title, time) => column(title, time, (text) => unbroken(moment(text)));

/** @template Row @param {string} title @param {(row: Row) => number | null | undefined} amount @param {string} currency
 * @returns {Column<Row>} */
export const moneyColumn = (title, amount, currency) => figure(title, amount, (value) => money(value, currency));

/** Says so if a figure is about fewer cards than the row has. @param {number} covered @param {HolderRow} row */
const ifFewer = (covered, row) => covered < row.held_gpus - 0.001 && detail(`of ${counted(covered, "card")}`);

/** @param {HolderRow} row */
const idleCards = (row) => (row.idle_gpus ? trouble(cards(row.idle_gpus)) : cards(row.idle_gpus));

/** @param {Schemas["Holdings"]} data @returns {Column<HolderRow>[]} */
export const useColumns = ({ currency }) => [
  figure("Allocated", (row) => row.held_gpus, cards),
  figure(
    "Load",
    (row) => row.load,
    (load, row) =>
      !isUnknown(load) && [
        percent(load),
        row.used_is_card_load && detail("shared cards"),
        ifFewer(row.measured_gpus, row),
      ],
  ),
  figure(
    "Idle cards",
    (row) => row.idle_gpus,
    (_, row) => idleCards(row),
  ),
  figure(
    "Idle for",
    (row) => row.longest_idle_seconds,
    (seconds) => (seconds ? duration(seconds) : seconds),
  ),
  figure(
    "Cost an hour",
    (row) => row.cost_per_hour,
    (cost, row) => !isUnknown(cost) && [money(cost, currency), ifFewer(row.priced_gpus, row)],
  ),
];

export const USE_NOTE = `A card is idle after a quarter of an hour with a load under 5%, and "Idle for" is the longest such
time. A dash means unknown. Load covers only cards with a reading, and cost only cards with a price; if that leaves some
out, the number covered stands below. The load of a shared card may be another job's work.`;

const SUSPICIONS = { Stalled: "possibly stalled", Throttled: "throttled card", SlowCard: "slow card" };

/** @param {HolderRow} row */
export const suspicionsOf = (row) => [...new Set(row.suspicions?.map(({ kind }) => SUSPICIONS[kind]))];

/** @param {{cause: string, meaning: string}} fault @param {boolean} isCertain */
export const hitBy = ({ cause, meaning }, isCertain) => [
  isCertain
    ? trouble(cause)
    : [cause, guess("The fault is on the job's node. It is unknown whether it is on one of the job's cards.")],
  detail(meaning),
];

/** @param {Schemas["Holdings"]} data @returns {Columns<HolderRow>} */
export function runningColumns(data) {
  const rows = data.holdings;
  /** @param {HolderRow} row */
  const problems = (row) => [
    ...suspicionsOf(row).map((words) => detail(link(trouble(words), { view: "idle" }))),
    ...row.faults.map((fault) => hitBy(fault, fault.exact)),
  ];
  return [
    ...jobColumns(rows),
    rows.some((row) => row.pod) && column("Pod", (row) => row.pod),
    ...useColumns(data),
    column(
      "Model",
      (row) => row.models[0],
      (_, row) => some(row.models.map(unbroken), 2),
    ),
    nodesColumn(),
    timeColumn("Since", (row) => row.since),
    rows.some((row) => problems(row).length) &&
      column(
        "Problems",
        (row) => row.faults[0]?.cause ?? suspicionsOf(row)[0],
        (first, row) => first && problems(row),
      ),
  ];
}

/** @param {Schemas["WaitingTotal"]} waits */
export const cardsWanted = ({ gpus, known_gpus: known }) => cards(gpus) ?? (known ? `at least ${cards(known)}` : null);
