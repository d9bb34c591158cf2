// onnxruntime-web's options, and what they are called in docs/options.md.
import { env } from "./env.js";
import { describe, SardError } from "./error.js";
import type { Source } from "./sources.js";

export interface SessionOptions {
  /** If given, it must include "wasm" or "cpu". */
  executionProviders?: readonly (string | { readonly name: string; [option: string]: unknown })[];
  /** Fewer threads than `env.wasm.numThreads`. */
  intraOpNumThreads?: number;
  freeDimensionOverrides?: { readonly [name: string]: number };
  graphOptimizationLevel?: keyof typeof OPTIMIZATIONS;
  /** Files that the model names. Those that lie beside a model's URL need not be listed. */
  externalData?: readonly (string | { readonly path: string; readonly data: Source })[];
  /** Starts profiling at once. */
  enableProfiling?: boolean;
  logId?: string;
  /** Overrides `env.logLevel`. */
  logSeverityLevel?: 0 | 1 | 2 | 3 | 4;
  /** Options by name: `{ sard: { kernels: "reference" } }`, or ONNX Runtime's session keys. */
  extra?: Record<string, unknown>;
  preferredOutputLocation?: "cpu" | { readonly [name: string]: "cpu" };

  // These have no effect.
  interOpNumThreads?: number;
  enableCpuMemArena?: boolean;
  enableMemPattern?: boolean;
  executionMode?: "sequential" | "parallel";
  profileFilePrefix?: string;
  logVerbosityLevel?: number;
}

export interface RunOptions {
  /** Makes the run fail as cancelled. */
  terminate?: boolean;

  // These have no effect.
  logSeverityLevel?: 0 | 1 | 2 | 3 | 4;
  logVerbosityLevel?: number;
  tag?: string;
  extra?: Record<string, unknown>;
}

const OPTIMIZATIONS = {
  disabled: "none",
  basic: "basic",
  extended: "all",
  layout: "all",
  all: "all",
};

const REFUSED = [
  "optimizedModelFilePath",
  "enableGraphCapture",
  "epContextDataRead",
  "activeLoraAdapters",
];

type Setting = [name: string, value: string];

export function refuseUnsupported(options: SessionOptions | RunOptions): void {
  if (typeof options !== "object" || options === null)
    throw new TypeError(`the options are ${describe(options)}, expected an object`);
  const name = REFUSED.find((name) => Reflect.get(options, name));
  if (name) throw new SardError("UNSUPPORTED", `the option ${name} is not supported`);
}

function checkDevices(options: SessionOptions, warn: (message: string) => void): void {
  const { executionProviders = [], preferredOutputLocation: where = "cpu" } = options;
  const names = executionProviders.map((each) => (typeof each === "string" ? each : each.name));
  const first = names.findIndex((name) => name === "wasm" || name === "cpu");
  if (names.length && first < 0)
    throw new SardError(
      "UNSUPPORTED",
      `executionProviders holds only ${names.join(", ")}, and Sard has only wasm; add that`,
    );
  if (first > 0) warn(`Sard has no provider ${names[0]}, so it uses wasm`);
  const locations: string[] = typeof where === "string" ? [where] : Object.values(where);
  if (locations.some((location) => location !== "cpu"))
    throw new SardError("UNSUPPORTED", "preferredOutputLocation can only be cpu");
}

/** The settings that the library must know. */
export function settingsOf(options: SessionOptions, warn: (message: string) => void): Setting[] {
  refuseUnsupported(options);
  checkDevices(options, warn);
  const { graphOptimizationLevel: level = "all", intraOpNumThreads = 0 } = options;
  if (!Object.hasOwn(OPTIMIZATIONS, level))
    throw new TypeError(
      `graphOptimizationLevel is ${describe(level)}, ` +
        `expected one of ${Object.keys(OPTIMIZATIONS).join(", ")}`,
    );
  return [
    ["optimization", OPTIMIZATIONS[level]],
    ["threads", String(Math.min(intraOpNumThreads, env.wasm.numThreads ?? 1))],
    ...flatten(options.freeDimensionOverrides ?? {}, "dim."),
  ];
}

/** The settings in `extra`. Those that lack Sard's prefix may be meant for ONNX Runtime alone. */
export function extraSettingsOf({ extra = {} }: SessionOptions): Setting[] {
  return flatten(extra, "");
}

function flatten(tree: object, prefix: string): Setting[] {
  return Object.entries(tree).flatMap(([key, value]): Setting[] =>
    typeof value === "object" && value
      ? flatten(value, `${prefix}${key}.`)
      : [[prefix + key, String(typeof value === "boolean" ? Number(value) : value)]],
  );
}
