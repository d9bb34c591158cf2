import { STEP } from "./abi.js";
import { describe, SardError } from "./error.js";
import type { Pointer, Scratch } from "./heap.js";
import { type Engine, freeEngine, loadEngine } from "./loading.js";
import type * as metadata from "./metadata.js";
import { describePort, type Port, readModelInfo } from "./metadata.js";
import type * as options from "./options.js";
import { refuseUnsupported } from "./options.js";
import type { Source } from "./sources.js";
import type { Tensor } from "./tensor.js";
import { asTensor, type OnnxValue, Values } from "./values.js";

/** For each output that is wanted: the tensor to fill, or null for a new value. */
type Targets = Map<string, Tensor | null>;

const forgotten = new FinalizationRegistry(freeEngine);

/** Adds the place to the message of whatever the work throws. */
function at<Result>(place: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof Error) error.message = `${place}: ${error.message}`;
    throw error;
  }
}

function checkNames(kind: string, names: Iterable<string>, ports: readonly Port[]): void {
  for (const name of names) {
    if (ports.some((port) => port.name === name)) continue;
    const known = ports.map((port) => `'${port.name}'`).join(", ") || "none";
    throw new SardError("INVALID_ARGUMENT", `the model has no ${kind} '${name}'; it has ${known}`);
  }
}

function fill(given: Tensor, { type, dims, data }: Tensor): Tensor {
  const target = asTensor(given);
  if (target.type !== type || target.dims.join() !== dims?.join())
    throw new SardError(
      "INVALID_ARGUMENT",
      `the tensor to fill is ${target.type}[${target.dims}], expected ${type}[${dims}]`,
    );
  if (Array.isArray(target.data)) Object.assign(target.data, data);
  else target.data.set(data as never);
  return given;
}

/** A model that is ready to run. */
export class InferenceSession {
  /** The inputs that have no default. */
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly metadata.ValueMetadata[];
  readonly outputMetadata: readonly metadata.ValueMetadata[];
  readonly modelMetadata: metadata.ModelMetadata;

  readonly #info: metadata.ModelInfo;
  #engine: Engine | undefined;
  #profile: InferenceSession.Step[] | undefined;

  private constructor(engine: Engine) {
    const info = readModelInfo(engine.library, engine.pointer);
    const required = info.inputs.filter((port) => !port.hasDefault);
    this.inputNames = required.map((port) => port.name);
    this.outputNames = info.outputs.map((port) => port.name);
    this.inputMetadata = required.map((port) => describePort(engine.library, port));
    this.outputMetadata = info.outputs.map((port) => describePort(engine.library, port));
    this.modelMetadata = info.metadata;
    this.#info = info;
    this.#engine = engine;
    forgotten.register(this, engine, this);
  }

  // Tells reactive frameworks not to wrap a session in a proxy, which would hide its private fields.
  get [Symbol.toStringTag](): string {
    return "InferenceSession";
  }

  /** Loads an ONNX model or a saved engine. */
  static create(model: Source, options?: options.SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: options.SessionOptions,
  ): Promise<InferenceSession>;
  static async create(model: Source, ...rest: unknown[]): Promise<InferenceSession> {
    if (typeof rest[0] === "number") {
      const range = rest.splice(0, typeof rest[1] === "object" ? 1 : 2) as [number, number?];
      model = new Uint8Array(model as ArrayBufferLike, ...range);
    }
    const given: options.SessionOptions = rest[0] ?? {};
    refuseUnsupported(given);
    const session = new InferenceSession(await loadEngine(model, given));
    if (given.enableProfiling) session.startProfiling();
    return session;
  }

