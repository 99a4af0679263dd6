// Teams and people: what each holds, uses and waits for now.

import { jobsLink, namespaceColumn, notes, USE_NOTE, useColumns } from "./columns.js";
import { note, section } from "./dom.js";
import { part } from "./feeds.js";
import { holdings, waiting } from "./sources.js";
import { column, figure, table } from "./table.js";
import { cards, some } from "./words.js";

const HOLDS_NOTHING = { held_gpus: 0, jobs: 0, load: null, cost_per_hour: null, models: [], users: [] };
const listOf = (title, key, show = (name) => name) => column(title, (row) => row[key][0], (_, row) => some(row[key].map((name) => show(name))));
const jobCount = figure("Running jobs", (row) => row.jobs);

function teams(data) {
  const waits = waiting().data && new Map(Object.entries(waiting().data.by_namespace));
  const ofWaits = (key) => (row) => (waits ? (waits.get(row.namespace) ?? { jobs: 0, gpus: 0 })[key] : null);
  const columns = [
    namespaceColumn,
    ...useColumns(data.currency),
    jobCount,
    figure("Waiting jobs", ofWaits("jobs")),
    figure("Cards wanted", ofWaits("gpus"), cards),
    listOf("Models", "models"),
    listOf("People", "users", (name) => jobsLink("person", name)),
  ];
  const onlyWaiting = [...(waits?.keys() ?? [])].filter((name) => !data.holdings.some((row) => row.namespace === name));
  const rows = [...data.holdings, ...onlyWaiting.map((namespace) => ({ namespace, ...HOLDS_NOTHING }))];
  return [table("teams", columns, rows, { empty: "Nobody holds a card or waits for one.", order: "-allocated" }), note(USE_NOTE)];
}

function people(data) {
  const person = column("Person", (row) => row.user, (name) => jobsLink("person", name) ?? "not named");
  const columns = [person, ...useColumns(data.currency), jobCount, listOf("Namespaces", "namespaces")];
  return [table("people", columns, data.holdings, { empty: "Nobody holds a card.", order: "-allocated" }), notes(data.notes)];
}

export const teamsView = () => [
  section("teams", "Teams", part(holdings("namespace"), teams)),
  section("people", "People", part(holdings("person"), people)),
];
