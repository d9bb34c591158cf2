// Settings for the whole package, and the log that they steer.

export const LOG_LEVELS = ["verbose", "info", "warning", "error", "fatal"] as const;

export interface Env {
  /** The least severe messages that reach the console. */
  logLevel: (typeof LOG_LEVELS)[number];
  /** Read once, when the first session is created. */
  readonly wasm: WebAssemblyFlags;
  readonly versions: { readonly common: string; readonly web: string };
  /** No effect. */
  debug?: boolean;
  /** No effect. */
  trace?: boolean;
}

export interface WebAssemblyFlags {
  /**
   * The most threads that a run uses, the caller's among them. The default is half the logical
   * cores, up to four. Once a session exists, this holds the number that could be had.
   */
  numThreads?: number;
  /**
   * By default relaxed SIMD is used where the engine has it. `"fixed"` or `false` asks for plain
   * SIMD, which rounds alike everywhere. Once a session exists, this holds the kind in use.
   */
  simd?: boolean | "fixed" | "relaxed";
  /** The folder that holds the .wasm files, or the one file to use. */
  wasmPaths?: string | URL | { wasm?: string | URL };
  /** The contents of a .wasm file, to use in place of fetching one. */
  wasmBinary?: ArrayBufferLike | Uint8Array;
  /** Milliseconds to wait for the library to start. The default is no limit. */
  initTimeout?: number;
  /** Refused if true. To keep runs off the main thread, import the package in a worker. */
  proxy?: boolean;
}

const VERSION = "0.1.0";

export const env: Env = {
  logLevel: "warning",
  wasm: {},
  versions: { common: VERSION, web: VERSION },
};

/** Numbered as in `SardLogLevel`, and in ONNX Runtime. */
export const WARNING = 2;

export function log(level: number, message: string, least = LOG_LEVELS.indexOf(env.logLevel)) {
  if (level >= least) console[level >= WARNING ? "warn" : "info"](`sard: ${message}`);
}