  /**
   * Computes the outputs, on the calling thread. `fetches` names those to return, or gives tensors
   * to fill. For a model whose outputs are not all tensors, give their types as `Outputs`.
   */
  run<Outputs = InferenceSession.ReturnType>(
    feeds: InferenceSession.FeedsType,
    options?: options.RunOptions,
  ): Promise<Outputs>;
  run<Outputs = InferenceSession.ReturnType>(
    feeds: InferenceSession.FeedsType,
    fetches: InferenceSession.FetchesType,
    options?: options.RunOptions,
  ): Promise<Outputs>;
  async run(feeds: InferenceSession.FeedsType, ...rest: unknown[]): Promise<unknown> {
    if (!this.#engine) throw new SardError("INVALID_ARGUMENT", "the session has been released");
    if (Object.prototype.toString.call(feeds) !== "[object Object]")
      throw new TypeError(`the feeds are ${describe(feeds)}, expected an object of named inputs`);
    const hasFetches = rest.length > 1 || this.#areFetches(rest[0]);
    const targets = this.#targetsOf((hasFetches && rest.shift()) || this.outputNames);
    const given: options.RunOptions = rest[0] ?? {};
    refuseUnsupported(given);
    if (given.terminate) throw new SardError("CANCELLED", "the run was cancelled");
    const scratch = this.#engine.library.createScratch();
    try {
      return this.#compute(this.#engine, scratch, feeds, targets);
    } finally {
      scratch.free();
    }
  }

  /** Frees the model's memory. Otherwise that happens some time after the session is garbage. */
  async release(): Promise<void> {
    if (this.#engine) freeEngine(this.#engine);
    this.#engine = undefined;
    forgotten.unregister(this);
  }

  /** Times each step of the runs that follow. */
  startProfiling(): void {
    this.#profile ??= [];
  }

  /** Stops profiling, and returns the steps in the order in which they ran. */
  endProfiling(): InferenceSession.Step[] {
    const steps = this.#profile ?? [];
    this.#profile = undefined;
    return steps;
  }

  // An object of fetches is told from the options by what it holds.
  #areFetches(given: unknown): boolean {
    if (Array.isArray(given)) return true;
    const isTarget = (value: unknown) => value === null || Object(value).dims;
    return Object.values(given ?? {}).some(isTarget);
  }

  #targetsOf(fetches: object): Targets {
    const targets: Targets = new Map(
      Array.isArray(fetches) ? fetches.map((name) => [name, null]) : Object.entries(fetches),
    );
    if (!targets.size) throw new TypeError("the fetches name no output");
    checkNames("output", targets.keys(), this.#info.outputs);
    return targets;
  }

  #compute(engine: Engine, scratch: Scratch, feeds: InferenceSession.FeedsType, targets: Targets) {
    const { inputs, outputs } = this.#info;
    checkNames("input", Object.keys(feeds), inputs);
    const values = new Values(engine.library, scratch);
    const written = inputs.map(({ name, type }) => {
      const value = Object.hasOwn(feeds, name) ? feeds[name] : undefined;
      return value === undefined ? 0 : at(`input '${name}'`, () => values.write(value, type));
    });
    const results = this.#execute(engine, scratch, written).map((value) => values.own(value));
    const entries = outputs.flatMap(({ name }, i) => {
      if (!targets.has(name)) return [];
      const target = targets.get(name);
      return at(`output '${name}'`, () => {
        const value = values.read(results[i]);
        return [[name, target ? fill(target, value as Tensor) : value] as const];
      });
    });
    return Object.fromEntries(entries);
  }

  #execute({ library, pointer }: Engine, scratch: Scratch, values: Pointer[]): Pointer[] {
    const inputs = scratch.words(values);
    const outputs = scratch.words(this.outputNames.map(() => 0));
    const profile = this.#profile;
    if (profile)
      library.observer = (step) => {
        const { node, operation, kernel, nanoseconds } = library.heap.structure(STEP, step);
        profile.push({ node, operation, kernel, milliseconds: nanoseconds / 1e6 });
      };
    library.check((error) => library.c.bridge_run(pointer, inputs, outputs, !!profile, error));
    return library.heap.words(outputs, this.outputNames.length);
  }
}

export declare namespace InferenceSession {
  type SessionOptions = options.SessionOptions;
  type RunOptions = options.RunOptions;
  type ValueMetadata = metadata.ValueMetadata;
  type TensorValueMetadata = metadata.TensorValueMetadata;
  type NonTensorValueMetadata = metadata.NonTensorValueMetadata;
  type ModelMetadata = metadata.ModelMetadata;
  type FeedsType = { readonly [name: string]: OnnxValue };
  type FetchesType = readonly string[] | { readonly [name: string]: Tensor | null };
  type OnnxValueMapType = { readonly [name: string]: Tensor };
  type ReturnType = OnnxValueMapType;

  interface Step {
    readonly node: string;
    /** Its operator, with what was fused into it: "Conv+Add+Relu". */
    readonly operation: string;
    readonly kernel: string;
    readonly milliseconds: number;
  }
}
