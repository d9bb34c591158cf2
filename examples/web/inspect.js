// Shows a model's inputs, outputs and speed.
import { InferenceSession } from "sard-web";
import { breathe, labelOf, madeUp, measure, usualSize } from "./measure.js";
import { byId, create, setShare } from "./page.js";

/** @typedef {{ session: InferenceSession, loading: number }} Model */

const MOST_STEPS = 6;

/** @type {Model | undefined} */
let model;
let queue = Promise.resolve();

/** @param {(string | Node)[]} cells */
const row = (...cells) => create("tr", ...cells.map((cell) => create("td", cell)));
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

/** @param {InferenceSession.ValueMetadata} value */
function typeOf(value) {
  if (!value.isTensor) return value.typeName;
  return `${value.type} [${value.shape.map((size) => (size === "" ? "?" : size)).join(", ")}]`;
}

/** @param {unknown} value @returns {string} */
function preview(value) {
  if (typeof value === "number") return rounded(value);
  if (typeof value !== "object" || !value) return String(value);
  if (value instanceof Map) return preview([...value].map((pair) => pair.map(preview).join(": ")));
  const items = /** @type {unknown[]} */ ("data" in value ? value.data : value);
  return [...items.slice(0, 8)].map(preview).join(", ") + (items.length > 8 ? ", …" : "");
}

/** @param {InferenceSession} session */
function tensorInputs(session) {
  return session.inputMetadata.filter((input) => input.isTensor);
}

/** @param {InferenceSession} session */
function showInputs(session) {
  byId("inputs").replaceChildren(...session.inputMetadata.map((it) => row(it.name, typeOf(it))));
  const labels = new Map();
  for (const input of tensorInputs(session))
    input.shape.forEach((size, axis) => {
      if (typeof size === "number") return;
      const name = labelOf(input, axis);
      const field = { type: "number", min: 0, name, value: usualSize(input, axis) };
      labels.set(name, create("label", name, Object.assign(create("input"), field)));
    });
  byId("sizes").replaceChildren(...labels.values());
}

/** @param {Record<string, string>} figures */
function showFigures(figures) {
  const items = Object.entries(figures).map(([name, figure]) =>
    create("div", create("dt", name), create("dd", figure)),
  );
  byId("figures").replaceChildren(...items);
}

/** @param {Map<string, number>} steps */
function showSteps(steps) {
  const total = [...steps.values()].reduce((sum, time) => sum + time, 0) || 1;
  const slowest = [...steps].sort((a, b) => b[1] - a[1]).slice(0, MOST_STEPS);
  const rows = slowest.map(([operation, time]) => {
    const bar = Object.assign(create("div"), { className: "bar" });
    return row(operation, setShare(bar, time / total), `${Math.round((100 * time) / total)}%`);
  });
  byId("steps").replaceChildren(...rows);
}

async function run() {
  if (!model) return;
  const { session, loading } = model;
  for (const id of ["figures", "outputs", "steps"]) byId(id).replaceChildren();
  const fields = [...new FormData(byId("report"))];
  const sizes = new Map(fields.map(([name, size]) => [name, Number(size)]));
  const feeds = Object.fromEntries(tensorInputs(session).map((it) => [it.name, madeUp(it, sizes)]));
  const { first, median, steps, outputs } = await measure(session, feeds);
  showFigures({
    "Each run": `${rounded(median)} ms`,
    "First run": `${rounded(first)} ms`,
    Loading: `${rounded(loading)} ms`,
    Parameters: compact(session.modelMetadata.parameterCount),
  });
  const rows = session.outputMetadata.map((output) => {
    const value = outputs[output.name];
    const found = output.isTensor ? { ...output, shape: value.dims } : output;
    return row(output.name, typeOf(found), preview(value));
  });
  byId("outputs").replaceChildren(...rows);
  showSteps(steps);
}

/** @param {File[]} files */
async function open(files) {
  const file = files.find(({ name }) => /\.(onnx|sard)$/i.test(name)) ?? files[0];
  const externalData = files.filter((it) => it !== file).map((data) => ({ path: data.name, data }));
  byId("report").hidden = true;
  await model?.session.release();
  model = undefined;

  const start = performance.now();
  const session = await InferenceSession.create(file, { externalData });
  model = { session, loading: performance.now() - start };
  const { producerName } = session.modelMetadata;
  const facts = `${rounded(file.size / 1e6)} MB${producerName && `, from ${producerName}`}`;
  byId("model").replaceChildren(file.name, create("span", facts));
  showInputs(session);
  byId("report").hidden = false;
  await run();
}

/** Does one piece of work at a time, and shows how it went. @param {() => Promise<void>} work */
function enqueue(work) {
  const say = (textContent = "", className = "") =>
    void Object.assign(byId("message"), { textContent, className });
  queue = queue
    .then(() => say("Working…"))
    .then(breathe)
    .then(work)
    .then(
      () => say(),
      (error) => say(error.message, "failed"),
    );
}

/** @param {FileList | undefined} list */
function receive(list) {
  const files = Array.from(list ?? []);
  if (files.length) enqueue(() => open(files));
}

// Anywhere on the page, since a near miss would make the browser leave it.
for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"]))
  document.addEventListener(type, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("ready", type === "dragover");
    if (type === "drop") receive(event.dataTransfer?.files);
  });
byId("files").addEventListener("change", () => receive(byId("files").files));
byId("report").addEventListener("submit", (/** @type {Event} */ event) => {
  event.preventDefault();
  enqueue(run);
});

enqueue(async () => {
  const response = await fetch("digits/digits.onnx");
  await open([new File([await response.blob()], "digits.onnx")]);
});
