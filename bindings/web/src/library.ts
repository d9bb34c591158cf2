// The one instance of the C library, which is loaded as `env.wasm` says when it is first needed.
import { ERROR, type Exports } from "./abi.js";
import { env, log, WARNING, type WebAssemblyFlags } from "./env.js";
import { describe, errorFromStatus, reasonOf, SardError } from "./error.js";
import { type Heap, type Pointer, Scratch } from "./heap.js";
import { canUseThreads, coreCount, Host } from "./host.js";
import { isAddress, isLocal, readBytes, request, type Source } from "./sources.js";

export class Library {
  readonly host: Host;
  readonly heap: Heap;
  c!: Exports;
  /** By the number that a session gave to `bridge_set_logger`. */
  readonly loggers = new Map<number, (level: number, message: string) => void>();
  /** Gets each `SardStep` of an observed run. */
  observer: (step: Pointer) => void = () => {};

  #error: Pointer = 0;
  #result: Pointer = 0;

  private constructor(module: WebAssembly.Module) {
    this.host = new Host(module);
    this.heap = this.host.heap;
  }

  static async create(module: WebAssembly.Module): Promise<Library> {
    const library = new Library(module);
    const bridge = {
      log: (user: number, level: number, message: Pointer) =>
        library.loggers.get(user)?.(level, library.heap.text(message)),
      observe: (_user: number, step: Pointer) => library.observer(step),
    };
    library.c = (await library.host.start({ bridge })) as unknown as Exports;
    library.#error = library.c.bridge_allocate(ERROR.size);
    library.#result = library.c.bridge_allocate(4);
    return library;
  }

  /** Calls a function that can fail. */
  check(call: (error: Pointer) => number): void {
    const status = call(this.#error);
    if (status) throw errorFromStatus(status, this.heap.text(this.#error + ERROR.message));
  }

  /** The same for one that gives a pointer or a size through an argument. */
  result(call: (result: Pointer, error: Pointer) => number): number {
    this.check((error) => call(this.#result, error));
    return this.heap.word(this.#result);
  }

  createScratch(): Scratch {
    return new Scratch(this.heap, this.c);
  }
}

/** Whether the engine knows an instruction that takes a vector and gives one. */
function hasInstruction(...opcode: number[]): boolean {
  const body = [0, 0x20, 0, 0xfd, ...opcode, 0x0b]; // No locals; the argument; it; the end.
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const signature = [1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b, 3, 2, 1, 0];
  const code = [10, body.length + 2, 1, body.length, ...body];
  return WebAssembly.validate(Uint8Array.from([...header, ...signature, ...code]));
}

function chooseRelaxed({ simd = true }: WebAssemblyFlags): boolean {
  if (![true, false, "fixed", "relaxed"].includes(simd))
    throw new TypeError(`env.wasm.simd is ${describe(simd)}, expected 'fixed' or 'relaxed'`);
  if (!globalThis.WebAssembly || !hasInstruction(0x4d /* v128.not */))
    throw new SardError("UNSUPPORTED", "Sard needs WebAssembly with SIMD, which is missing here");
  const hasRelaxed = hasInstruction(0x81, 0x02 /* i32x4.relaxed_trunc_f32x4_s */);
  if (simd === "relaxed" && !hasRelaxed)
    throw new SardError("UNSUPPORTED", "env.wasm.simd is 'relaxed', which is missing here");
  return hasRelaxed && simd && simd !== "fixed";
}

function findBinary({ wasmBinary, wasmPaths }: WebAssemblyFlags, isRelaxed: boolean): Source {
  if (wasmBinary) return wasmBinary;
  const name = isRelaxed ? "sard.relaxed.wasm" : "sard.wasm";
  if (isAddress(wasmPaths)) return String(wasmPaths).replace(/([^/])$/, "$1/") + name;
  if (wasmPaths?.wasm) return wasmPaths.wasm;
  // Spelled out, since that is how a bundler finds the files.
  return isRelaxed
    ? new URL("./sard.relaxed.wasm", import.meta.url)
    : new URL("./sard.wasm", import.meta.url);
}

async function compileFrom(source: Source): Promise<WebAssembly.Module> {
  if (!isAddress(source) || isLocal(source))
    return WebAssembly.compile((await readBytes(source)) as BufferSource);
  const response = await request(source);
  // Browsers cache the machine code of a stream, but take one only with the right type.
  return response.headers.get("Content-Type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer());
}

async function compile(source: Source): Promise<WebAssembly.Module> {
  try {
    const module = await compileFrom(source);
    if (WebAssembly.Module.exports(module).some(({ name }) => name === "bridge_run")) return module;
    throw new Error("it is another program");
  } catch (cause) {
    const name = isAddress(source) ? `'${source}'` : "env.wasm.wasmBinary";
    const message = `cannot load Sard's .wasm file from ${name} (see env.wasm.wasmPaths)`;
    throw new SardError("FILE_ERROR", `${message}: ${reasonOf(cause)}`, { cause });
  }
}

function chooseThreads({ numThreads = 0 }: WebAssemblyFlags): number {
  if (!Number.isInteger(numThreads) || numThreads < 0 || numThreads > 256)
    throw new RangeError(`env.wasm.numThreads is ${describe(numThreads)}, expected 0 to 256`);
  if (canUseThreads()) return numThreads || Math.min(Math.ceil(coreCount() / 2), 4);
  if (numThreads > 1)
    log(WARNING, `${numThreads} threads need a cross-origin isolated page, so one will be used`);
  return 1;
}

/** Returns how many threads there are, which is fewer than wanted if workers are forbidden. */
async function startThreads(host: Host, wanted: number): Promise<number> {
  const starts = Array.from({ length: wanted - 1 }, () => host.addThread());
  const failures = (await Promise.allSettled(starts)).filter((start) => "reason" in start);
  if (failures.length) log(WARNING, `cannot start a worker: ${reasonOf(failures[0].reason)}`);
  return wanted - failures.length;
}

async function load(flags: WebAssemblyFlags): Promise<Library> {
  if (flags.proxy)
    throw new SardError(
      "UNSUPPORTED",
      "env.wasm.proxy is not supported; import the package in a worker of your own instead",
    );
  const isRelaxed = chooseRelaxed(flags);
  const threads = chooseThreads(flags);
  const library = await Library.create(await compile(findBinary(flags, isRelaxed)));
  flags.numThreads = await startThreads(library.host, threads);
  flags.simd = library.c.bridge_is_relaxed() ? "relaxed" : "fixed";
  return library;
}

function withinTime<Result>(work: Promise<Result>, milliseconds = 0): Promise<Result> {
  if (!milliseconds) return work;
  return new Promise((resolve, reject) => {
    const message = `Sard did not start within env.wasm.initTimeout, ${milliseconds} ms`;
    const timer = setTimeout(() => reject(new SardError("CANCELLED", message)), milliseconds);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

let loading: Promise<Library> | undefined;

/** After a failure, the next call tries again. */
export function getLibrary(): Promise<Library> {
  loading ??= load(env.wasm).catch((error) => {
    loading = undefined;
    throw error;
  });
  return withinTime(loading, env.wasm.initTimeout);
}
