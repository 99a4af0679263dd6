// Teams and people: what each holds, uses and waits for now.

import { jobsLink, namespaceColumn, USE_NOTE, useColumns } from "./columns.js";
import { note, section } from "./dom.js";
import { part } from "./feeds.js";
import { holdings, runningJobs, waiting, waitingJobs } from "./sources.js";
import { column, figure, table } from "./table.js";
import { cards, some, sum } from "./words.js";

const MEASURES = ["held_gpus", "measured_gpus", "used_gpus", "priced_gpus", "cost_per_hour"];

function summed(jobs, key, others = []) {
  const groups = Map.groupBy(jobs, (job) => job[key]);
  for (const name of others) if (!groups.has(name)) groups.set(name, []);
  return [...groups].map(([name, own]) => ({ [key]: name, jobs: own, used_is_card_load: own.some((job) => job.used_is_card_load), ...Object.fromEntries(MEASURES.map((one) => [one, sum(own, one)])) }));
}

const distinct = (row, key) => [...new Set(row.jobs.flatMap((job) => job[key]).filter(Boolean))].sort();
const listOf = (title, key, show = (name) => name) => column(title, (row) => distinct(row, key)[0], (_, row) => some(distinct(row, key).map((name) => show(name))));
const jobCount = figure("Running jobs", (row) => new Set(row.jobs.map((job) => `${job.namespace}/${job.workload}`)).size);

function teams(data) {
  const waits = waiting().data && Map.groupBy(waitingJobs(waiting().data), (job) => job.namespace);
  const ofWaits = (value) => (row) => (waits ? value(waits.get(row.namespace) ?? []) : null);
  const columns = [
    namespaceColumn,
    ...useColumns(data.currency),
    jobCount,
    figure("Waiting jobs", ofWaits((jobs) => jobs.length)),
    figure("Cards wanted", ofWaits((jobs) => (jobs.some((job) => job.gpus === null) ? null : sum(jobs, "gpus"))), cards),
    listOf("Models", "models"),
    listOf("People", "user", (name) => jobsLink("user", name)),
  ];
  const rows = summed(runningJobs(data), "namespace", waits?.keys());
  return [table("teams", columns, rows, { empty: "Nobody holds a card or waits for one.", order: "-cards" }), note(USE_NOTE)];
}

function people(data) {
  const rows = summed(runningJobs(data), "user");
  const person = column("Person", (row) => row.user, (name) => jobsLink("user", name) ?? "not named");
  return [
    table("people", [person, ...useColumns(data.currency), jobCount, listOf("Namespaces", "namespace")], rows, { empty: "Nobody holds a card.", order: "-cards" }),
    rows.some((row) => !row.user) && note("A pod names its person with the label or annotation gputracker.dev/user, as JupyterHub and Kubeflow do with their own."),
  ];
}

export const teamsView = () => [section("teams", "Teams", part(holdings(), teams)), section("people", "People", part(holdings(), people))];
