// The fleet: its totals, its pools and its nodes.

import { nodeLink, runningColumns, trouble } from "./columns.js";
import { element, note, section, tiles } from "./dom.js";
import { part } from "./feeds.js";
import { link } from "./link.js";
import { map } from "./map.js";
import { exactly, searching } from "./search.js";
import { fleet, foundNodes, holdings, runningJobs } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { cards, counted, number, some } from "./words.js";

export const figureTiles = (figures) => [
  ["Cards", cards(figures.cards)],
  ["Held", cards(figures.held)],
  ["Free to use", cards(figures.usable)],
  figures.cordoned > 0 && ["Free but cordoned", cards(figures.cordoned)],
  figures.not_ready > 0 && ["Unheld, node not Ready", cards(figures.not_ready), "trouble"],
  figures.out_of_service > 0 && ["Out of service", cards(figures.out_of_service), "trouble"],
  ["Down", cards(figures.down), figures.down > 0 && "trouble"],
];

const NODES = [
  column("Node", (node) => node.name, nodeLink),
  column("Model", (node) => node.model),
  column("State", (node) => node.state, (state) => (["Running", "Cordoned"].includes(state) ? state : trouble(state))),
  figure("Cards", (node) => node.cards.length || null),
  figure("Held", (node) => node.allocated, cards),
  figure("Free to use", (node) => node.usable, cards),
  figure("Down", (node) => node.down),
  column("Sharing", (node) => (node.sharing === "None" ? null : node.sharing)),
  column("Driver", (node) => node.driver),
  column("Pools", (node) => node.pools.join(", ")),
];

function pools(data) {
  const outside = data.nodes.filter((node) => !node.pools.length).map((node) => nodeLink(node.name));
  const rows = outside.length ? [...data.pools, { ...data.untracked, name: null }] : data.pools;
  const columns = [
    column("Tracker", (pool) => pool.name, (name) => (name ? link(name, { q: exactly("pool", name) }) : "in no tracker")),
    ...Object.entries({ Nodes: "nodes", Cards: "cards", Held: "held", "Free to use": "usable", Down: "down" }).map(([title, key]) => figure(title, (pool) => pool[key], cards)),
  ];
  const why = outside.length > 0 && note(
    `The totals above have every node with cards, so they are larger than the trackers' by ${counted(data.untracked.cards, "card")} on `,
    some(outside), ". Give a node a tracker's labels to track it.",
  );
  const cardless = data.cardless.length > 0 && note("Tracked, but with no card to show: ", some(data.cardless), ".");
  return section("pools", "Pools", table("pools", columns, rows, { searched: false }), why, cardless);
}

function uncounted(nodes) {
  const rows = [...Map.groupBy(nodes.filter((node) => node.problem), (node) => node.problem)];
  const columns = [
    column("Nodes", ([, own]) => own[0].name, (_, [, own]) => some(own.map((node) => nodeLink(node.name)), 1)),
    prose("Why, and what to do", ([problem]) => problem),
  ];
  return rows.length > 0 && section("uncounted", "Not counted as free", table("uncounted", columns, rows, {}));
}

function holders() {
  const one = holdings();
  const rows = one.data ? runningJobs(one.data) : [];
  return rows.length > 0 && section("running", "Running jobs", part(one, ({ currency }) => table("running", runningColumns(rows, currency), rows, { order: "-cards" })));
}

export const fleetView = () =>
  part(fleet(), (data) => {
    const nodes = foundNodes(data);
    const title = searching() ? `Nodes: ${number(nodes.length)} of ${number(data.nodes.length)}` : "Nodes";
    const empty = "No node has cards. A device plugin or a DRA driver must offer them.";
    return element(
      "div",
      { class: "stack" },
      searching() ? holders() : tiles([["Nodes", number(data.figures.nodes)], ...figureTiles(data.figures)]),
      uncounted(nodes),
      section("nodes", title, map(nodes), table("nodes", NODES, nodes, { empty, order: "node" })),
      pools(data),
    );
  });
