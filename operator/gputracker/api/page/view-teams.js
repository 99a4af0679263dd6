// Teams and people: what each holds, uses and waits for now.

import { chosen } from "./address.js";
import { note, notes, section, some } from "./blocks.js";
import { cardsWanted, namespaceLink, personLink, USE_NOTE, useColumns } from "./columns.js";
import { choice } from "./controls.js";
import { element } from "./dom.js";
import { part, warningAbout } from "./feeds.js";
import { csvButton } from "./files.js";
import { rights } from "./rights.js";
import { holdings, reasons, waiting } from "./sources.js";
import { column, figure, table } from "./table.js";

/** @typedef {Schemas["HolderRow"]} HolderRow */
/** @typedef {Schemas["WaitingTotal"]} Waits */
/** `held` is missing if it only waits, and `waits` if the waits are unknown.
 * @typedef {{name: string, held?: HolderRow, waits?: Waits}} Row */

/** @type {Waits} */
const NO_WAITS = { jobs: 0, gpus: 0, known_gpus: 0, reasons: [] };

/**
 * Puts what each team or person holds beside what they wait for.
 * @param {Schemas["Holdings"]} data @param {(row: HolderRow) => string | null | undefined} nameOf
 * @param {Record<string, Waits> | undefined} waitsByName
 * @returns {Row[]}
 */
function joined(data, nameOf, waitsByName) {
  const held = new Map(data.holdings.map((row) => [nameOf(row) ?? "", row]));
  const waits = new Map(Object.entries(waitsByName ?? {}));
  const names = new Set([...held.keys(), ...waits.keys()]);
  return [...names].map((name) => ({
    name,
    held: held.get(name),
    waits: waitsByName && (waits.get(name) ?? NO_WAITS),
  }));
}

/** @param {Schemas["Holdings"]} data @returns {Columns<Row>} */
const heldColumns = (data) => [
  ...useColumns(data).map(({ title, value, show }) => {
    const whenNothingIsHeld = title === "Allocated" ? 0 : null;
    return figure(
      title,
      (/** @type {Row} */ { held }) => (held ? /** @type {number | null} */ (value(held)) : whenNothingIsHeld),
      (plain, { held }) => (held ? show(held) : plain),
    );
  }),
  figure("Running jobs", ({ held }) => held?.jobs ?? 0),
];

/** The table's own file is that of `who`, which has no waits. @param {string} key @param {AnyQuestion} question */
const waitsDownload = (key, question) =>
  element(
    "p",
    { class: "actions" },
    csvButton(`${key}-waits`, { question, name: "waiting-pods" }, "Download the waiting pods"),
  );

/** @returns {Columns<Row>} */
function waitColumns() {
  const meanings = reasons().data?.reasons;
  /** @param {string} reason */
  const explained = (reason) => element("span", {}, meanings?.[reason] ?? reason);
  return [
    figure("Waiting jobs", ({ waits }) => waits?.jobs),
    figure(
      "Cards wanted",
      ({ waits }) => waits?.known_gpus,
      (_, { waits }) => waits && cardsWanted(waits),
    ),
    column(
      "Why they wait",
      ({ waits }) => waits?.reasons[0],
      (_, { waits }) => some(waits?.reasons.map(explained) ?? [], 1),
    ),
  ];
}

/** @param {string} title @param {"models" | "users" | "namespaces"} key @param {(name: string) => Child} show
 * @returns {Column<Row>} */
const listColumn = (title, key, show) =>
  column(
    title,
    ({ held }) => held?.[key][0],
    (_, { held }) => some(held?.[key].map((name) => show(name)) ?? []),
  );

/** @param {Schemas["Holdings"]} data @param {Question<"/api/v1/fleet/holdings">} question */
function teams(data, question) {
  const by = question.query.by ?? "";
  // Waits are added up by namespace, and not by label.
  const waits = by === "namespace" ? waiting() : null;
  /** @type {Columns<Row>} */
  const columns = [
    waits
      ? column("Namespace", (row) => row.name, namespaceLink)
      : column(
          by.replace(/^label:/i, "Label "),
          (row) => row.name,
          (name) => name || "without the label",
        ),
    ...heldColumns(data),
    ...(waits ? waitColumns() : []),
    listColumn("Models", "models", (name) => name),
    listColumn("People", "users", personLink),
  ];
  const rows = joined(data, (row) => (waits ? row.namespace : row.label), waits?.data?.by_namespace);
  const total = { row: { name: "", held: data.total, waits: waits?.data?.total } };
  return [
    waits && warningAbout(waits, "The waiting jobs"),
    table("teams", columns, rows, {
      empty: "Nobody holds a card.",
      order: "-allocated",
      total,
      csv: { question, name: `teams-by-${by}` },
    }),
    waits ? waitsDownload("teams", waits.question) : note("What a team waits for is shown only by namespace."),
    note(USE_NOTE),
  ];
}

/** @param {Schemas["Holdings"]} data @param {AnyQuestion} question */
function people(data, question) {
  const waits = waiting();
  /** @type {Columns<Row>} */
  const columns = [
    column(
      "Person",
      (row) => row.name,
      (name, { held }) => (name ? personLink(name, held?.verified_users.includes(name)) : "not named"),
    ),
    ...heldColumns(data),
    ...waitColumns(),
    listColumn("Namespaces", "namespaces", namespaceLink),
  ];
  const rows = joined(data, (row) => row.user, waits.data?.by_person);
  const total = { row: { name: "", held: data.total, waits: waits.data?.total } };
  return [
    warningAbout(waits, "The waiting jobs"),
    table("people", columns, rows, {
      empty: "Nobody holds a card.",
      order: "-allocated",
      total,
      csv: { question, name: "people" },
    }),
    waitsDownload("people", waits.question),
    notes(data.notes),
  ];
}

export function teamsView() {
  /** @type {import("./controls.js").Option[]} */
  const groupings = rights.report_labels.map((label) => [`label:${label}`, `a value of the label ${label}`]);
  const by = /^label:[^,]+$/i.test(chosen("by")) ? chosen("by") : "namespace";
  return [
    section(
      "teams",
      "Teams",
      choice("A team is", "by", [["namespace", "a namespace"], ...groupings]),
      part(holdings({ by }), teams),
    ),
    section("people", "People", part(holdings({ by: "person" }), people)),
  ];
}
