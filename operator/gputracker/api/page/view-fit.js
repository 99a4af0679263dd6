// Will it fit: whether a pasted manifest, or pods of a stated size, could start now.

import { chosen, go } from "./address.js";
import { note, notes, section, some, trouble, warning } from "./blocks.js";
import { jobLink, nodeLink } from "./columns.js";
import { labelled } from "./controls.js";
import { element, redraw } from "./dom.js";
import { part } from "./feeds.js";
import { podNamespace } from "./rights.js";
import { fit } from "./sources.js";
import { column, prose, table } from "./table.js";
import { counted, moment } from "./words.js";

// The operator takes a header of this length.
const LONGEST_PACKED = 2 ** 16;
const FIELDS = /** @type {const} */ ([
  ["gpus", "Cards for each pod", { type: "number", min: 1, placeholder: "without a manifest" }],
  ["replicas", "Pods", { type: "number", min: 1, placeholder: "1, or the manifest's" }],
  ["job-namespace", "Namespace", {}],
  ["model", "Only the model", { placeholder: "any" }],
  ["pool", "Only the pool", { placeholder: "any" }],
  ["within", "All pods in one", { placeholder: "zone, rack or a label" }],
]);

// A manifest may hold secrets, so it is kept neither in the address nor in the browser's storage.
const manifest = { text: "", packed: "" };
// True while the form differs from what the answer is about.
let isEdited = false;

const jobNamespace = () => chosen("job-namespace") || podNamespace() || "default";

/** Only GET reaches the operator, so the text travels in a header, compressed and in base64. @param {string} text */
async function pack(text) {
  const compressed = new Blob([text]).stream().pipeThrough(new CompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(compressed).arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/** @param {SubmitEvent & {target: HTMLFormElement}} event */
async function check(event) {
  event.preventDefault();
  const values = new FormData(event.target);
  manifest.packed = manifest.text.trim() ? await pack(manifest.text) : "";
  go(Object.fromEntries(FIELDS.map(([name]) => [name, String(values.get(name)).trim()])));
  isEdited = false;
  redraw();
}

function form() {
  /** @param {{target: HTMLElement}} event */
  function oninput({ target }) {
    if (target instanceof HTMLTextAreaElement) manifest.text = target.value;
    isEdited = true;
    redraw();
  }
  const text = {
    "aria-label": "Manifest",
    rows: 10,
    spellcheck: "false",
    "data-live": true,
    placeholder: "Paste what you would give to kubectl apply: a Job, a JobSet, a PyTorchJob, a Deployment…",
  };
  const fields = FIELDS.map(([name, label, attributes]) => {
    const value = name === "job-namespace" ? jobNamespace() : chosen(name);
    return labelled(
      label,
      element("input", {
        name,
        value,
        "aria-label": label,
        autocomplete: "off",
        autocapitalize: "none",
        ...attributes,
      }),
    );
  });
  return element(
    "form",
    { onsubmit: check, oninput },
    element("textarea", text, manifest.text),
    fields,
    element("button", {}, "Check"),
  );
}

/** @param {Schemas["Fit"]} result */
function verdict(result) {
  if (result.verdict === "yes") return element("b", {}, "Yes");
  if (result.verdict === "unknown")
    return trouble(
      `Unknown: ${result.fits ? "no obstacle" : "an obstacle"} was found, but not everything could be checked`,
    );
  return trouble(result.verdict.replace(/^./, (letter) => letter.toUpperCase()));
}

/** @param {Schemas["Fit"]} result */
function inTheWay({ place, in_the_way: blockers }) {
  const jobs = place?.jobs_in_the_way.map(({ namespace, workload, gpus }) => [
    namespace && workload ? jobLink(namespace, workload, `${namespace}/${workload}`) : "a job of another namespace",
    ` (${counted(gpus, "card")})`,
  ]);
  if (jobs?.length) return [some(jobs), !place?.is_fewest && " Fewer might do."];
  return blockers && [some(blockers.pods), ", on ", blockers.node ? nodeLink(blockers.node) : "one node"];
}

/** @param {Schemas["FitAnswer"]} data @param {AnyQuestion} question */
function answer(data, question) {
  const result = data.fit;
  /** @type {[string, Child][]} */
  const facts = [
    ["Could it start now?", verdict(result)],
    ["Why", result.message],
    ["Warning", result.warnings?.join(" ")],
    ["Place", result.place?.name],
    ["Nodes", some(result.nodes.map(nodeLink), 5)],
    ["Queue", result.queue],
    ["Quota", result.quota_allows !== null && (result.quota_allows ? "allows it" : "does not allow it")],
    ["In the way", inTheWay(result)],
    ["Free at", moment(result.place?.free_at)],
    ["Not checked", result.not_judged.join("; ")],
  ];
  /** @type {Columns<[string, Child]>} */
  const columns = [
    column("Question", ([asked]) => asked),
    prose(
      "Answer",
      () => "",
      (_, [, answered]) => answered,
    ),
  ];
  const rows = facts.filter(([, answered]) => answered);
  return [table("fit", columns, rows, { csv: { question, name: "fit" } }), notes(data.notes)];
}

function outcome() {
  const gpus = chosen("gpus");
  if (isEdited || !(gpus || manifest.packed))
    return note("Paste a manifest, or give the cards for each pod. Then press Check. Nothing is submitted.");
  if (gpus && manifest.packed) return warning("Give either a manifest or the cards for each pod, and not both.");
  if (manifest.packed.length > LONGEST_PACKED)
    return warning("This manifest is too long for the page. Use `gputracker fit FILE`.");
  // The operator checks the numbers, and says what is wrong with one that was mistyped in the address.
  const numbers = /** @type {{}} */ ({ gpus, replicas: chosen("replicas") });
  const query = {
    ...numbers,
    namespace: jobNamespace(),
    model: chosen("model"),
    pool: chosen("pool"),
    within: chosen("within"),
  };
  const source = fit(query, manifest.packed);
  const mayBeTooLong = manifest.packed && source.error && !source.error.status;
  return [
    part(source, answer),
    mayBeTooLong &&
      note("If the rest of the page works, a proxy may refuse a manifest this long. Use `gputracker fit FILE`."),
  ];
}

export const fitView = () => [section("job", "Will it fit?", form()), section("fit", "Answer", outcome())];
