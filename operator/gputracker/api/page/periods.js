// The period and the time zone of the history views: how they are chosen, asked for, and how far history covers them.

import { chosen } from "./address.js";
import { note, trouble } from "./blocks.js";
import { choice, dropDown, field } from "./controls.js";
import { day, localTime, moment, number, timeZone } from "./words.js";

/** @typedef {import("./controls.js").Option} Option */
/** @typedef {Schemas["ReportAnswer" | "JobsAnswer" | "FaultsAnswer" | "DemandAnswer"]} AboutPeriod */

const DAY_MS = 86_400_000;
const DEFAULT_PERIOD = "7d";
/** @type {Option[]} */
const PERIODS = [
  ["24h", "the last 24 hours"],
  ["7d", "the last 7 days"],
  ["30d", "the last 30 days"],
  ["last-week", "last week"],
  ["this-month", "this month"],
  ["last-month", "last month"],
  ["this-quarter", "this quarter"],
  ["last-quarter", "last quarter"],
  ["ytd", "this year"],
  ["all", "the whole history"],
  ["month", "a month…"],
  ["quarter", "a quarter…"],
  ["year", "a year…"],
  ["dates", "from and to dates…"],
];
/** @type {Option[]} */
const MONTHS = Array.from({ length: 12 }, (_, month) => [
  String(month + 1).padStart(2, "0"),
  new Date(2000, month).toLocaleString("en", { month: "long" }),
]);
/** @type {Option[]} */
const QUARTERS = ["Q1", "Q2", "Q3", "Q4"].map((name) => [name, name]);
const ZONES = [
  ...new Set(["UTC", Intl.DateTimeFormat().resolvedOptions().timeZone, ...Intl.supportedValuesOf("timeZone")]),
];

const today = () => day(Date.now());

/** @param {string} date @param {number} days */
const daysAfter = (date, days) => day(Date.parse(date) + days * DAY_MS, "UTC");

/** @param {string} text */
const isDate = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && Date.parse(text) > 0 && daysAfter(text, 0) === text;

/** Returns why the time zone or a date in the address cannot be used, if one cannot. */
export function problemWithTimes() {
  try {
    localTime(0);
  } catch {
    return `The time zone "${timeZone()}" is not known. Choose one from the list.`;
  }
  const mistyped = [chosen("from"), chosen("to")].find((text) => text && !isDate(text));
  return mistyped ? `"${mistyped}" in the address is no date like 2026-11-30.` : null;
}

/** The API's end is the first moment after the period, whereas people name its last day. */
export function periodQuery() {
  const [from, to] = [chosen("from"), chosen("to")];
  const end = to && (to < today() || !from) ? daysAfter(to, 1) : "";
  return { period: chosen("period"), start_time: from, end_time: end, timezone: timeZone() };
}

export const timeZoneChoice = () =>
  choice(
    "Time zone",
    "timezone",
    ZONES.map((zone) => [zone, zone.replaceAll("_", " ")]),
  );

/** @param {string} kind One of the values of PERIODS. */
function changesFor(kind) {
  const [year, month] = [today().slice(0, 4), today().slice(5, 7)];
  if (kind === "dates") return { period: "", from: `${year}-${month}-01`, to: today() };
  /** @type {Record<string, string>} */
  const present = { month: `${year}-${month}`, quarter: `${year}-Q${Math.ceil(Number(month) / 3)}`, year };
  return { period: present[kind] ?? kind, from: "", to: "" };
}

export function periodChoice() {
  const period = chosen("period") || DEFAULT_PERIOD;
  /** @param {string} kind */
  const kinds = (kind) => dropDown("Period", kind, PERIODS, changesFor);
  if (chosen("from") || chosen("to")) {
    const date = { type: "date", min: "1971-01-01", max: "2200-12-31", required: true };
    return [
      kinds("dates"),
      field("First day", { ...date, value: chosen("from") }, (from) => ({ from, period: "" })),
      field("Last day", { ...date, value: chosen("to") }, (to) => ({ to, period: "" })),
      chosen("to") && chosen("from") > chosen("to") && trouble("The first day is after the last day."),
    ];
  }
  const [, year, month, quarter] = /^(\d{4})(?:-(\d\d)|-(Q\d))?$/.exec(period.toUpperCase()) ?? [];
  if (!year) return kinds(period);
  /** @param {string} part */
  const inThatYear = (part) => ({ period: `${year}-${part}` });
  const years = { type: "number", min: 1971, max: 2200, required: true, value: year };
  return [
    kinds((month && "month") || (quarter && "quarter") || "year"),
    month && dropDown("Month", month, MONTHS, inThatYear),
    quarter && dropDown("Quarter", quarter, QUARTERS, inThatYear),
    field("Year", years, (other) => ({ period: `${other}${period.slice(4)}` })),
  ];
}

/** @param {AboutPeriod} data */
export const periodLine = (data) => note(`From ${moment(data.start)} to ${moment(data.end)}, ${data.timezone}.`);

/** @param {AboutPeriod} data */
const isCovered = (data) => data.covered_hours === data.period_hours;

/** The percentage is rounded down, so that only a period without a gap has 100%.
 * @param {number} coveredHours @param {number} periodHours */
export function coveredPart(coveredHours, periodHours) {
  const share = Math.floor((1000 * coveredHours) / periodHours + 1e-9) / 10;
  const hours = `${number(coveredHours, coveredHours < 10 ? 2 : 0)} of ${number(periodHours, 0)} hours`;
  return `${share || !coveredHours ? share : "under 0.1"}% of the period (${hours})`;
}

/** The words that stand beside a total, and say how much of the period it is about. @param {AboutPeriod} data */
export function coverage(data) {
  if (typeof data.covered_hours !== "number") return trouble("at least: only the GPUNodes were read");
  if (!isCovered(data)) return trouble(`for only ${coveredPart(data.covered_hours, data.period_hours)}`);
  const isEstimate = data.lossy?.length || ("sampled" in data && data.sampled.length);
  return isEstimate ? trouble("partly estimated: see the notes") : "for the whole period";
}

/** A file carries no notes, so its name says what it covers. @param {AboutPeriod} data */
export function periodInFileName(data) {
  const days = `${day(data.start)}-to-${day(Date.parse(data.end) - 1)}`;
  return `${days}-${data.timezone}${isCovered(data) ? "" : "-incomplete"}`;
}
