// The buttons with which the viewer takes something away: a table as CSV, or text.

import { Failure, getText } from "./api.js";
import { element, redraw } from "./dom.js";

const LIMIT_SECONDS = 300;
const STATUS_MS = 10_000;

/** What each button last had to say, by its key. @type {Map<string, string>} */
const statuses = new Map();

/** @param {string} key @param {string} label @param {() => Promise<string>} act It returns what to say afterwards. */
function actionButton(key, label, act) {
  /** @param {string} status */
  function report(status) {
    statuses.set(key, status);
    redraw();
  }
  async function onclick() {
    report("Working…");
    const status = await act();
    report(status);
    setTimeout(() => statuses.get(key) === status && report(""), STATUS_MS);
  }
  const button = element("button", { type: "button", "data-key": key, onclick }, label);
  return element("span", { class: "action" }, element("span", { role: "status" }, statuses.get(key)), button);
}

/** @param {string} name @param {string} text @param {string} type */
function save(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: `gputracker-${name.replace(/[^\w.+-]+/g, "-")}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @typedef {{question: AnyQuestion, query?: Record<string, string>, name: string}} Download */

/** The operator makes the file, with the code that prints `-o csv`. @param {string} key @param {Download} download */
export const csvButton = (key, { question, query, name }, label = "Download CSV") =>
  actionButton(`${key}-csv`, label, async () => {
    const asked = { ...question, query: { ...question.query, ...query, output: "csv" } };
    const text = await getText(asked, "text/csv", LIMIT_SECONDS);
    if (text instanceof Failure) return text.message;
    save(`${name}.csv`, text, "text/csv");
    return "";
  });

/** @param {string} name @param {string} text */
export const textButtons = (name, text) => [
  actionButton(`${name}-copy`, "Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      return "Copied.";
    } catch {
      return "The browser does not let this page copy. Select the text, or save it.";
    }
  }),
  actionButton(`${name}-save`, "Save", async () => {
    save(`${name}.txt`, text, "text/plain");
    return "";
  }),
];
