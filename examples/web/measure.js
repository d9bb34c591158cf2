// Running a model that nothing is known of.
import { InferenceSession, Tensor } from "sard-web";

/** @typedef {InferenceSession.TensorValueMetadata} Input */

const TIMING_MILLISECONDS = 600;

/** Lets the page draw itself and take clicks. */
export const breathe = () => new Promise((resolve) => setTimeout(resolve));

/** Dimensions of one name share a size. @param {Input} input @param {number} axis */
export function labelOf({ name, shape }, axis) {
  return String(shape[axis] || `${name}[${axis}]`);
}

/** A guess at a dynamic dimension. @param {Input} input @param {number} axis */
export function usualSize(input, axis) {
  if (axis === 0 || /batch/i.test(labelOf(input, axis))) return 1;
  if (input.shape.length !== 4 || /past|seq/i.test(labelOf(input, axis))) return 32;
  return axis === 1 ? 3 : 224;
}

/** Noise for floats. Any other number is one, which suits most indices and masks. */
export function madeUp(/** @type {Input} */ input, /** @type {Map<string, number>} */ sizes) {
  const dims = input.shape.map((size, axis) =>
    typeof size === "number" ? size : (sizes.get(labelOf(input, axis)) ?? 1),
  );
  const length = dims.reduce((count, size) => count * size, 1);
  if (input.type === "string") return new Tensor("string", Array(length).fill("text"), dims);
  if (input.type === "float16") return new Tensor("float16", new Uint16Array(length), dims);
  const next = input.type.startsWith("float") ? Math.random : () => 1;
  return new Tensor(input.type, Array.from({ length }, next), dims);
}

/** @param {InferenceSession} session @param {InferenceSession.FeedsType} feeds */
async function timeRuns(session, feeds, count = 1) {
  await breathe();
  const start = performance.now();
  for (let i = 0; i < count; i++) await session.run(feeds);
  return (performance.now() - start) / count;
}

/** @param {InferenceSession} session @param {InferenceSession.FeedsType} feeds */
export async function measure(session, feeds) {
  const first = await timeRuns(session, feeds);
  // A quick model runs many times between two readings of the clock, which is coarse.
  const count = Math.ceil(10 / Math.max(await timeRuns(session, feeds), 0.02));
  const times = [];
  for (const end = performance.now() + TIMING_MILLISECONDS; performance.now() < end;)
    times.push(await timeRuns(session, feeds, count));

  session.startProfiling();
  await timeRuns(session, feeds, count);
  /** @type {Map<string, number>} */
  const steps = new Map();
  for (const { operation, milliseconds } of session.endProfiling())
    steps.set(operation, (steps.get(operation) ?? 0) + milliseconds);

  const median = times.sort((a, b) => a - b)[times.length >> 1];
  return { first, median, steps, outputs: await session.run(feeds) };
}
