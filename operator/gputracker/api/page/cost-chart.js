// The chart of a report's GPU-hours, day by day.

import { note } from "./blocks.js";
import { chart } from "./chart.js";
import { element } from "./dom.js";
import { csvButton } from "./files.js";
import { day, localTime } from "./words.js";

const DAY = 86400;
const TICK_PIXELS = 90;
const WITHOUT_HOLDER = /** @type {const} */ ([
  ["free", "free"],
  ["stranded", "unallocatable"],
  ["down", "unavailable"],
]);

/** The chart's axis is the wall clock of the chosen time zone, on which every day has the same length.
 * @param {string} time */
const onAxis = (time) => Date.parse(`${localTime(time).replace(" ", "T")}Z`) / 1000;

/** @param {number} seconds */
const dayAt = (seconds) => day(1000 * seconds, "UTC");

/** @param {Schemas["ReportAnswer"]} data It is grouped by day. @param {import("./files.js").Download} download */
export function dailyChart(data, download) {
  if (!data.has_history) return note("There is no history of this period.");
  if (!data.rows.length && (!data.balance || data.balance_ignores.length)) return note("There is nothing to draw.");
  const [start, end] = [onAxis(data.start), onAxis(data.end)];
  const first = Math.floor(start / DAY) * DAY;
  const noons = Array.from({ length: Math.ceil((end - first) / DAY) }, (_, days) => first + (days + 0.5) * DAY);
  /** @type {[number, number][]} */
  const gaps = data.gaps.map((gap) => [onAxis(gap.start), onAxis(gap.end)]);
  /** @param {number} noon */
  const hasHistory = (noon) =>
    !gaps.some(([from, to]) => from <= Math.max(start, noon - DAY / 2) && Math.min(end, noon + DAY / 2) <= to);
  /**
   * A day with history and without a row had 0 hours. A day without history has no point.
   * @template {{day?: string}} Row
   * @param {string} name @param {Row[]} rows @param {(row: Row) => number | null} hours
   * @returns {import("./chart.js").Line}
   */
  function line(name, rows, hours) {
    const byDay = new Map(rows.map((row) => [row.day, hours(row)]));
    return {
      name,
      points: noons.filter(hasHistory).map((noon) => [noon, byDay.has(dayAt(noon)) ? byDay.get(dayAt(noon)) : 0]),
    };
  }
  // A search for pods narrows the rows but not the balance, so the two would not add up in one chart.
  const balances = data.balance_ignores.length ? null : data.balances;
  const lines = [
    line("allocated", data.rows, (row) => row.held_gpu_hours),
    line("used", data.rows, (row) => row.used_gpu_hours),
    ...(balances ? WITHOUT_HOLDER.map(([key, name]) => line(name, balances, (row) => row[`${key}_gpu_hours`])) : []),
  ];
  const width = Math.min(1400, Math.max(300, innerWidth - 70));
  const ticks = noons.filter((_, at) => at % Math.ceil((TICK_PIXELS * noons.length) / (width - TICK_PIXELS)) === 0);
  return [
    chart({
      title: "GPU-hours a day",
      unit: "GPU-hours",
      lines,
      gaps,
      longestStep: DAY,
      range: [first, first + noons.length * DAY],
      ticks,
      timeText: dayAt,
      width,
    }),
    element("p", { class: "actions" }, csvButton("days", download)),
    note("A day is lower if the period or the history covers only a part of it."),
  ];
}
