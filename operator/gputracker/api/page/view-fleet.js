// The fleet: its totals, its pools and its nodes.

import { nodeLink, notes, runningColumns, trouble } from "./columns.js";
import { element, note, section, tiles } from "./dom.js";
import { part } from "./feeds.js";
import { link } from "./link.js";
import { map } from "./map.js";
import { exactly, search } from "./search.js";
import { fleet, holdings } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { cards, counted, number, some } from "./words.js";

export const totalTiles = (totals) => [
  ["Cards", cards(totals.totalGPUs)],
  ["Allocated", cards(totals.allocatedGPUs)],
  ["Free", cards(totals.schedulableGPUs)],
  totals.cordonedGPUs > 0 && ["Cordoned", cards(totals.cordonedGPUs)],
  totals.notReadyGPUs > 0 && ["Not Ready", cards(totals.notReadyGPUs), "trouble"],
  totals.outOfServiceGPUs > 0 && ["Out of service", cards(totals.outOfServiceGPUs), "trouble"],
  ["Unhealthy", cards(totals.unhealthyGPUs), totals.unhealthyGPUs > 0 && "trouble"],
];

const POOL_FIGURES = { Nodes: "nodeCount", Cards: "totalGPUs", Allocated: "allocatedGPUs", Free: "schedulableGPUs", Unhealthy: "unhealthyGPUs" };

const NODES = [
  column("Node", (node) => node.name, nodeLink),
  column("Model", (node) => node.model),
  column("State", (node) => node.state, (state) => (["Running", "Cordoned"].includes(state) ? state : trouble(state))),
  figure("Cards", (node) => node.gpus),
  figure("Allocated", (node) => node.allocated, cards),
  figure("Free", (node) => node.free, cards),
  figure("Unhealthy", (node) => node.unhealthy),
  column("Sharing", (node) => (node.sharing === "None" ? null : node.sharing)),
  column("Driver", (node) => node.driver),
  column("Pools", (node) => node.pools.join(", ")),
];

function pools(data) {
  const outside = data.nodes.filter((node) => !node.pools.length).map((node) => nodeLink(node.name));
  const named = Object.entries(data.pools).map(([name, totals]) => ({ ...totals, name })).filter((pool) => pool.nodeCount || !search());
  const rows = outside.length ? [...named, { ...data.untracked, name: null }] : named;
  const columns = [
    column("Pool", (pool) => pool.name, (name) => (name ? link(name, { q: exactly("pool", name) }) : "in no pool")),
    ...Object.entries(POOL_FIGURES).map(([title, key]) => figure(title, (pool) => pool[key], cards)),
  ];
  const why = outside.length > 0 && note(
    `The totals count every node with cards, so they are larger than the pools' by ${counted(data.untracked.totalGPUs, "card")} on `,
    some(outside), ". To add a node to a pool, give it the labels that the pool's GPUTracker selects.",
  );
  const cardless = data.cardless.length > 0 && note("Tracked, but with no card to show: ", some(data.cardless), ".");
  return section("pools", search() ? "Pools, counting only the matching nodes" : "Pools", table("pools", columns, rows, {}), why, cardless);
}

function uncounted(nodes) {
  const rows = [...Map.groupBy(nodes.filter((node) => node.problem), (node) => node.problem)];
  const columns = [
    column("Nodes", ([, group]) => group[0].name, (_, [, group]) => some(group.map((node) => nodeLink(node.name)), 1)),
    prose("Why, and what to do", ([problem]) => problem),
  ];
  return rows.length > 0 && section("uncounted", "Not counted as free", table("uncounted", columns, rows, {}));
}

function holders() {
  const draw = (data) => table("running", runningColumns(data.holdings, data.currency), data.holdings, { order: "-allocated" });
  return holdings().data?.holdings.length > 0 && section("running", "Running jobs", part(holdings(), draw));
}

export const fleetView = () =>
  part(fleet(), (data) => {
    const { nodes, totals } = data;
    const empty = "No node has cards. A device plugin or a DRA driver must offer them.";
    const notInTable = data.notes.filter((text) => !nodes.some((node) => node.problem && text.endsWith(node.problem)));
    return element(
      "div",
      { class: "stack" },
      search() ? holders() : tiles([["Nodes", number(totals.nodeCount)], ...totalTiles(totals)]),
      uncounted(nodes),
      section("nodes", search() ? "Matching nodes" : "Nodes", map(nodes), table("nodes", NODES, nodes, { empty, order: "node" }), notes(notInTable)),
      pools(data),
    );
  });
