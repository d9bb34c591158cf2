// One model in one runtime. Both have the same API, so the same code times them.
import { decodeAll, encode } from "./transfer.js";

/**
 * @param {{ module: string, flags: object, model: string, feeds: any }} setting
 */
export async function load({ module, flags, model, feeds }) {
  /** @type {typeof import("sard-web")} */
  const runtime = await import(module);
  Object.assign(runtime.env.wasm, flags);
  const bytes = await (await fetch(model)).arrayBuffer();
  const inputs = decodeAll(runtime.Tensor, feeds);

  const start = performance.now();
  const session = await runtime.InferenceSession.create(bytes);
  const outputs = await session.run(inputs);
  const firstAnswer = performance.now() - start;

  return {
    session,
    firstAnswer,
    threads: runtime.env.wasm.numThreads,
    answers: () => session.outputNames.map((name) => encode(outputs[name])),

    /** Runs for so many milliseconds, and returns each run's. @param {number} duration */
    async time(duration) {
      const times = [];
      for (const end = performance.now() + duration; performance.now() < end;) {
        const before = performance.now();
        await session.run(inputs);
        times.push(performance.now() - before);
      }
      return times;
    },
  };
}
