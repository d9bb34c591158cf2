// Sard for browsers and Node. The names are those of onnxruntime-web; docs/web.md has the manual.
import { env } from "./env.js";
import { SardError } from "./error.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export { env, InferenceSession, SardError, Tensor };
export default { env, InferenceSession, SardError, Tensor };

export type { Env } from "./env.js";
export type { TypedTensor } from "./tensor.js";
export type { OnnxValue } from "./values.js";
