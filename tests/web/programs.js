// Runs a C test under the package's own host, with just enough of WASI for cmocka to print.
import { Host } from "/sard-web/host.js";

const THREADS = 11; // A test starts eight, whose engine wants two more.
const BAD_DESCRIPTOR = 8;
const PIECE = /** @type {const} */ ({ start: "word", length: "word" });

/** @param {string} address */
export async function run(address) {
  const module = await WebAssembly.compile(await (await fetch(address)).arrayBuffer());
  const host = new Host(module);
  const { heap } = host;
  const files = new Map();
  let output = "";

  /** @type {(pieces: number, count: number) => Uint8Array} */
  const gather = (pieces, count) =>
    Uint8Array.from(
      heap.structures(PIECE, pieces, count).flatMap((it) => [...heap.bytes(it.start, it.length)]),
    );
  /** @type {Record<string, (...words: number[]) => number>} */
  const system = {};
  for (const { name } of WebAssembly.Module.imports(module)) system[name] = () => BAD_DESCRIPTOR;
  system.fd_write = (_descriptor, pieces, count, written) => {
    const bytes = gather(pieces, count);
    output += new TextDecoder().decode(bytes);
    heap.view.setUint32(written, bytes.length, true);
    return 0;
  };
  /** @type {(path: number, pieces: number, count: number) => unknown} */
  const file_write = (path, pieces, count) => files.set(heap.text(path), gather(pieces, count));
  host.openFile = (path) => files.get(path);

  const program = await host.start({ wasi_snapshot_preview1: system, test: { file_write } });
  await Promise.all(Array.from({ length: THREADS - 1 }, () => host.addThread()));
  try {
    return { failures: /** @type {Function} */ (program.run)(), output };
  } catch (error) {
    return { failures: 1, output: output + /** @type {Error} */ (error).stack };
  }
}
