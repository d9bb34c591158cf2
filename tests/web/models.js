// Runs a model for a Python test.
import { decodeAll, encode } from "/bench/transfer.js";
import { env, InferenceSession, Tensor } from "/sard-web/index.js";

/** @param {{ model: string, feeds: any, flags: object }} job */
export async function answer({ model, feeds, flags }) {
  Object.assign(env.wasm, flags);
  const session = await InferenceSession.create(model);
  const outputs = await session.run(decodeAll(Tensor, feeds));
  await session.release();
  return session.outputNames.map((name) => encode(outputs[name]));
}
