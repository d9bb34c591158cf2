// Reads the digit on the pad after every movement of the pen.
import { env, InferenceSession, Tensor } from "sard-web";
import { byId, create, setShare } from "./page.js";

/** @typedef {[x: number, y: number][]} Stroke */

// The model learned from digits that fill 32 by 32 pixels, with the ink counted in squares of 4.
const SIDE = 8;
const SQUARE = 4;
const PEN = 4.6;

/** @type {HTMLCanvasElement} */
const pad = byId("pad");
const chances = Array.from({ length: 10 }, (_, digit) => create("li", String(digit)));
/** @type {Stroke[]} */
let strokes = [];

/** @param {HTMLCanvasElement | OffscreenCanvas} canvas */
function contextOf(canvas) {
  const context = canvas.getContext("2d", { willReadFrequently: true });
  return /** @type {CanvasRenderingContext2D} */ (context);
}

/** @param {CanvasRenderingContext2D} context @param {Stroke[]} lines @param {number} width */
function paint(context, lines, width) {
  context.reset();
  Object.assign(context, { lineWidth: width, lineCap: "round", lineJoin: "round" });
  context.strokeStyle = getComputedStyle(pad).color;
  for (const line of lines) {
    context.moveTo(...line[0]);
    for (const point of line) context.lineTo(point[0] + 0.01, point[1]); // A dot shows too.
  }
  context.stroke();
}

/** The strokes in the middle of a square of that size, and as large as the model expects. */
function fitted(/** @type {number} */ size) {
  const [across, down] = [0, 1].map((axis) => {
    const places = strokes.flat().map((point) => point[axis]);
    const [low, high] = [Math.min(...places), Math.max(...places)];
    return { middle: (low + high) / 2, extent: Math.max(high - low, 1) };
  });
  const tall = (size - PEN) / Math.max(down.extent, across.extent / 2);
  const wide = Math.min(tall, (0.68 * size - PEN) / across.extent);
  return strokes.map((stroke) =>
    stroke.map(
      ([x, y]) =>
        /** @type {Stroke[0]} */ ([
          size / 2 + (x - across.middle) * wide,
          size / 2 + (y - down.middle) * tall,
        ]),
    ),
  );
}

/** Each square's ink, from 0 to 16. */
function inkLevels() {
  const size = SIDE * SQUARE;
  const context = contextOf(new OffscreenCanvas(size, size));
  paint(context, fitted(size), PEN);
  const { data } = context.getImageData(0, 0, size, size);
  const levels = new Float32Array(SIDE * SIDE);
  for (let y = 0; y < size; y++)
    for (let x = 0; x < size; x++)
      levels[Math.floor(y / SQUARE) * SIDE + Math.floor(x / SQUARE)] +=
        data[4 * (y * size + x) + 3] / 255;
  return levels;
}

/** @param {Float32Array} levels */
function showLevels(levels) {
  const context = contextOf(byId("seen"));
  context.reset();
  context.fillStyle = getComputedStyle(pad).color;
  levels.forEach((level, i) => {
    context.globalAlpha = level / SQUARE ** 2;
    context.fillRect(i % SIDE, Math.floor(i / SIDE), 1, 1);
  });
}

/** @param {InferenceSession} session */
async function update(session) {
  paint(contextOf(pad), strokes, pad.width / 18);
  const levels = inkLevels();
  showLevels(levels);
  const { probabilities } = await session.run({ pictures: new Tensor(levels, [1, 1, SIDE, SIDE]) });
  const shares = strokes.length ? [.../** @type {Float32Array} */ (probabilities.data)] : [];
  chances.forEach((item, digit) => setShare(item, shares[digit] ?? 0));
  byId("digit").value = shares.length ? shares.indexOf(Math.max(...shares)) : "–";
}

/** @param {InferenceSession} session */
function listen(session) {
  const extend = (/** @type {PointerEvent} */ event) => {
    const scale = pad.width / pad.clientWidth;
    strokes.at(-1)?.push([event.offsetX * scale, event.offsetY * scale]);
    update(session);
  };
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    strokes.push([]);
    extend(event);
  };
  pad.onpointermove = (event) => pad.hasPointerCapture(event.pointerId) && extend(event);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => update(session);
  byId("clear").onclick = () => {
    strokes = [];
    update(session);
  };
}

byId("chances").append(...chances);
try {
  listen(await InferenceSession.create("digits/digits.onnx"));
  const { simd, numThreads } = env.wasm;
  const threads = `${numThreads} thread${numThreads === 1 ? "" : "s"}`;
  byId("runtime").textContent = `${simd === "relaxed" ? "Relaxed SIMD" : "SIMD"} · ${threads}`;
} catch (error) {
  byId("runtime").textContent = String(error);
}
