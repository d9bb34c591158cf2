// The operating system that the library sees: its memory, clock, files and threads. The other side
// is src/base/web.
import { reasonOf, SardError } from "./error.js";
import { Heap, type Pointer } from "./heap.js";
import { nodeModule } from "./sources.js";

const PAGE = 1 << 16;
const INITIAL_MEMORY = 8 << 20; // As in cmake/wasm.cmake.

interface SystemExports {
  _initialize(): void;
  thread_prepare(): Pointer;
  thread_offer(slot: Pointer): void;
}

/** Shared memory needs no cross-origin isolation until it is sent to a worker. */
function createMemory(): WebAssembly.Memory {
  // All of the maximum is reserved at once, which a phone may refuse.
  for (let maximum = 2 ** 32 / PAGE; ; maximum /= 2) {
    try {
      return new WebAssembly.Memory({ initial: INITIAL_MEMORY / PAGE, maximum, shared: true });
    } catch (cause) {
      if (maximum * PAGE > 16 * INITIAL_MEMORY) continue;
      throw new SardError("NO_MEMORY", `cannot reserve memory: ${reasonOf(cause)}`, { cause });
    }
  }
}

// Given as text, so that it needs no file of its own, wherever the package is served from. It never
// returns to its event loop, and it needs nothing of the host but the clock.
const WORKER = `
const port = globalThis.process?.getBuiltinModule?.("node:worker_threads").parentPort ?? self;
port.addEventListener("message", ({ data: { module, memory, slot } }) => {
  const imports = { env: { memory }, host: {} };
  for (const { module: group, name, kind } of WebAssembly.Module.imports(module))
    if (kind === "function") (imports[group] ??= {})[name] = () => { throw new Error(name); };
  imports.host.clock = () => performance.now();
  const { exports } = new WebAssembly.Instance(module, imports);
  exports.__stack_pointer.value = slot;
  port.postMessage("ready");
  exports.thread_serve(slot);
});`;

function startWorker(message: object): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const threads = nodeModule("node:worker_threads");
    if (threads) {
      const worker = new threads.Worker(WORKER, { eval: true, execArgv: [] });
      worker.once("error", reject).once("message", () => resolve(worker.unref()));
      worker.postMessage(message);
      return;
    }
    const address = URL.createObjectURL(new Blob([WORKER], { type: "text/javascript" }));
    const worker = new Worker(address);
    worker.onmessage = () => resolve(URL.revokeObjectURL(address));
    worker.onerror = (event) => reject(new Error(event.message ?? "the page may not start one"));
    worker.postMessage(message);
  });
}

export function canUseThreads(): boolean {
  return (
    !!nodeModule("node:worker_threads") || (!!globalThis.crossOriginIsolated && !!globalThis.Worker)
  );
}

export function coreCount(): number {
  return nodeModule("node:os")?.availableParallelism() ?? navigator.hardwareConcurrency ?? 1;
}

export class Host {
  readonly heap = new Heap(createMemory());
  /** What the library finds when it opens a path. */
  openFile: (path: string) => Uint8Array | undefined = () => undefined;

  readonly #module: WebAssembly.Module;
  #exports!: SystemExports;

  constructor(module: WebAssembly.Module) {
    this.#module = module;
  }

  /** Starts the program on this thread, and returns its exports. */
  async start(imports: WebAssembly.Imports): Promise<WebAssembly.Exports> {
    const open = (path: Pointer) => this.openFile(this.heap.text(path));
    const { exports } = await WebAssembly.instantiate(this.#module, {
      ...imports,
      env: { memory: this.heap.memory },
      host: {
        clock: () => performance.now(),
        file_size: (path: Pointer) => open(path)?.length ?? -1,
        file_read: (path: Pointer, target: Pointer) => this.heap.bytes(target).set(open(path)!),
      },
    });
    this.#exports = exports as unknown as SystemExports;
    this.#exports._initialize();
    return exports;
  }

  /** A worker takes long to start and needs the event loop for it, so all are started beforehand. */
  async addThread(): Promise<void> {
    const slot = this.#exports.thread_prepare();
    if (!slot) throw new SardError("NO_MEMORY", "there is no room for another thread");
    await startWorker({ module: this.#module, memory: this.heap.memory, slot });
    this.#exports.thread_offer(slot);
  }
}
