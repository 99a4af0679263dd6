// The fleet: its totals, its problems, its nodes and its pools.

import { chosen, exactly, link, search } from "./address.js";
import { detail, note, notes, section, some, tiles, trouble } from "./blocks.js";
import { nodeLink, runningColumns } from "./columns.js";
import { choice } from "./controls.js";
import { element } from "./dom.js";
import { part } from "./feeds.js";
import { groupedTotals, totalColumns, totalTiles } from "./fleet-totals.js";
import { map } from "./map.js";
import { seesFleet } from "./rights.js";
import { fleet, holdings, status } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { cards, counted, number } from "./words.js";

/** @typedef {Schemas["Fleet"]} Fleet */
/** @typedef {Schemas["FleetNode"]} FleetNode */
/** @typedef {Question<"/api/v1/fleet">} Asked */

/** @param {string} state */
export const nodeState = (state) => (["Running", "Cordoned"].includes(state) ? state : trouble(state));

/** The tiles always count the whole fleet. Under a search, each also says how much of that matches.
 * @param {Totals} whole @param {Totals | undefined} matching
 * @typedef {Schemas["GPUTotals"]} Totals */
function totals(whole, matching) {
  const nodes = {
    title: "Nodes",
    value: link(number(whole.nodeCount), { q: "" }),
    under: matching && `${number(matching.nodeCount)} matching`,
  };
  return tiles([nodes, ...totalTiles(whole, { areLinks: true, matching })]);
}

/** @param {Fleet} data @param {Asked} question */
function problems(data, question) {
  const withProblem = data.nodes.filter((node) => node.problem);
  const rows = [...Map.groupBy(withProblem, (node) => node.problem).values()];
  /** @type {Columns<FleetNode[]>} */
  const columns = [
    column(
      "Nodes",
      ([first]) => first?.name,
      (_, nodes) =>
        some(
          nodes.map((node) => nodeLink(node.name)),
          1,
        ),
    ),
    prose("What is wrong", ([first]) => first?.problem),
  ];
  const csv = { question, query: { state: "problem" }, name: "problems" };
  return (
    rows.length > 0 &&
    section("problems", `Problems on ${counted(withProblem.length, "node")}`, table("problems", columns, rows, { csv }))
  );
}

/** @param {Fleet} data @param {Asked} question */
function nodes(data, question) {
  const rows = data.nodes.toSorted((first, second) => Number(!first.problem) - Number(!second.problem));
  /** @type {Columns<FleetNode>} */
  const columns = [
    column("Node", (node) => node.name, nodeLink),
    column("Model", (node) => node.model),
    column("State", (node) => node.state, nodeState),
    figure("Cards", (node) => node.gpus),
    figure("Allocated", (node) => node.allocated, cards),
    figure("Free", (node) => node.free, cards),
    figure("Unhealthy", (node) => node.unhealthy),
    column("Sharing", (node) => (node.sharing === "None" ? null : node.sharing)),
    column("Driver", (node) => node.driver),
    rows.some((node) => node.zone) && column("Zone", (node) => node.zone),
    column("Pools", (node) => node.pools.join(", ")),
    rows.some((node) => node.drain) &&
      prose(
        "Safe to drain",
        (node) => node.drain?.verdict,
        (verdict, node) => [verdict, detail(node.drain?.why)],
      ),
  ];
  const sums = data.totals;
  const cells = {
    Cards: cards(sums.totalGPUs),
    Allocated: cards(sums.allocatedGPUs),
    Free: cards(sums.schedulableGPUs),
    Unhealthy: cards(sums.unhealthyGPUs),
  };
  const empty = "No node has cards. A device plugin or a DRA driver must offer them.";
  /** @param {string} text */
  const isAmongProblems = (text) =>
    rows.some((node) => text.startsWith(`${node.name}: `) && node.problem?.includes(text.slice(node.name.length + 2)));
  return [
    map(rows),
    table("nodes", columns, rows, { empty, total: { cells }, csv: { question, name: "nodes" } }),
    notes(data.notes?.filter((text) => !isAmongProblems(text))),
  ];
}

/** @param {Fleet} data @param {Asked} question */
function pools(data, question) {
  const outside = data.nodes.filter((node) => !node.pools.length).map((node) => nodeLink(node.name));
  const named = Object.entries(data.pools)
    .map(([name, sums]) => ({ ...sums, name }))
    .filter((pool) => pool.nodeCount || !search());
  const rows = outside.length ? [...named, { ...data.untracked, name: "" }] : named;
  /** @type {Columns<import("./fleet-totals.js").Group>} */
  const columns = [
    column(
      "Pool",
      (pool) => pool.name,
      (name) => (name ? link(name, { q: exactly("pool", name) }) : "in no pool"),
    ),
    ...totalColumns(data.totals),
  ];
  const byPool = /** @type {const} */ ({
    route: "/api/v1/fleet/status",
    query: { by: "pool", search: question.query.search },
  });
  const total = { row: { ...data.totals, name: "" }, remark: "with each node counted once" };
  return section(
    "pools",
    search() ? "Pools, counting only the matching nodes" : "Pools",
    table("pools", columns, rows, {
      empty: "There is no GPUTracker.",
      total,
      csv: { question: byPool, name: "cards-by-pool" },
    }),
    outside.length > 0 &&
      note(
        `The totals count every node with cards, so they are larger than the pools' by ${counted(data.untracked.totalGPUs, "card")} on `,
        some(outside),
        ". To add a node to a pool, give it the labels that the pool's GPUTracker selects.",
      ),
    data.cardless.length > 0 && note("Tracked, but with no card to show: ", some(data.cardless), "."),
  );
}

function matchingJobs() {
  const source = holdings();
  if (source.data?.holdings.length === 0) return null;
  return section(
    "running",
    "Matching jobs",
    part(source, (data, question) =>
      table("running", runningColumns(data), data.holdings, {
        order: "-allocated",
        total: { row: data.total },
        csv: { question, name: "running-jobs" },
      }),
    ),
  );
}

export function fleetView() {
  if (!seesFleet()) return [part(status("model"), (whole) => tiles(totalTiles(whole))), groupedTotals()];
  const drains = choice("Whether a node is safe to drain", "drains", [
    ["no", "is not shown"],
    ["yes", "is shown"],
  ]);
  // These have feeds of their own, which should not wait for that of the nodes.
  const [grouped, whole, jobs] = [groupedTotals(), search() && status("model", ""), search() && matchingJobs()];
  return part(fleet(chosen("drains") === "yes"), (data, question) =>
    element(
      "div",
      { class: "stack" },
      whole ? part(whole, (sums) => totals(sums, data.totals)) : totals(data.totals, undefined),
      problems(data, question),
      grouped,
      section("nodes", search() ? "Matching nodes" : "Nodes", drains, nodes(data, question)),
      jobs,
      pools(data, question),
    ),
  );
}
